"""What the trading env may ask of a model of price changes."""

from dataclasses import dataclass
from typing import Protocol

from torch import Generator, Tensor

LAGS = 5  # how many recent price changes a trader is shown


@dataclass(frozen=True)
class PriceTape:
    """Price changes, and what is known before each. All but `recent` are (steps + 1, paths)."""

    recent: Tensor  # the changes before the first step: (paths, LAGS), the latest first
    change: Tensor  # over the step that follows
    expected: Tensor  # a mean of that change, given at least all that the trader can know
    regime: Tensor
    imbalance: Tensor


class PriceChanges(Protocol):
    """A model of the changes in a price that is traded."""

    @property
    def regimes(self) -> int: ...

    @property
    def sizes(self) -> tuple[float, float]:
        """About how large a change is, and how large the part of it that can be foreseen."""

    def tape(self, steps: int, paths: int, rng: Generator, training: bool) -> PriceTape: ...

    def windows(self, steps: int) -> list[PriceTape]:
        """Of a record: every run of days that a learner is shown, and every one held out."""
