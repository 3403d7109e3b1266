"""The benchmarks' Greeks.

Gamma jumps at the exercise boundary, so every bump is to one side: that on which the option is
held for longer.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from qrl.benchmarks.binomial import Vanilla, holding_value
from qrl.config.simulators import Market
from qrl.problems.exercise.benchmark.continuous import by_formula, never_early
from qrl.problems.exercise.benchmark.grids import Held, solve
from qrl.problems.exercise.benchmark.quantlib import converged
from qrl.problems.exercise.schema import ExerciseProblem, Style
from qrl.results.reference import Unavailable

BUMP = 0.004  # of the vol or the deviation: a larger one has more bias, a smaller more rounding
# A grid's Greek is given if halving the cells moves it by less than this share of itself, or than
# this share of its size at the money. Tighter ones would leave more of them out.
SETTLED, NEGLIGIBLE = 0.01, 5e-4
LEFT_OVER = 0.01  # of what exercise earns: less would take rounding for the boundary
# Of the tree: those before the first decision, so that neighbouring nodes can be differenced, and
# the most in all. More take longer.
FIRST_LEVELS, MOST_LEVELS = 40, 4_000_000


def on_tree(problem: ExerciseProblem, levels: int) -> dict[str, float]:
    """With exercise on the option's dates. Raises Unavailable."""
    option = Vanilla.of(problem.env, problem.simulator)
    levels = max(levels, math.ceil(FIRST_LEVELS * max(len(option.dates), 1 / option.first_share)))
    if levels > MOST_LEVELS:
        raise Unavailable("the first exercise date is too close for the tree")
    held = Held(*holding_value(option, levels))
    return _greeks(
        problem, held, lambda market: holding_value(Vanilla.of(problem.env, market), levels)[0]
    )


def by_bumped_formula(problem: ExerciseProblem) -> dict[str, float]:
    """With continuous or European exercise, where a formula gives the value.

    Raises Unavailable.
    """
    contract, market = problem.env, problem.simulator
    option, spot = Vanilla.of(contract, market), market.spots[0]
    # Where the growth outweighs the vol, the value bends within a shorter distance.
    layer = option.vol**2 / max(abs(option.rate - option.dividend), 1e-12)
    step = -option.sign * BUMP * min(option.vol * math.sqrt(option.dates[-1]), layer, 1)
    a, error = by_formula(contract, market)
    b, c, d = (
        by_formula(contract, replace(market, spot=spot * math.exp(k * step)))[0] for k in (1, 2, 3)
    )
    slope = (-11 * a + 18 * b - 9 * c + 2 * d) / (6 * step)
    held = Held(a, slope, (2 * a - 5 * b + 4 * c - d) / step**2)
    # Past the boundary the formula gives the intrinsic value only to within its error. But there
    # the pricing equation leaves over what exercise earns a year, and while holding it cannot.
    earned = option.sign * (option.dividend * option.spot - option.rate)
    at_intrinsic = a - error <= option.sign * (option.spot - 1)
    early = not never_early(contract, market)
    if early and at_intrinsic and _theta(market, held) > LEFT_OVER * earned > 0:
        held = replace(held, value=0.0)
    return _greeks(problem, held, lambda bumped: by_formula(contract, bumped)[0])


def on_grids(problem: ExerciseProblem, style: Style) -> dict[str, float]:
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


def _theta(market: Market, held: Held) -> float:
    """By the Black-Scholes equation, at today's forward rate, yield and vol."""
    diffusion = market.typical_vol(0) ** 2 / 2 * (held.curve - held.slope)
    interest = market.rate_curve().forward(0) * held.value
    return interest - market.growths[0] * held.slope - diffusion


def _greeks(
    problem: ExerciseProblem, held: Held, value_in: Callable[[Market], float]
) -> dict[str, float]:
    """In currency, from the value of holding today and that value in a bumped market."""
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    spot, vol, years = market.spots[0], market.typical_vol(0), contract.maturity
    mean_vol = market.typical_vol(years)
    intrinsic = contract.sign * (spot / strike - 1)
    schedule = contract.schedule(market)
    early = schedule.exercisable[0] and not never_early(contract, market)
    if early and intrinsic > 0 and intrinsic + 1e-13 >= held.value:
        return dict.fromkeys(market.greeks, 0.0) | {"delta": float(contract.sign)}

    def derivative(bumped: Callable[[float], Market], step: float) -> float:
        near, far = (value_in(bumped(k * step)) for k in (1, 2))
        return (4 * near - far - 3 * held.value) / (2 * step)

    found = {"delta": held.slope / spot, "gamma": (held.curve - held.slope) / spot**2}
    if math.isnan(held.vol_slope):
        found["vega"] = derivative(lambda by: market.at_vol(vol + by), BUMP * mean_vol)
    else:
        found["vega"] = held.vol_slope / vol
    if "rho" in market.greeks:
        step = contract.sign * BUMP * min(mean_vol / math.sqrt(years), 1 / years, 0.05)
        found["rho"] = derivative(market.with_rates_shifted, step)
        # The pricing equation gives theta, unless the spot is about to drop.
        if not schedule.cash[0]:
            found["theta"] = _theta(market, held)
    return {name: figure * strike for name, figure in found.items()}
