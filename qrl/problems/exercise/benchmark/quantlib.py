"""Benchmarks from QuantLib, each with a measured error. Prices are in units of the strike.

Two grids can agree and both be wrong. So a grid must also reproduce a European value that is known
another way, and must not move when its domain is widened. What it misses by is part of its error.
"""

import math
from functools import lru_cache

import QuantLib as ql

from qrl.benchmarks.binomial import Vanilla
from qrl.calibration.black import TODAY, Quote, pinned_date
from qrl.calibration.surface import surface_of
from qrl.config.price_models import HestonConfig, LocalVolConfig, SabrConfig
from qrl.config.simulators import Market
from qrl.problems.exercise.benchmark import europeans, meshes
from qrl.problems.exercise.benchmark.grids import UNSTABLE, Run, solve
from qrl.problems.exercise.schema import ExerciseConfig, Style
from qrl.results.reference import Unavailable

DAYS = ql.Actual360()
# An error above this share of the value, plus this share of the strike, is too large to judge a
# policy by. A smaller one would leave more contracts with no benchmark.
LARGEST_ERROR, NEGLIGIBLE = 3e-3, 2e-6
# One-factor grids are cheap, so they are refined until the error is this share of the largest.
SOUGHT = 0.05
MOST_DATES = 200  # for which a two-factor grid is refined: that takes eight times as long
SLOWEST = 0.8  # ratio of one refinement's change to the last: a higher one widens more errors
ROUNDING = 1e-8  # the least error claimed
# The fixed-point method's resolutions. Each takes a few times as long as the one before.
SCHEMES = (
    ql.QdFpLegendreScheme(15, 3, 9, 41),
    ql.QdFpAmericanEngine.accurateScheme(),
    ql.QdFpLegendreTanhSinhScheme(45, 12, 25, 1e-10),
)


def american(option: Vanilla, resolution: int = 1) -> float:
    """Exercise at any time, by the fixed-point method of Andersen, Lake and Offengenden.

    Time is rescaled so that the maturity is one of QuantLib's years, which is exact.
    Raises Unavailable.
    """
    years = option.dates[-1]
    with pinned_date():
        dividend, rate = (
            ql.YieldTermStructureHandle(ql.FlatForward(TODAY, each * years, DAYS))
            for each in (option.dividend, option.rate)
        )
        vol = ql.BlackConstantVol(TODAY, ql.NullCalendar(), option.vol * math.sqrt(years), DAYS)
        spot = ql.QuoteHandle(ql.SimpleQuote(option.spot))
        process = ql.BlackScholesMertonProcess(
            spot, dividend, rate, ql.BlackVolTermStructureHandle(vol)
        )
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if option.sign > 0 else ql.Option.Put, 1.0)
        priced = ql.VanillaOption(payoff, ql.AmericanExercise(TODAY, TODAY + 360))
        priced.setPricingEngine(ql.QdFpAmericanEngine(process, SCHEMES[resolution]))
        try:
            return float(priced.NPV())
        except RuntimeError as error:
            raise Unavailable(f"QuantLib failed: {error}") from error


def finite_differences(
    contract: ExerciseConfig, market: Market, style: Style
) -> tuple[float, float]:
    """The value of holding today, and a bound on its error. Raises Unavailable."""
    return converged(contract, market, style)[:2]


def converged(
    contract: ExerciseConfig, market: Market, style: Style, refine: bool = True
) -> tuple[float, float, int]:
    """As `finite_differences`, with the size of the finest grid that it took."""
    sizes, sought = [4], 1.0
    many_knots = len(market.knots(contract.maturity)) > MOST_DATES
    if style == "continuous" and many_knots and not market.one_factor:
        raise Unavailable(
            f"continuous exercise on a two-factor grid takes curves of up to {MOST_DATES} points"
        )
    if market.one_factor:
        sizes, sought = [4, 8, 16], SOUGHT
    elif refine and (style != "dates" or contract.steps <= MOST_DATES):
        sizes = [4, 8]
    for size in sizes:
        value, error = _estimate(contract, market, style, size)
        allowed = LARGEST_ERROR * abs(value) + NEGLIGIBLE
        hopeless = not market.one_factor and error > 5 * allowed
        if error <= sought * allowed + NEGLIGIBLE / 2 or hopeless:
            break
    if not error < 1 + market.spots[0] / contract.strike:
        raise Unavailable(UNSTABLE)
    if not error <= allowed + NEGLIGIBLE / 2:
        raise Unavailable(
            "the finite-difference grids do not settle on this contract: their error may be "
            f"{error * contract.strike:.2g}"
        )
    return max(value, 0.0), error, size


def _estimate(
    contract: ExerciseConfig, market: Market, style: Style, size: int
) -> tuple[float, float]:
    """From the grids of this size, and of a half and a quarter of it."""
    run: Run = "control" if style == "european" else style
    values, plain = (_values(contract, market, each, size) for each in (run, "control"))
    value, error = second_order(plain if style == "continuous" else values)
    if style == "continuous":
        premium, more = _first_order([a - b for a, b in zip(values, plain, strict=True)])
        value, error = value + premium, error + more
    cut_off = solve(contract, market, run, size // 4, True).value - values[0]
    error += abs(cut_off) + ROUNDING * (1 + abs(value))
    if isinstance(market, SabrConfig):
        # The only closed form is without the vol of vol. Then see what undershoots add.
        still = second_order(_values(contract, market, "cev", size))[0]
        miss = europeans.cev(contract, market) - still
        undershoot = plain[1] - solve(contract, market, "european", size // 2).value
        return value, error + abs(miss) + 2 * abs(undershoot)
    miss = _known_european(contract, market) - second_order(plain)[0]
    return value + miss, error + 2 * abs(miss)


def _values(contract: ExerciseConfig, market: Market, run: Run, size: int) -> list[float]:
    return [solve(contract, market, run, size // part).value for part in (4, 2, 1)]


@lru_cache(maxsize=16)
def _known_european(contract: ExerciseConfig, market: Market) -> float:
    if isinstance(market, HestonConfig):
        return europeans.heston(contract, market)
    if isinstance(market, LocalVolConfig) and market.chain:
        years = contract.maturity
        forward = market.spot / contract.strike * math.exp(market.integrated_growth(0, years))
        quote = Quote(years, -math.log(forward), market.typical_vol(years))
        out_of_the_money = forward * surface_of(market.chain.points).prices([quote])[0]
        return (out_of_the_money + max(contract.sign * (forward - 1), 0)) * math.exp(
            -market.integrated_rate(0, years)
        )
    (forwards,) = meshes.lognormal(contract, market, 3, True)
    return europeans.with_dividends(contract, market, forwards)


def second_order(values: list[float]) -> tuple[float, float]:
    """The limit of three values whose errors should fall fourfold each, and its error."""
    first, second = values[1] - values[0], values[2] - values[1]
    rest = max(_still_to_come(first, second), abs(second) / 3)
    return values[2] + second / 3, rest + abs(4 * second - first) / 3


def _first_order(values: list[float]) -> tuple[float, float]:
    """The same, where the errors have one part that halves and one that falls fourfold."""
    first, second = values[1] - values[0], values[2] - values[1]
    bend = 2 * second - first
    rest = max(_still_to_come(first, second) - abs(second), abs(second) / 8)
    return values[2] + second + bend / 3, rest + 1.5 * abs(bend)


def _still_to_come(first: float, second: float) -> float:
    """The rest of a geometric series of changes, which may fall more slowly than it should."""
    ratio = min(abs(second / first), SLOWEST) if first else SLOWEST
    return abs(second) * ratio / (1 - ratio)
