"""A plain option on one lognormal asset, with exercise at any time after its lockout.

Values are in units of the strike.
"""

import math
from contextlib import suppress

from qrl.benchmarks.binomial import Vanilla, european, tree_value
from qrl.config.simulators import Market
from qrl.problems.exercise.benchmark.quantlib import american, finite_differences
from qrl.problems.exercise.schema import ExerciseConfig
from qrl.results.reference import Unavailable

# How closely two resolutions of the fixed-point method must agree, as a share of the value and of
# the strike. Otherwise finite differences take over, which are fifty times slower.
AGREEMENT, NEGLIGIBLE = 1e-4, 1e-7


def never_early(contract: ExerciseConfig, market: Market) -> bool:
    """Whether early exercise is worthless or not allowed, under any model of one asset."""
    if contract.exercise == "european":
        return True
    gained, given_up = market.rate_curve(), market.yield_curve()
    if contract.sign > 0:
        gained, given_up = given_up, gained
    return not market.payouts and all(
        gained.forward(time) <= min(given_up.forward(time), 0)
        for time in (0, *market.knots(contract.maturity))
    )


def lognormal(contract: ExerciseConfig, market: Market, precise: bool) -> tuple[float, float]:
    """Today's value, and a bound on its error. Raises Unavailable.

    A `precise` value takes longer, and is better next to the exercise boundary.
    """
    if not contract.maturity:
        return tree_value(Vanilla.of(contract, market)), 0.0
    with suppress(Unavailable):
        return by_formula(contract, market, precise)
    value, error = finite_differences(contract, market, "continuous")
    return max(value, Vanilla.of(contract, market).floor), error


def by_formula(
    contract: ExerciseConfig, market: Market, precise: bool = True
) -> tuple[float, float]:
    """The same without a grid, where that can be trusted. Raises Unavailable."""
    option = Vanilla.of(contract, market)
    plain = european(option)
    if never_early(contract, market):
        return plain, 1e-12 * (1 + plain)
    if option.curves or contract.locked_out(0):
        raise Unavailable("the fixed-point method takes neither curves nor a lockout")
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
