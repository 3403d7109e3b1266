"""Cash dividends. A date's price still holds its dividend, which drops out as the step begins."""

import torch
from torch import Tensor

from qrl.envs.protocol import Dates

WORTHLESS = 1e-9  # what is left of a price that could not pay its dividend


class Payouts:
    """All are (steps + 1, *contracts, 1), in units of the strike."""

    def __init__(self, cash: Tensor, times: Tensor, discount: Tensor) -> None:
        self.cash, self.discount = cash.float(), discount
        self.owed = (self.cash * discount).flip(0).cumsum(0).flip(0) / discount
        # Values jump at an ex-date, so a network is told where those are.
        paying = self.cash > 0
        wait = times.where(paying, times[-1]).flip(0).cummin(0).values.flip(0) - times
        wait = (wait / wait.amax(0).clamp_min(1e-12)).sqrt().float()
        owed = self.owed / self.owed[0].clamp_min(1e-12)
        self.features = torch.stack([4 * owed - 2, 3 * paying.float(), 3 * wait - 1.5])

    def paid(self, t: Dates, state: Tensor) -> Tensor:
        """The state once the date's dividend has dropped out of the price."""
        kept = (1 - self.cash[t][..., None] / state.exp()).clamp_min_(WORTHLESS)
        return kept.log_().add_(state).clamp_min_(-30)

    def lowered(self, level: Tensor) -> Tensor:
        """A typical log price at each date, less the dividends that are behind it."""
        behind = self.owed[0] / self.discount - self.owed
        return (1 - behind / level.exp()).clamp_min(0.05).log() + level
