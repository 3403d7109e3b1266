"""Benchmarks for hedging at a constant vol, by backward recursion on a grid."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from qrl.benchmarks.binomial import Array, Vanilla, european, exercise_region, tree_value
from qrl.benchmarks.lattices import Chain, Lattice, Normal, prices
from qrl.config.job import Problem
from qrl.config.price_models import GbmConfig, MarkovChainConfig
from qrl.config.simulators import Market
from qrl.numerics.payoff import payoff
from qrl.problems.hedging.schema import HedgingConfig, HedgingProblem
from qrl.results.reference import Reference

MOST_ENTROPIC_STEPS = 400
# The largest deviation of the log price at expiry. Beyond it squared prices swamp double precision
# under qlbs, and the entropic grid outgrows memory.
WIDEST = {"qlbs": 5.5, "entropic": 3.0}
# The entropic grid is solved again with shocks cut off at this many deviations, and with room for
# this many times the bet on the drift and this much more than delta's range. More takes longer.
WIDER_CUT, WIDER_BET, WIDER_RANGE = 8.0, 2.0, 0.1
USEFUL = 0.01  # the largest error of a benchmark, as a share of its value or of a typical option's


def black_scholes(problem: HedgingProblem) -> float:
    return european(Vanilla.of(problem.env, problem.simulator)) * problem.env.strike


@lru_cache(maxsize=64)
def reference(problem: HedgingProblem) -> Reference:
    """Several of one option are so many times one, hedged with that much more aversion."""
    contract, legs = problem.env, problem.env.holdings
    if len(legs) != 1 or legs[0].sheet or contract.shares:
        return Reference(why="the grid takes one put or call, and no shares to start from")
    size, leg = abs(legs[0].units), legs[0]
    own = {key: getattr(leg, key) for key in ("payoff", "strike", "maturity", "exercise")}
    own |= {"side": "sold" if leg.units < 0 else "bought", "legs": None}
    one = replace(contract, **own, risk_aversion=contract.risk_aversion * size)
    if one.maturity != contract.maturity:
        return Reference(why="the grid takes even dates")
    known = _of_one_option(Problem(one, problem.simulator))
    if size == 1:
        return known
    beside = {name: size * value for name, value in known.beside.items()}
    band = known.policy and (known.policy[0], size * known.policy[1], size * known.policy[2])
    return replace(
        known, value=size * known.value, error=size * known.error, beside=beside, policy=band
    )


def _risk_neutral(contract: HedgingConfig, market: Market) -> Vanilla:
    early = [contract.exercise == "dates"] * contract.steps
    return replace(Vanilla.of(contract, market), exercisable=[*early, True])


def _of_one_option(problem: HedgingProblem) -> Reference:
    contract, market = problem.env, problem.simulator
    beside = {"black_scholes": black_scholes(problem)} if contract.sold_european else {}
    if not contract.sold_european and isinstance(market, GbmConfig):
        value = tree_value(_risk_neutral(contract, market)) * contract.strike
        beside["risk_neutral"] = -value if contract.side == "bought" else value
    if contract.objective == "qlbs" and not contract.sold_european:
        return Reference(beside=beside, why="the qlbs recursion is for a sold European option")
    if contract.objective == "qlbs" and isinstance(market, MarkovChainConfig):
        own = _qlbs(contract, market, Chain(contract, market))
        return Reference("value_iteration", own.pop("value"), 0.0, beside, own, optimal=False)
    if not isinstance(market, GbmConfig):
        return Reference(beside=beside, why=f"none is known under simulator={market.name}")
    vols = [market.typical_vol(time) for time in contract.schedule(market).times]
    if not math.isclose(min(vols), max(vols)):
        return Reference(beside=beside, why="the grid needs a constant vol, not term_vols")
    deviation = market.typical_vol(0) * math.sqrt(contract.maturity / contract.steps)
    if contract.objective == "cvar":
        return Reference(beside=beside, why="the best cvar hedge depends on the whole path")
    if contract.objective == "entropic" and contract.steps > MOST_ENTROPIC_STEPS:
        return Reference(beside=beside, why=f"the grid takes {MOST_ENTROPIC_STEPS} steps at most")
    total = deviation * math.sqrt(contract.steps)
    if total > WIDEST[contract.objective]:
        return Reference(beside=beside, why="the price ranges too widely for the grid")
    solve = _by_quadrature if contract.objective == "qlbs" else _by_programme
    known = replace(solve(contract, market, deviation), beside=beside)
    if not known.error <= USEFUL * max(abs(known.value), total * contract.strike / 10):
        return Reference(beside=beside, why="the grid's value depends on its spacing or its limits")
    return known


def _by_quadrature(contract: HedgingConfig, market: Market, deviation: float) -> Reference:
    fineness = min(max(400 / math.sqrt(contract.steps) / contract.steps**0.25, 3), 200)
    own = _qlbs(contract, market, Normal(deviation, contract.steps, fineness))
    coarse = _qlbs(contract, market, Normal(deviation, contract.steps, fineness / 2, WIDER_CUT))
    value = own.pop("value")
    return Reference("quadrature", value, abs(value - coarse["value"]), own=own, optimal=False)


def _by_programme(contract: HedgingConfig, market: Market, deviation: float) -> Reference:
    """Two grids that share their limits share what those cost, so a third has wider ones."""
    fineness = max(20 / contract.steps**0.55, 1.4)
    lattice = partial(Normal, deviation, contract.steps)
    fine, band = _entropic(contract, market, lattice(fineness), 200)
    rough, _ = _entropic(contract, market, lattice(fineness / 1.5), 133)
    wider, _ = _entropic(contract, market, lattice(fineness / 1.5, WIDER_CUT), 133, wider=True)
    # Both grids' errors are of second order. What limits still wider would add is taken to be as
    # much again as these did.
    correction = (fine - rough) / (1.5**2 - 1)
    error = abs(correction) + 2 * abs(wider - rough)
    return Reference("grid_programme", fine + correction, error, policy=band)


def _steps(contract: HedgingConfig, market: Market) -> list[tuple[float, float]]:
    """Each step's discount g, and the c for which g dS = S (c exp(X' - X) - 1)."""
    return [
        (
            math.exp(-market.integrated_rate(*step)),
            math.exp(_excess_return(market, *step) - market.integrated_variance(*step) / 2),
        )
        for step in pairwise(contract.schedule(market).times)
    ]


def _excess_return(market: Market, start: float, end: float) -> float:
    """The log of what a share, with its dividends, is expected to earn over cash."""
    total = market.integrated_growth(start, end) + market.integrated_yield(start, end)
    return total - market.integrated_rate(start, end)


def _discounts(contract: HedgingConfig, market: Market) -> list[float]:
    """The discount factor D_t from each date to today."""
    return [math.exp(-market.integrated_rate(0, time)) for time in contract.schedule(market).times]


def _qlbs(contract: HedgingConfig, market: Market, lattice: Lattice) -> dict[str, float]:
    """The mean and the variance of Pi_t given X_t, date by date, under the stated hedge."""
    steps, discounts = _steps(contract, market), _discounts(contract, market)
    strike, today = contract.strike, len(lattice.grid) // 2
    aversion, ones = contract.risk_aversion * strike, np.ones_like(lattice.grid)
    mean_return = lattice.expect(ones, 1)
    return_variance = np.maximum(lattice.expect(ones, 2) - mean_return**2, 1e-300)
    mean = payoff(contract.sign, prices(contract, market, lattice, contract.steps))
    # `risk` sums D_t Var(Pi_t | X_t) from here on; `square`, D_t E[Pi_t^2]; `means`, each E[Pi_t].
    variance, risk, square, means = 0 * ones, 0 * ones, mean**2, [mean]
    for t in reversed(range(contract.steps)):
        (g, c), price = steps[t], prices(contract, market, lattice, t)
        move = price * (c * (1 + mean_return) - 1)
        spread = (price * c) ** 2 * return_variance
        held = g * lattice.expect(mean)
        covariance = price * c * (g * lattice.expect(mean, 1) - held * mean_return)
        hedge = covariance / spread
        if contract.hedge == "drift":
            hedge = hedge + move / (2 * aversion * spread)
        variance = g**2 * lattice.expect(variance + mean**2) - held**2
        variance = np.maximum(variance + hedge * (hedge * spread - 2 * covariance), 0)
        mean = held - hedge * move
        risk = variance + g * lattice.expect(risk)
        square = variance + mean**2 + g * lattice.expect(square)
        means.append(mean)
    chances, across = np.arange(len(ones)) == today, square[today]
    for t, dated in enumerate(reversed(means)):
        across -= discounts[t] * (chances @ dated) ** 2
        chances = lattice.forward(chances * 1.0)
    figures = {
        "value": mean[today] + aversion * risk[today],
        "mean_cost": mean[today],
        "risk_premium": aversion * risk[today],
        "std_cost": math.sqrt(variance[today]),
        "cross_sectional_price": mean[today] + aversion * across,
    }
    named = {name: float(value * strike) for name, value in figures.items()}
    return named | {"initial_hedge": float(hedge[today])}


def _entropic(
    contract: HedgingConfig, market: Market, lattice: Normal, positions: int, wider: bool = False
) -> tuple[float, tuple[Array, Array, Array]]:
    """The least entropic risk, and the prices and the no-trade band half way to expiry."""
    steps, discounts = _steps(contract, market), _discounts(contract, market)
    times, aversion = contract.schedule(market).times, contract.risk_aversion * contract.strike
    vol, spot = market.typical_vol(0), market.spots[0] / contract.strike
    # Delta's range, and room for Merton's bet on the drift at any likely price.
    scale = math.exp(min(2.5 * vol * contract.maturity**0.5, 2)) / (aversion * vol**2 * spot)
    bets = [scale * _excess_return(market, *step) / (step[1] - step[0]) for step in pairwise(times)]
    short, long = min(*bets, 0), max(*bets, 0)
    side = -1 if contract.side == "bought" else 1
    most = (
        side * contract.sign * max(math.exp(-market.integrated_yield(t, times[-1])) for t in times)
    )
    low, high = min(most, 0) + short, max(most, 0) + long
    spacing = (high - low) / positions
    if wider:
        low += (WIDER_BET - 1) * short - WIDER_RANGE
        high += (WIDER_BET - 1) * long + WIDER_RANGE
        positions = math.ceil((high - low) / spacing)
    flat = math.ceil(-low / spacing) + 2
    held = spacing * (np.arange(positions + 6) - flat)

    # The payoff is averaged over each cell, so that its corner makes a smooth error.
    cell = np.exp((lattice.grid[1] - lattice.grid[0]) * (np.arange(16) - 7.5) / 16)
    last = prices(contract, market, lattice, contract.steps)[:, None] * cell
    owed = side * payoff(contract.sign, last).mean(1) * discounts[-1]
    regions = (
        exercise_region(_risk_neutral(contract, market)) if contract.exercise == "dates" else []
    )
    risk, count = np.repeat(owed[:, None], len(held), 1), len(lattice.grid)
    for t in reversed(range(contract.steps)):
        (_, c), price = steps[t], prices(contract, market, lattice, t)
        stake = (discounts[t] * price)[:, None] * held
        padded = aversion * np.pad(risk, ((lattice.half,) * 2, (0, 0)), "edge")
        slopes, logs = aversion * (c * (1 + lattice.returns) - 1), np.log(lattice.weights)
        exponents = np.stack(
            [padded[k : k + count] - stake * slopes[k] + logs[k] for k in range(len(logs))]
        )
        top = exponents.max(0)
        kept = (top + np.log(np.exp(exponents - top).sum(0))) / aversion
        # The best trade from each position: the cheaper of buying up and selling down.
        buying, selling = kept + contract.cost * stake, kept - contract.cost * stake
        up = np.minimum.accumulate(buying[:, ::-1], 1)[:, ::-1] - contract.cost * stake
        risk = np.minimum(up, np.minimum.accumulate(selling, 1) + contract.cost * stake)
        if regions:
            # The share of each cell in which the holder exercises. Today's price is known exactly.
            levels = np.log(price[:, None] * (cell if t else np.ones(1)))
            stops = np.interp(levels, regions[t][0], regions[t][1]).round().mean(1)[:, None]
            risk += stops * (side * discounts[t] * payoff(contract.sign, price)[:, None] - risk)
        if t == contract.steps // 2:
            band = price * contract.strike, held[buying.argmin(1)], held[selling.argmin(1)]
    return float(risk[count // 2, flat]) * contract.strike, band
