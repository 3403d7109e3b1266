"""How a sheet's dates are grouped into the steps of an env."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from statistics import median

from qrl.config.curves import SAME_TIME
from qrl.config.envs import MOST_STEPS
from qrl.config.options import Schedule
from qrl.config.simulators import Market
from qrl.errors import BadInput
from qrl.term_sheets.schedules import MOST_DATES
from qrl.term_sheets.sheet import TermSheet

MOST_NUMBERS = 2_000_000  # the dates of a path, times its assets
# The most dates in one step. More would save networks, and lengthen each draw of a successor.
LONGEST_STEP = 64


@dataclass(frozen=True)
class SheetDates:
    """A sheet's dates, with any that its market adds. A step runs from one decision to the next.

    Dates that only watch a barrier or pay a coupon need no value function, so they lie inside a
    step.
    """

    times: list[float]  # at which the market has its prices
    cash: list[float]  # the dividend that the price drops by just after each
    own: list[int | None]  # which of the sheet's dates each is, if any
    stops: list[int]  # those that steps begin and end on

    @classmethod
    def of(cls, sheet: TermSheet, market: Market, every: Sequence[float] = ()) -> "SheetDates":
        """Given `every`, those times are added, and each date is a step of its own."""
        maturity, cash = sheet.times[-1], {pair[0]: pair[1] for pair in market.payouts}
        dated: dict[float, int | None] = {time: own for own, time in enumerate(sheet.times)}
        added = (
            _even_dates(sheet, market)
            if market.even_dates
            else [*every, *market.own_dates(maturity)]
        )
        drops: dict[float, float] = {}
        for time in (*added, *(time for time in cash if time < maturity - SAME_TIME)):
            same = sheet.times[
                min(bisect_left(sheet.times, time - SAME_TIME), len(sheet.times) - 1)
            ]
            at = same if abs(same - time) <= SAME_TIME else time
            dated.setdefault(at, None)
            drops[at] = drops.get(at, 0.0) + cash.get(time, 0.0)
        times, own = zip(*sorted(dated.items()), strict=True)
        if (size := (len(times) - 1) * len(market.spots)) > MOST_NUMBERS:
            raise sheet.source.refusal(
                f"its dates times the assets come to {size:,}, and the limit is {MOST_NUMBERS:,}."
            )
        decided = (at for at, date in enumerate(own) if date and sheet.decisions[date])
        stops = [*range(len(times))] if every else _balanced(sorted({0, *decided, len(times) - 1}))
        if sheet.decisions[1:].sum() > MOST_STEPS:
            raise sheet.source.refusal(
                f"its rights have {sheet.decisions[1:].sum():,} dates, and the limit is "
                f"{MOST_STEPS:,}."
            )
        on_market = [market.nearest_date(time) for time in times]
        return cls(on_market, [drops.get(time, 0.0) for time in times], list(own), stops)

    def schedule(self, sheet: TermSheet) -> Schedule:
        dates = [self.own[stop] for stop in self.stops]
        allowed = [date is not None and bool(sheet.decisions[date]) for date in dates]
        times = [self.times[stop] for stop in self.stops]
        return Schedule(times, [0.0] * len(times), [*allowed[:-1], True])


def _balanced(stops: list[int]) -> list[int]:
    """With more stops inside any step that has far more dates than the others."""
    lengths = [end - start for start, end in pairwise(stops)]
    usual = max(length for length in lengths if length <= 1.5 * median(lengths))
    longest = min(max(usual, math.ceil(stops[-1] / len(lengths) / 2)), LONGEST_STEP)
    balanced = [0]
    for start, end in pairwise(stops):
        pieces = math.ceil((end - start) / longest)
        balanced += [start + (end - start) * piece // pieces for piece in range(1, pieces + 1)]
    return balanced


def _even_dates(sheet: TermSheet, market: Market) -> list[float]:
    """The coarsest even dates among which all the sheet's lie."""
    maturity, count = sheet.times[-1], 1
    for time in sheet.times:
        share = Fraction(time / maturity).limit_denominator(MOST_DATES)
        count = math.lcm(count, share.denominator)
        if count > MOST_DATES or abs(share * maturity - time) > SAME_TIME:
            raise BadInput(
                f"simulator={market.name} needs evenly spaced dates, and those of "
                f"{sheet.source.contract} fit no such grid. Use simulator=gbm."
            )
    return market.calendar(maturity, count)
