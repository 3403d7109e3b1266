"""Rates that vary with time: of interest, of yield, or of variance."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Curve:
    """A forward rate that is constant between its knots, so its integral is piecewise linear."""

    level: Tensor  # the rate today; it broadcasts against times, and may have one for each asset
    knots: Tensor | None = None  # the times at which the rate changes; None if it never does
    jumps: Tensor | None = None  # by how much it changes at each

    @classmethod
    def through(cls, times: Tensor, means: Tensor) -> "Curve":
        """The curve whose mean from today to each time is given. It goes on at its last rate."""
        today = times.new_zeros(1)
        forwards = (means * times).diff(prepend=today) / times.diff(prepend=today)
        return cls(forwards[0], times[:-1], forwards.diff())

    def over(self, t: Tensor, dt: Tensor) -> Tensor:
        """The rate's integral from t to t + dt."""
        if self.knots is None or self.jumps is None:
            return self.level * dt
        beyond = ((t + dt)[..., None] - self.knots).relu() - (t[..., None] - self.knots).relu()
        return self.level * dt + beyond @ self.jumps

    def until(self, t: Tensor) -> Tensor:
        """The rate's integral from today to t."""
        return self.over(torch.zeros_like(t), t)

    def raised(self, by: Tensor) -> "Curve":
        return replace(self, level=self.level + by)
