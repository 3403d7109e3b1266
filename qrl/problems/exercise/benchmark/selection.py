"""The benchmark that suits each American problem."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from qrl.benchmarks.binomial import Vanilla, european, extrapolated
from qrl.benchmarks.lattices import Chain, prices
from qrl.config.job import Problem
from qrl.config.options import LARGEST_TOTAL_VOL, PAYOFFS
from qrl.config.simulators import GbmConfig, HestonConfig, MarkovChainConfig
from qrl.errors import BadInput
from qrl.problems.exercise.benchmark import europeans, sensitivities
from qrl.problems.exercise.benchmark.continuous import lognormal, never_early
from qrl.problems.exercise.benchmark.grids import Style
from qrl.problems.exercise.benchmark.quantlib import converged, finite_differences
from qrl.results.reference import Reference, Unavailable

LEVELS = 250_000  # of the tree


def _unknown(problem: Problem) -> str:
    """Why no method applies, if none does. A plugin may extend a known model's schema."""
    if not PAYOFFS[problem.env.payoff].built_in:
        return f"none is known for env.payoff={problem.env.payoff}"
    if problem.simulator.name not in ("gbm", "heston", "sabr", "markov_chain"):
        return f"none is known for simulator={problem.simulator.name}"
    return ""


def one_asset(problem: Problem) -> Vanilla | None:
    """The plain option that the problem amounts to, if there is one."""
    contract, market = problem.env, problem.simulator
    dates, cash, _ = contract.schedule(market)
    if not isinstance(market, GbmConfig) or any(cash) or _unknown(problem):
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


def heston_european(problem: Problem) -> float:
    """The European value under Heston's model, by a Fourier integral. Raises Unavailable."""
    if not isinstance(problem.simulator, HestonConfig):
        raise Unavailable(f"simulator={problem.simulator.name} is not Heston's model")
    return europeans.heston(problem.env, problem.simulator) * problem.env.strike


def continuous_exercise(problem: Problem) -> float:
    """The value with exercise at any time. Raises Unavailable."""
    if option := one_asset(problem):
        return _any_time(problem, option)[0]
    if why := _unknown(problem):
        raise Unavailable(why)
    if len(problem.simulator.spots) > 1 or not problem.env.maturity:
        raise Unavailable("a grid needs one asset, and time to run")
    return _on_grids(problem, "continuous").value


@lru_cache(maxsize=64)
def reference(problem: Problem, levels: int = LEVELS) -> Reference:
    """The benchmark, which is within its error of the truth, or the reason that there is none."""
    contract, market = problem.env, problem.simulator
    if option := one_asset(problem):
        return _lognormal(problem, option, levels)
    if len(market.spots) > 1 and not _unknown(problem):
        return Reference(why="no tree or grid reaches this many assets")
    if not contract.maturity and len(market.spots) == 1 and PAYOFFS[contract.payoff].built_in:
        after = max(market.spots[0] - sum(contract.schedule(market)[1]), 0)
        return Reference(
            "intrinsic", max(_intrinsic(problem), contract.sign * (after - contract.strike))
        )
    if why := _unknown(problem):
        return Reference(why=why)
    if isinstance(market, MarkovChainConfig):
        found = _on_chain(problem)
        if contract.exercise == "dates":
            return found
        return Reference(beside=found.beside, why="a chain has no continuous limit")
    return _by_finite_differences(problem)


def _style(problem: Problem) -> Style:
    return "dates" if problem.env.exercise == "dates" else "continuous"


def _intrinsic(problem: Problem) -> float:
    return max(problem.env.sign * (problem.simulator.spots[0] - problem.env.strike), 0.0)


def _any_time(problem: Problem, option: Vanilla) -> tuple[float, float]:
    value, error = lognormal(option, precise=_style(problem) == "continuous")
    return value * problem.env.strike, error * problem.env.strike


def _lognormal(problem: Problem, option: Vanilla, levels: int) -> Reference:
    beside = {"european": european(option) * problem.env.strike}
    if _style(problem) == "dates":
        value, error = (figure * problem.env.strike for figure in extrapolated(option, levels))
        with suppress(Unavailable):
            beside["continuous_exercise"] = max(_any_time(problem, option)[0], value)
        return Reference("binomial", value, error, beside)
    try:
        value, error = _any_time(problem, option)
    except Unavailable as why:
        return Reference(beside=beside, why=str(why))
    return Reference("continuous_exercise", value, error, beside | {"continuous_exercise": value})


def _by_finite_differences(problem: Problem) -> Reference:
    """The figures beside the benchmark are left out where they cannot be trusted."""
    contract, market, style = problem.env, problem.simulator, _style(problem)
    beside = {}
    with suppress(Unavailable):
        beside["european"] = (
            heston_european(problem)
            if isinstance(market, HestonConfig)
            else finite_differences(contract, market, "european")[0] * contract.strike
        )
    try:
        found = _on_grids(problem, style)
    except Unavailable as why:
        return Reference(beside=beside, why=str(why))
    if style == "continuous":
        beside["continuous_exercise"] = found.value
        return replace(found, name="continuous_exercise", beside=beside)
    with suppress(Unavailable):
        continuous = _on_grids(problem, "continuous", refine=False)
        beside["continuous_exercise"] = max(continuous.value, found.value)
    return replace(found, beside=beside)


def _on_grids(problem: Problem, style: Style, refine: bool = True) -> Reference:
    """Today's value. Raises Unavailable."""
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    closed = isinstance(market, HestonConfig) and never_early(
        contract.sign, market.rate, market.dividend
    )
    try:
        value, error, _ = converged(contract, market, style, refine and not closed)
    except Unavailable:
        if not closed:
            raise
        value = heston_european(problem)
        return Reference("fourier", value, 10 * europeans.FOURIER_TOLERANCE * (strike + value))
    if isinstance(market, HestonConfig):
        value = max(value, heston_european(problem) / strike)
    if (value + error) * strike < _intrinsic(problem):
        error = 0.0
    return Reference("finite_differences", max(value * strike, _intrinsic(problem)), error * strike)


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
    """The benchmark's Greeks, with the problem's kind of exercise: those that can be trusted."""
    contract, market = problem.env, problem.simulator
    if len(market.spots) > 1 or _unknown(problem):
        return {}
    deviation = market.typical_vol(contract.maturity) * math.sqrt(contract.maturity)
    if deviation < 1e-4 or market.typical_vol(0) < 1e-4:
        return {}
    option, style = one_asset(problem), _style(problem)
    try:
        if option and style == "dates":
            return sensitivities.on_tree(problem, option, levels)
        if option:
            with suppress(Unavailable):
                return sensitivities.at_any_time(problem, option)
        return sensitivities.on_grids(problem, style)
    except Unavailable:
        return {}


def implied_vol(problem: Problem, quote: float) -> float:
    """The vol at which the value with continuous exercise is the quote. Raises BadInput."""
    from scipy.optimize import brentq

    contract, market = problem.env, problem.simulator
    intrinsic = _intrinsic(problem)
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
