"""The benchmark that suits each American problem."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from qrl.benchmarks.binomial import Vanilla, european, ever_finer, holding_value, tree_value
from qrl.benchmarks.lattices import Chain, prices
from qrl.benchmarks.quantlib import Unavailable, american, finite_differences
from qrl.benchmarks.reference import Reference
from qrl.config.job import Problem
from qrl.config.options import LARGEST_TOTAL_VOL, PAYOFFS
from qrl.config.simulators import GbmConfig, Market, MarkovChainConfig
from qrl.errors import BadInput

LEVELS = 250_000  # of the tree


def one_asset(problem: Problem) -> Vanilla | None:
    """The plain option that the problem amounts to, if there is one."""
    contract, market = problem.env, problem.simulator
    dates, cash = contract.schedule(market)
    if not isinstance(market, GbmConfig) or any(cash) or PAYOFFS[contract.payoff].level:
        return None
    if market.assets > 1 and contract.payoff != "geometric_put":
        return None
    # A geometric mean of lognormal prices is lognormal.
    vols = np.array(market.each(market.vol))
    correlation = np.broadcast_to(market.correlation, (market.assets, market.assets)).copy()
    np.fill_diagonal(correlation, 1)
    variance = max(float(vols @ correlation @ vols), 0) / market.assets**2
    return Vanilla(
        sign=contract.sign,
        spot=math.exp(np.log(market.spots).mean()) / contract.strike,
        rate=market.rate,
        dividend=float(np.mean(market.dividends) + (np.mean(vols**2) - variance) / 2),
        vol=math.sqrt(variance),
        dates=dates,
    )


def continuous_exercise(problem: Problem) -> float:
    """The value with exercise at any time. Raises Unavailable."""
    contract, option = problem.env, one_asset(problem)
    if option is None:
        return finite_differences(contract, problem.simulator, "continuous")[0] * contract.strike
    # The fixed-point method needs one exercise boundary, and a vol to resolve it with.
    deviation = option.vol * math.sqrt(contract.maturity)
    if min(option.rate, option.dividend) >= 0 and option.vol >= 0.02 and deviation >= 1e-3:
        with suppress(Unavailable):
            return american(option) * contract.strike
    return ever_finer(option) * contract.strike


@lru_cache(maxsize=64)
def reference(problem: Problem, levels: int = LEVELS) -> Reference:
    found = _on_dates(problem, levels)
    if problem.env.exercise == "dates" or found.name in (None, "intrinsic"):
        return found
    if "continuous_exercise" not in found.beside:
        return Reference(beside=found.beside, why="a chain has no continuous limit")
    beside = dict(found.beside)
    return Reference("continuous_exercise", beside["continuous_exercise"], found.error, beside)


def _on_dates(problem: Problem, levels: int) -> Reference:
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    if option := one_asset(problem):
        value, coarse = (tree_value(option, levels=n) * strike for n in (levels, levels // 4))
        # The tree's error falls as 1 / levels.
        correction = (value - coarse) / 3
        value += correction
        continuous = max(continuous_exercise(problem), value)
        beside = {"european": european(option) * strike, "continuous_exercise": continuous}
        return Reference("binomial", value, abs(correction), beside)
    if PAYOFFS[contract.payoff].level:
        return Reference(why=f"none is known for env.payoff={contract.payoff}")
    if len(market.spots) > 1:
        return Reference(why="no tree or grid reaches this many assets")
    intrinsic = max(contract.sign * (market.spots[0] - strike), 0.0)
    if not contract.maturity:
        return Reference("intrinsic", intrinsic)
    if isinstance(market, MarkovChainConfig):
        return _on_chain(problem)
    try:
        value, error = finite_differences(contract, market, "dates")
        value = max(value * strike, intrinsic)
        beside = {
            "european": finite_differences(contract, market, "european")[0] * strike,
            "continuous_exercise": max(continuous_exercise(problem), value),
        }
    except Unavailable as why:
        return Reference(why=str(why))
    return Reference("finite_differences", value, error * strike, beside)


def _on_chain(problem: Problem) -> Reference:
    contract, market = problem.env, problem.simulator
    chain, discount = (
        Chain(contract, market),
        math.exp(-market.rate * contract.maturity / contract.steps),
    )

    def payoff(step: int) -> np.ndarray:
        return np.maximum(contract.sign * (prices(contract, market, chain, step) - 1), 0)

    value = held = payoff(contract.steps)
    for step in reversed(range(contract.steps)):
        value = np.maximum(payoff(step), discount * chain.expect(value))
        held = discount * chain.expect(held)
    best, plain = (float(each[market.states // 2]) * contract.strike for each in (value, held))
    return Reference("value_iteration", best, beside={"european": plain})


def greeks(problem: Problem, levels: int = LEVELS // 4) -> dict[str, float]:
    """The benchmark's, on the problem's dates, by central differences. Empty if there is none."""
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    if len(market.spots) > 1 or PAYOFFS[contract.payoff].level:
        return {}
    spot, vol, option = market.spots[0], market.typical_vol(0), one_asset(problem)
    deviation = market.typical_vol(contract.maturity) * math.sqrt(contract.maturity)
    if deviation < 1e-4 or vol < 1e-4:
        return {}

    def held(bumped: Market) -> float:
        if option:
            varied = replace(option, vol=bumped.typical_vol(0), rate=bumped.rate)
            return holding_value(varied, levels)[0]
        return finite_differences(contract, bumped, "dates")[0]

    try:
        if option:
            value, slope, curve = holding_value(option, levels)
        else:
            step = deviation * min(0.5 / contract.steps**0.5, 0.1)
            down, value, up = (
                held(replace(market, spot=spot * math.exp(k * step))) for k in (-1, 0, 1)
            )
            slope, curve = (up - down) / (2 * step), (up - 2 * value + down) / step**2
        if contract.sign * (spot / strike - 1) > value:
            return dict.fromkeys(market.greeks, 0.0) | {"delta": float(contract.sign)}
        found = {"delta": slope / spot, "gamma": (curve - slope) / spot**2}
        found["vega"] = (held(market.at_vol(1.02 * vol)) - held(market.at_vol(0.98 * vol))) / (
            0.04 * vol
        )
        if "rho" in market.greeks:
            bump = min(0.01 * deviation / contract.maturity, 5e-4)
            down, up = (held(replace(market, rate=market.rate + k * bump)) for k in (-1, 1))
            drift = market.growths[0] * slope + vol**2 / 2 * (curve - slope)
            found |= {"rho": (up - down) / (2 * bump), "theta": market.rate * value - drift}
    except Unavailable:
        return {}
    return {name: figure * strike for name, figure in found.items()}


def implied_vol(problem: Problem, quote: float) -> float:
    """The vol at which the value with continuous exercise is the quote. Raises BadInput."""
    from scipy.optimize import brentq

    contract, market = problem.env, problem.simulator
    intrinsic = max(contract.sign * (market.spots[0] - contract.strike), 0.0)
    if quote <= intrinsic + 1e-9 * contract.strike or not contract.maturity:
        where = (
            "below"
            if quote < intrinsic
            else "no more than"
            if contract.maturity
            else "at expiry, with"
        )
        raise BadInput(
            f"the quote {quote:g} is {where} the intrinsic value {intrinsic:g}, so no vol gives it."
        )

    @cache
    def excess(vol: float) -> float:
        return continuous_exercise(Problem(contract, market.at_vol(vol))) - quote

    low, high, most = 0.2, 0.2, min(5, LARGEST_TOTAL_VOL / contract.maturity**0.5) * (1 - 1e-9)
    try:
        while excess(low) > 0:
            if (low := low / 2) < 1e-3:
                raise BadInput(f"the quote {quote:g} is below the value at any vol.")
        while excess(high) < 0:
            if high == most:
                raise BadInput(f"the quote {quote:g} is above the value at a vol of {most:.0%}.")
            high = min(2 * high, most)
        return brentq(excess, low, high, xtol=1e-7) if low < high else low
    except Unavailable as why:
        raise BadInput(f"no vol was found for the quote {quote:g}: {why}.") from None
