"""A plain option on one lognormal asset, with exercise at any time. The strike is 1."""

import math
from contextlib import suppress

from qrl.benchmarks.binomial import Vanilla, european, tree_value
from qrl.config.simulators import GbmConfig
from qrl.problems.exercise.benchmark.quantlib import american, finite_differences
from qrl.problems.exercise.schema import ExerciseConfig
from qrl.results.reference import Unavailable

# How closely two resolutions of the fixed-point method must agree, as a share of the value and of
# the strike. Otherwise finite differences take over, which are fifty times slower.
AGREEMENT, NEGLIGIBLE = 1e-4, 1e-7


def never_early(sign: int, rate: float, dividend: float) -> bool:
    """Whether early exercise is worthless, under any model with no cash dividends."""
    gained, given_up = (dividend, rate) if sign > 0 else (rate, dividend)
    return gained <= min(given_up, 0)


def lognormal(option: Vanilla, precise: bool) -> tuple[float, float]:
    """Today's value, and a bound on its error. Raises Unavailable.

    A `precise` value takes longer, and is better next to the exercise boundary.
    """
    maturity, intrinsic = option.dates[-1], max(option.sign * (option.spot - 1), 0.0)
    if not maturity:
        return tree_value(option), 0.0
    with suppress(Unavailable):
        return by_formula(option, precise)
    contract = ExerciseConfig(
        name="american",
        payoff="call" if option.sign > 0 else "put",
        strike=1.0,
        maturity=maturity,
        steps=1,
        shaping=True,
        exercise="continuous",
    )
    market = GbmConfig(
        name="gbm",
        spot=option.spot,
        rate=option.rate,
        dividend=option.dividend,
        drift=None,
        vol=option.vol,
        assets=1,
        correlation=0.0,
        cash_dividends=None,
        zero_rates=None,
        dividend_yields=None,
        term_vols=None,
    )
    value, error = finite_differences(contract, market, "continuous")
    return max(value, intrinsic), error


def by_formula(option: Vanilla, precise: bool = True) -> tuple[float, float]:
    """The same without a grid, where that can be trusted. Raises Unavailable."""
    plain = european(option)
    if never_early(option.sign, option.rate, option.dividend):
        return plain, 1e-12 * (1 + plain)
    # The fixed-point method needs one exercise boundary, and a vol to resolve it with.
    deviation = option.vol * math.sqrt(option.dates[-1])
    if min(option.rate, option.dividend) < 0 or option.vol < 0.02 or deviation < 1e-3:
        raise Unavailable("the fixed-point method does not apply")
    rough, value = (american(option, resolution) for resolution in ((1, 2) if precise else (0, 1)))
    gap = abs(value - rough)
    if not (gap <= AGREEMENT * value + NEGLIGIBLE and value >= plain - NEGLIGIBLE):
        raise Unavailable("the fixed-point method does not settle")
    # The two can agree by chance, which a share of the premium allows for.
    doubt = 2 * gap + AGREEMENT * abs(value - plain) / 2
    return value, (doubt / 4 if precise else doubt) + NEGLIGIBLE / 10
