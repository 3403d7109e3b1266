"""Schemas of the models of interest rates. Both fit `rate` or `zero_rates` exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from qrl.config.curves import Points
from qrl.config.fields import Number, checked, count, number
from qrl.config.simulators import Market
from qrl.errors import BadInput

ON_GRID = 1e-6  # of a tenor
MOST_FORWARDS = 400
# A state's first number is a rate times this, so that it moves about as much as a log price does.
DURATION = 10.0


def _unused(value: object) -> Any:
    """A field of every market, which is no key of these."""
    return field(default=value, kw_only=True, repr=False)


@dataclass(frozen=True)
class RateModel(Market):
    """It has no price. A term sheet sees it through `bond`, `annuity` and `swap_rate`."""

    gives = ("rates",)
    greeks = ()

    spot: float = _unused(1.0)
    dividend: float = _unused(0.0)
    drift: float | None = _unused(None)
    dividend_yields: Points | None = _unused(None)


@dataclass(frozen=True)
class HullWhiteConfig(RateModel):
    one_factor = True

    reversion: float = number(-0.1, 10)
    vol: float = number(0, 0.1)

    def typical_vol(self, horizon: float) -> float:
        return DURATION * self.vol


class ForwardVols:
    """One vol, or pairs of a time to reset and a vol, which is linear between them."""

    def read(self, key: str, value: Any) -> float | Points:
        if not isinstance(value, list | tuple):
            return float(Number(0, 2).read(key, value))
        pairs = Number(0, 200, depth=2).read(key, value)
        if not all(isinstance(pair, tuple) and len(pair) == 2 and pair[1] <= 2 for pair in pairs):
            raise BadInput(
                f"{key} must be a vol of up to 2, or [time to reset, vol] pairs of them."
            )
        if [time for time, _ in pairs] != sorted({time for time, _ in pairs}):
            raise BadInput(f"the times to reset in {key} must rise.")
        return tuple(pairs)


@dataclass(frozen=True)
class LmmConfig(RateModel):
    tenor: float = number(1 / 12 - 1e-4, 2)
    vol: float | Points = checked(ForwardVols())
    shift: float = number(0, 1)
    factors: int = count(1, 10)
    decorrelation: float = number(0, 10)
    forwards: int = _unused(1)  # how many the contract needs

    def typical_vol(self, horizon: float) -> float:
        return max(vol for _, vol in self.vol) if isinstance(self.vol, tuple) else self.vol

    def forward(self, index: int) -> float:
        """Today's simple rate over that period."""
        start = index * self.tenor
        return math.expm1(self.integrated_rate(start, start + self.tenor)) / self.tenor

    def own_dates(self, maturity: float) -> list[float]:
        return [self.tenor * index for index in range(round(maturity / self.tenor))]

    def reaching(self, times: Sequence[float]) -> Self:
        for time in times:
            if abs(time / self.tenor - round(time / self.tenor)) > ON_GRID:
                raise BadInput(
                    f"simulator=lmm has a rate for each simulator.tenor={self.tenor:g} years, and "
                    f"the term sheet has a date or a payment at {time:g}, between two of them. "
                    "Choose a tenor that divides its times, or use simulator=hull_white."
                )
        if (forwards := round(max(times) / self.tenor)) > MOST_FORWARDS:
            raise BadInput(f"that takes {forwards:,} forwards, and the limit is {MOST_FORWARDS}.")
        lowest = min(range(forwards), key=self.forward)
        if (rate := self.forward(lowest)) + self.shift <= 0:
            raise BadInput(
                f"the forward rate at {lowest * self.tenor:g} years is {rate:.3%}, and a lognormal "
                f"one must be above 0. Give a simulator.shift above {-rate:.4g}, or use "
                "simulator=hull_white."
            )
        if self.shift * self.tenor >= 1:
            raise BadInput("simulator.shift times simulator.tenor must be below 1.")
        return replace(self, forwards=forwards)
