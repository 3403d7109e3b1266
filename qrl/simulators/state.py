"""The state of a market and of a contract's memory, by name."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class State:
    """A batch of states. Its parts are `state.log_prices`, and `state[name]` for each other one.

    They lie side by side in one tensor, so that a learner can store and index states without
    knowing what they hold.
    """

    packed: Tensor  # (..., paths, assets + len(names))
    names: tuple[str, ...] = ()  # the market's other factors, and then the contract's memory

    @property
    def assets(self) -> int:
        return self.packed.shape[-1] - len(self.names)

    @property
    def log_prices(self) -> Tensor:
        """(..., paths, assets), in the unit that the simulator was built with."""
        return self.packed[..., : self.assets] if self.names else self.packed

    def __getitem__(self, name: str) -> Tensor:
        """(..., paths)."""
        return self.packed[..., self.assets + self.names.index(name)]

    def like(self, packed: Tensor) -> "State":
        """Other states with the same parts."""
        return State(packed, self.names)

    def replace(self, log_prices: Tensor | None = None, **named: Tensor) -> "State":
        """These states with new values of some parts. Any new names are added at the end."""
        names = (*self.names, *(name for name in named if name not in self.names))
        prices = self.log_prices if log_prices is None else log_prices
        if not names:
            return State(prices)
        first, *others = torch.broadcast_tensors(
            prices[..., 0], *(named[name] if name in named else self[name] for name in names)
        )
        columns = [prices.expand(*first.shape, -1), *(other[..., None] for other in others)]
        return State(torch.cat(columns, -1), names)

    def shifted(self, by: Tensor) -> "State":
        """These states with `by` added to their log prices."""
        return self.replace(self.log_prices + by)

    def float(self) -> "State":
        return self.like(self.packed.float())
