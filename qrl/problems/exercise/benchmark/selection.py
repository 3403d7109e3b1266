"""Chooses the benchmark for an exercise problem: a formula, a tree, a grid or a chain."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from qrl.benchmarks.binomial import Vanilla, european, extrapolated
from qrl.benchmarks.lattices import Chain, prices
from qrl.config.job import Problem
from qrl.config.options import LARGEST_TOTAL_VOL, PAYOFFS
from qrl.config.price_models import GbmConfig, HestonConfig, MarkovChainConfig
from qrl.errors import BadInput
from qrl.numerics.payoff import payoff
from qrl.problems.exercise.benchmark import europeans, sensitivities
from qrl.problems.exercise.benchmark.continuous import lognormal, never_early
from qrl.problems.exercise.benchmark.quantlib import converged, finite_differences
from qrl.problems.exercise.schema import ExerciseConfig, ExerciseProblem, Style
from qrl.results.reference import Reference, Unavailable

LEVELS = 250_000  # of the tree


def _unknown(problem: ExerciseProblem) -> str:
    """Why no method applies, if none does. A plugin may extend a known model's schema."""
    if not PAYOFFS[problem.env.payoff].built_in:
        return f"none is known for env.payoff={problem.env.payoff}"
    if problem.simulator.name not in ("gbm", "heston", "sabr", "local_vol", "markov_chain"):
        return f"none is known for simulator={problem.simulator.name}"
    return ""


def one_asset(problem: ExerciseProblem) -> Vanilla | None:
    """The plain option that the problem amounts to, if there is one."""
    plain = _plain(problem)
    return Vanilla.of(*plain) if plain else None


def _plain(problem: ExerciseProblem) -> tuple[ExerciseConfig, GbmConfig] | None:
    """The same, as a put or a call and its market: one lognormal asset, with no cash dividends."""
    contract, market = problem.env, problem.simulator
    if not isinstance(market, GbmConfig) or _unknown(problem):
        return None
    if any(time <= contract.maturity for time, _ in market.payouts):
        return None
    if market.assets == 1:
        return contract, market
    if contract.payoff != "geometric_put":
        return None
    return replace(contract, payoff="put"), _geometric_mean(market, contract.maturity)


def _geometric_mean(market: GbmConfig, maturity: float) -> GbmConfig:
    """It is lognormal. The variance that averaging removes lowers its growth, as a yield does."""
    correlation = np.broadcast_to(market.correlation, (market.assets, market.assets)).copy()
    np.fill_diagonal(correlation, 1)

    def until(time: float) -> tuple[float, float]:
        """The mean's implied vol and its yield."""
        vols = np.array(market.each(market.typical_vol(time) if market.term_vols else market.vol))
        variance = max(float(vols @ correlation @ vols), 0) / market.assets**2
        yields = [market.yield_curve(asset).mean(time) for asset in range(market.assets)]
        return math.sqrt(variance), float(np.mean(yields) + (np.mean(vols**2) - variance) / 2)

    means = {time: until(time) for time in (*market.knots(maturity), maturity)}
    varies = len(means) > 1
    return replace(
        market,
        spot=math.exp(np.log(market.spots).mean()),
        vol=means[maturity][0],
        dividend=means[maturity][1],
        term_vols=tuple((time, vol) for time, (vol, _) in means.items()) if varies else None,
        dividend_yields=tuple((time, q) for time, (_, q) in means.items()) if varies else None,
        assets=1,
        correlation=0.0,
    )


def heston_european(problem: ExerciseProblem) -> float:
    """The European value under Heston's model, by a Fourier integral. Raises Unavailable."""
    if not isinstance(problem.simulator, HestonConfig):
        raise Unavailable(f"simulator={problem.simulator.name} is not Heston's model")
    return europeans.heston(problem.env, problem.simulator) * problem.env.strike


def continuous_exercise(problem: ExerciseProblem) -> float:
    """The value with exercise at any time after the lockout, if any. Raises Unavailable."""
    if problem.env.dates or problem.env.exercise == "european":
        raise Unavailable("the contract allows exercise on its own dates alone")
    if plain := _plain(problem):
        return _any_time(*plain)[0]
    if why := _unknown(problem):
        raise Unavailable(why)
    if len(problem.simulator.spots) > 1 or not problem.env.maturity:
        raise Unavailable("a grid needs one asset, and time to run")
    return _on_grids(problem, "continuous").value


@lru_cache(maxsize=64)
def reference(problem: ExerciseProblem, levels: int = LEVELS) -> Reference:
    """The benchmark, which is within its error of the truth, or the reason that there is none."""
    contract, market = problem.env, problem.simulator
    if plain := _plain(problem):
        return _lognormal([plain], levels)[0]
    if len(market.spots) > 1 and not _unknown(problem):
        return Reference(why="no tree or grid reaches this many assets")
    if not contract.maturity and len(market.spots) == 1 and PAYOFFS[contract.payoff].built_in:
        _, cash, exercisable = contract.schedule(market)
        spots = (market.spots[0] - np.cumsum([0, *cash[:-1]])).clip(min=0)[exercisable]
        best = payoff(contract.sign, spots / contract.strike).max()
        return Reference("intrinsic", float(best) * contract.strike)
    if why := _unknown(problem):
        return Reference(why=why)
    if isinstance(market, MarkovChainConfig):
        found = _on_chain(problem.env, market)
        if contract.exercise != "continuous":
            return found
        return Reference(beside=found.beside, why="a chain has no continuous limit")
    return _by_finite_differences(problem)


def _floor(problem: ExerciseProblem) -> float:
    """What exercising a one-asset option today pays, or 0 if that is not allowed."""
    return Vanilla.of(problem.env, problem.simulator).floor * problem.env.strike


def _any_time(contract: ExerciseConfig, market: GbmConfig) -> tuple[float, float]:
    value, error = lognormal(contract, market, precise=contract.exercise == "continuous")
    return value * contract.strike, error * contract.strike


def references(problems: Sequence[ExerciseProblem], levels: int) -> list[Reference]:
    """The `reference` of each. Trees with about as many dates are rolled back together."""
    plain = [each for each in map(_plain, problems) if each]
    if len(plain) == len(problems):
        return _lognormal(plain, levels)
    return [reference(problem, levels) for problem in problems]


def _lognormal(plain: Sequence[tuple[ExerciseConfig, GbmConfig]], levels: int) -> list[Reference]:
    options = [Vanilla.of(*each) for each in plain]
    dated = [
        x for x, (contract, _) in zip(options, plain, strict=True) if contract.exercise == "dates"
    ]
    trees = iter(extrapolated(dated, levels) if dated else ())
    return [_of_option(*each, option, trees) for each, option in zip(plain, options, strict=True)]


def _of_option(
    contract: ExerciseConfig,
    market: GbmConfig,
    option: Vanilla,
    trees: Iterator[tuple[float, float]],
) -> Reference:
    """If it is exercised on dates, the next of `trees` is its value, with an error."""
    beside = {"european": european(option) * contract.strike}
    if contract.exercise == "european":
        value = beside["european"]
        return Reference("black_scholes", value, 1e-12 * (contract.strike + value), beside)
    if contract.exercise == "dates":
        value, error = (figure * contract.strike for figure in next(trees))
        if not contract.dates:
            with suppress(Unavailable):
                beside["continuous_exercise"] = max(_any_time(contract, market)[0], value)
        return Reference("binomial", value, error, beside)
    try:
        value, error = _any_time(contract, market)
    except Unavailable as why:
        return Reference(beside=beside, why=str(why))
    return Reference("continuous_exercise", value, error, beside | {"continuous_exercise": value})


def _by_finite_differences(problem: ExerciseProblem) -> Reference:
    """The figures beside the benchmark are left out where they cannot be trusted."""
    contract, market, style = problem.env, problem.simulator, problem.env.exercise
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
    if style == "dates" and not contract.dates:
        with suppress(Unavailable):
            continuous = _on_grids(problem, "continuous", refine=False)
            beside["continuous_exercise"] = max(continuous.value, found.value)
    return replace(found, beside=beside)


def _on_grids(problem: ExerciseProblem, style: Style, refine: bool = True) -> Reference:
    """Today's value. Raises Unavailable."""
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    if isinstance(market, HestonConfig) and style == "european":
        return _by_fourier(problem)
    closed = isinstance(market, HestonConfig) and never_early(contract, market)
    try:
        value, error, _ = converged(contract, market, style, refine and not closed)
    except Unavailable:
        if not closed:
            raise
        return _by_fourier(problem)
    if isinstance(market, HestonConfig):
        value = max(value, heston_european(problem) / strike)
    if (value + error) * strike < (floor := _floor(problem)):
        error = 0.0
    return Reference("finite_differences", max(value * strike, floor), error * strike)


def _by_fourier(problem: ExerciseProblem) -> Reference:
    value = heston_european(problem)
    error = 10 * europeans.FOURIER_TOLERANCE * (problem.env.strike + value)
    return Reference("fourier", value, error)


def _on_chain(contract: ExerciseConfig, market: MarkovChainConfig) -> Reference:
    chain, (times, _, exercisable) = Chain(contract, market), contract.schedule(market)
    value = held = payoff(contract.sign, prices(contract, market, chain, contract.steps))
    for t in reversed(range(contract.steps)):
        discount = math.exp(-market.integrated_rate(times[t], times[t + 1]))
        value, held = discount * chain.expect(value), discount * chain.expect(held)
        if exercisable[t]:
            value = np.maximum(value, payoff(contract.sign, prices(contract, market, chain, t)))
    best, plain = (float(each[market.states // 2]) * contract.strike for each in (value, held))
    return Reference("value_iteration", best, beside={"european": plain})


def greeks(problem: ExerciseProblem, levels: int = LEVELS // 4) -> dict[str, float]:
    """The benchmark's Greeks, with the problem's kind of exercise: those that can be trusted."""
    contract, market = problem.env, problem.simulator
    if len(market.spots) > 1 or _unknown(problem) or market.name == "local_vol":
        return {}
    deviation = market.typical_vol(contract.maturity) * math.sqrt(contract.maturity)
    if deviation < 1e-4 or market.typical_vol(0) < 1e-4:
        return {}
    plain, style = _plain(problem), contract.exercise
    try:
        if plain and style == "dates":
            return sensitivities.on_tree(problem, levels)
        if plain:
            with suppress(Unavailable):
                return sensitivities.by_bumped_formula(problem)
        return sensitivities.on_grids(problem, style)
    except Unavailable:
        return {}


def _quoted_value(problem: ExerciseProblem) -> float:
    """What a market quotes: a European option, or else one with continuous exercise."""
    if problem.env.exercise != "european":
        return continuous_exercise(problem)
    if option := one_asset(problem):
        return european(option) * problem.env.strike
    return _on_grids(problem, "european").value


def implied_vol(problem: ExerciseProblem, quote: float) -> float:
    """The vol at which the option is worth the quote. Raises BadInput.

    Unless it is European, it is taken to allow exercise at any time after its lockout.
    """
    from scipy.optimize import brentq

    contract, market = problem.env, problem.simulator
    floor = _floor(problem)
    if not contract.maturity:
        raise BadInput(
            f"at expiry an option has its intrinsic value, so no vol gives the quote {quote:g}."
        )
    if quote <= floor + 1e-9 * contract.strike:
        where = "below" if quote < floor else "no more than"
        least = "the intrinsic value" if contract.schedule(market).exercisable[0] else "a value of"
        raise BadInput(f"the quote {quote:g} is {where} {least} {floor:g}, so no vol gives it.")

    @cache
    def excess(vol: float) -> float:
        return _quoted_value(Problem(contract, market.at_vol(vol))) - quote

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
