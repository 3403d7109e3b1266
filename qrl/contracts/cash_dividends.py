"""An option on a share that pays cash dividends.

A date's price still holds that date's dividend, which drops out as the next step begins.
"""

from functools import cached_property

import torch
from torch import Tensor

from qrl.config.options import OptionConfig
from qrl.contracts.option import LARGEST_GROWTH, Option, OptionObservation
from qrl.contracts.protocol import Dates, Timeline
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

WORTHLESS = 1e-9  # what is left of a price that could not pay its dividend


def ex_dividend(state: State, cash: Tensor | float) -> State:
    kept = (1 - cash / state.log_prices.exp()).clamp_min_(WORTHLESS)
    return state.replace(kept.log_().add_(state.log_prices).clamp_min_(-30))


class CashDividendOption(Option):
    path_independent = False

    def __init__(
        self, config: OptionConfig, market: Simulator, timeline: Timeline, shaping: bool
    ) -> None:
        super().__init__(config, market, timeline, shaping)
        assert timeline.cash is not None
        self.cash, times = timeline.cash.float(), self.times
        # The dividends still to come, in each date's own money.
        self.owed = (self.cash * self.discount).flip(0).cumsum(0).flip(0) / self.discount
        behind = self.owed[0] / self.discount - self.owed
        self.centre = (1 - behind / self.centre.exp()).clamp_min(0.05).log() + self.centre
        self.income = self.income + self.owed[0]
        self.set_scale(LARGEST_GROWTH)

        # Values jump at an ex-date, so a network is told where those are.
        paying = self.cash > 0
        wait = times.where(paying, times[-1]).flip(0).cummin(0).values.flip(0) - times
        wait = (wait / wait.amax(0).clamp_min(1e-12)).sqrt().float()
        owed = self.owed / self.owed[0].clamp_min(1e-12)
        self.calendar_features = torch.stack([4 * owed - 2, 3 * paying.float(), 3 * wait - 1.5])

    def observe(self, t: Dates, state: Tensor) -> "CashDividendObservation":
        return CashDividendObservation(self, t, state)

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        return super().advance(t, ex_dividend(state, self.cash[t][..., None]), noise)

    def with_tail(
        self, t: Dates, state: State, following: State, weights: Tensor
    ) -> tuple[State, Tensor]:
        if not self.heavy_tailed:
            return following, weights
        return super().with_tail(t, ex_dividend(state, self.cash[t][..., None]), following, weights)


class CashDividendObservation(OptionObservation):
    contract: CashDividendOption

    @cached_property
    def european(self) -> Tensor:
        """Black-Scholes on the price less the dividends to come, which is close but not exact."""
        left = self.price - self.contract.owed[self.t]
        return self.european_at(left.clamp_min_(1e-9).log_())

    def own_features(self) -> list[Tensor]:
        return [*super().own_features(), *self.contract.calendar_features[:, self.t]]
