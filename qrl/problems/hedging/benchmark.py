"""Benchmarks for hedging at a constant vol, by backward recursion on a grid."""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from qrl.benchmarks.binomial import Array, Vanilla, european
from qrl.benchmarks.lattices import Chain, Lattice, Normal, prices
from qrl.config.job import Problem
from qrl.config.simulators import GbmConfig, Market, MarkovChainConfig
from qrl.problems.hedging.schema import HedgingConfig
from qrl.results.reference import Reference

MOST_ENTROPIC_STEPS = 400
# The largest deviation of the log price at expiry. Beyond it squared prices swamp double precision
# under qlbs, and the entropic grid outgrows memory.
WIDEST = {"qlbs": 5.5, "entropic": 3.0}
# The entropic grid is solved again with shocks cut off at this many deviations, and with room for
# this many times the bet on the drift and this much more than delta's range. More takes longer.
WIDER_CUT, WIDER_BET, WIDER_RANGE = 8.0, 2.0, 0.1
USEFUL = 0.01  # the largest error of a benchmark, as a share of its value or of a typical option's


def black_scholes(problem: Problem) -> float:
    contract, market = problem.env, problem.simulator
    spot, vol = market.spots[0] / contract.strike, market.typical_vol(contract.maturity)
    option = Vanilla(
        contract.sign, spot, market.rate, market.dividends[0], vol, [contract.maturity]
    )
    return european(option) * contract.strike


@lru_cache(maxsize=64)
def reference(problem: Problem) -> Reference:
    contract, market = problem.env, problem.simulator
    beside = {"black_scholes": black_scholes(problem)}
    if contract.objective == "qlbs" and isinstance(market, MarkovChainConfig):
        own = _qlbs(contract, market, Chain(contract, market))
        return Reference("value_iteration", own.pop("value"), 0.0, beside, own, optimal=False)
    if not isinstance(market, GbmConfig):
        return Reference(beside=beside, why=f"none is known under simulator={market.name}")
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


def _step(contract: HedgingConfig, market: Market) -> tuple[float, float]:
    """A step's discount g, and the c for which g dS = S (c exp(X' - X) - 1)."""
    dt = contract.maturity / contract.steps
    growth = market.growths[0] - market.typical_vol(0) ** 2 / 2 + market.dividends[0] - market.rate
    return math.exp(-market.rate * dt), math.exp(growth * dt)


def _qlbs(contract: HedgingConfig, market: Market, lattice: Lattice) -> dict[str, float]:
    """The mean and the variance of Pi_t given X_t, date by date, under the stated hedge."""
    (g, c), strike, today = _step(contract, market), contract.strike, len(lattice.grid) // 2
    aversion, ones = contract.risk_aversion * strike, np.ones_like(lattice.grid)
    mean_return = lattice.expect(ones, 1)
    return_variance = np.maximum(lattice.expect(ones, 2) - mean_return**2, 1e-300)
    mean = np.maximum(contract.sign * (prices(contract, market, lattice, contract.steps) - 1), 0)
    # `risk` sums g^t Var(Pi_t | X_t) from here on; `square`, g^t E[Pi_t^2]; `means`, each E[Pi_t].
    variance, risk, square, means = 0 * ones, 0 * ones, mean**2, [mean]
    for t in reversed(range(contract.steps)):
        price = prices(contract, market, lattice, t)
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
        across -= g**t * (chances @ dated) ** 2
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
    (g, c), aversion = _step(contract, market), contract.risk_aversion * contract.strike
    vol, spot = market.typical_vol(0), market.spots[0] / contract.strike
    # Delta's range, and room for Merton's bet on the drift at any likely price.
    excess = market.growths[0] + market.dividends[0] - market.rate
    bet = excess / (aversion * vol**2 * spot) * math.exp(min(2.5 * vol * contract.maturity**0.5, 2))
    most = contract.sign * math.exp(max(-market.dividends[0] * contract.maturity, 0))
    low, high = min(most, 0) + min(bet, 0), max(most, 0) + max(bet, 0)
    spacing = (high - low) / positions
    if wider:
        low += (WIDER_BET - 1) * min(bet, 0) - WIDER_RANGE
        high += (WIDER_BET - 1) * max(bet, 0) + WIDER_RANGE
        positions = math.ceil((high - low) / spacing)
    flat = math.ceil(-low / spacing) + 2
    held = spacing * (np.arange(positions + 6) - flat)

    # The payoff is averaged over each cell, so that its corner makes a smooth error.
    cell = np.exp((lattice.grid[1] - lattice.grid[0]) * (np.arange(16) - 7.5) / 16)
    last = prices(contract, market, lattice, contract.steps)[:, None] * cell
    payoff = np.maximum(contract.sign * (last - 1), 0).mean(1) * g**contract.steps
    risk, count = np.repeat(payoff[:, None], len(held), 1), len(lattice.grid)
    for t in reversed(range(contract.steps)):
        price = prices(contract, market, lattice, t)
        stake = (g**t * price)[:, None] * held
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
        if t == contract.steps // 2:
            band = price * contract.strike, held[buying.argmin(1)], held[selling.argmin(1)]
    return float(risk[count // 2, flat]) * contract.strike, band
