"""The benchmarks' Greeks.

Gamma jumps at the exercise boundary, so every bump is to one side: that on which the option is
held for longer.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from qrl.benchmarks.binomial import Vanilla, holding_value
from qrl.config.job import Problem
from qrl.config.simulators import Market
from qrl.problems.exercise.benchmark.continuous import by_formula, never_early
from qrl.problems.exercise.benchmark.grids import Held, Style, solve
from qrl.problems.exercise.benchmark.quantlib import converged

BUMP = 0.004  # of the vol or the deviation: a larger one has more bias, a smaller more rounding
# A grid's Greek is given if halving the cells moves it by less than this share of itself, or than
# this share of its size at the money. Tighter ones would leave more of them out.
SETTLED, NEGLIGIBLE = 0.01, 5e-4
LEFT_OVER = 0.01  # of what exercise earns: less would take rounding for the boundary


def on_tree(problem: Problem, option: Vanilla, levels: int) -> dict[str, float]:
    """With exercise on the option's dates."""
    # Differences between neighbouring nodes need several nodes to one date's deviation.
    levels = max(levels, 40 * len(option.dates))
    held = Held(*holding_value(option, levels))
    return _greeks(problem, held, lambda market: holding_value(_in(market, option), levels)[0])


def at_any_time(problem: Problem, option: Vanilla) -> dict[str, float]:
    """With continuous exercise, where a formula gives the value. Raises Unavailable."""
    # Where the growth outweighs the vol, the value bends within a shorter distance.
    layer = option.vol**2 / max(abs(option.rate - option.dividend), 1e-12)
    step = -option.sign * BUMP * min(option.vol * math.sqrt(option.dates[-1]), layer, 1)
    a, error = by_formula(option)
    b, c, d = (
        by_formula(replace(option, spot=option.spot * math.exp(k * step)))[0] for k in (1, 2, 3)
    )
    slope = (-11 * a + 18 * b - 9 * c + 2 * d) / (6 * step)
    held = Held(a, slope, (2 * a - 5 * b + 4 * c - d) / step**2)
    # Past the boundary the formula gives the intrinsic value only to within its error. But there
    # the pricing equation leaves over what exercise earns a year, and while holding it cannot.
    earned = option.sign * (option.dividend * option.spot - option.rate)
    at_intrinsic = a - error <= option.sign * (option.spot - 1)
    if at_intrinsic and _theta(problem.simulator, held) > LEFT_OVER * earned > 0:
        held = replace(held, value=0.0)
    return _greeks(problem, held, lambda market: by_formula(_in(market, option))[0])


def on_grids(problem: Problem, style: Style) -> dict[str, float]:
    """Those that have settled on the two finest grids. Raises Unavailable."""
    contract, market = problem.env, problem.simulator

    def on(size: int) -> dict[str, float]:
        held = solve(contract, market, style, size)
        return _greeks(problem, held, lambda bumped: solve(contract, bumped, style, size).value)

    size = converged(contract, market, style)[2]
    if market.one_factor and style == "continuous":
        size = max(size, 8)
    coarse, fine = on(size // 2), on(size)
    years, spot, strike = contract.maturity, market.spots[0], contract.strike
    deviation = market.typical_vol(years) * math.sqrt(years)
    at_the_money = {
        "delta": 1,
        "gamma": strike / spot**2 / deviation,
        "vega": strike * math.sqrt(years),
        "rho": strike * years,
        "theta": strike * deviation / years,
    }
    moves = {name: fine[name] - coarse[name] for name in fine.keys() & coarse.keys()}
    return {
        name: figure + moves[name] / 3
        for name, figure in fine.items()
        if abs(moves.get(name, math.inf)) <= SETTLED * abs(figure) + NEGLIGIBLE * at_the_money[name]
    }


def _in(market: Market, option: Vanilla) -> Vanilla:
    return replace(option, vol=market.typical_vol(0), rate=market.rate)


def _theta(market: Market, held: Held) -> float:
    """By the Black-Scholes equation."""
    diffusion = market.typical_vol(0) ** 2 / 2 * (held.curve - held.slope)
    return market.rate * held.value - market.growths[0] * held.slope - diffusion


def _greeks(problem: Problem, held: Held, value_in: Callable[[Market], float]) -> dict[str, float]:
    """In currency, from the value of holding today and that value in a bumped market."""
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    spot, vol, years = market.spots[0], market.typical_vol(0), contract.maturity
    intrinsic = contract.sign * (spot / strike - 1)
    early = market.payouts or not never_early(contract.sign, market.rate, market.dividends[0])
    if early and intrinsic > 0 and intrinsic + 1e-13 >= held.value:
        return dict.fromkeys(market.greeks, 0.0) | {"delta": float(contract.sign)}

    def derivative(bumped: Callable[[float], Market], step: float) -> float:
        near, far = (value_in(bumped(k * step)) for k in (1, 2))
        return (4 * near - far - 3 * held.value) / (2 * step)

    found = {"delta": held.slope / spot, "gamma": (held.curve - held.slope) / spot**2}
    if math.isnan(held.vol_slope):
        found["vega"] = derivative(lambda by: market.at_vol(vol + by), BUMP * vol)
    else:
        found["vega"] = held.vol_slope / vol
    if "rho" in market.greeks:
        step = contract.sign * BUMP * min(vol / math.sqrt(years), 1 / years, 0.05)
        found["rho"] = derivative(lambda by: replace(market, rate=market.rate + by), step)
        # The pricing equation gives theta, unless the spot is about to drop.
        if not contract.schedule(market)[1][0]:
            found["theta"] = _theta(market, held)
    return {name: figure * strike for name, figure in found.items()}
