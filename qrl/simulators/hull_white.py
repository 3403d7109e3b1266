"""Hull and White's short rate, dr = (theta(t) - a r) dt + sigma dW, stepped exactly.

The state is y = r - f(0, t). A bond is P(t, T) = P(0, T) / P(0, t) exp(-B y - B^2 v(t) / 2), with
B = (1 - exp(-a (T - t))) / a and v the variance of r. Money is rolled over from each date to the
next in the bond that matures then. So a step is normal under that bond's measure, with one noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from qrl.config.rate_models import DURATION, HullWhiteConfig
from qrl.config.simulators import Market
from qrl.simulators.protocol import RateSimulator
from qrl.simulators.state import State


@dataclass(frozen=True)
class HullWhite(RateSimulator):
    """The state's first number is y times DURATION."""

    one_factor = True

    reversion: float
    vol: float

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "HullWhite":
        assert isinstance(config, HullWhiteConfig)
        basics = cls.basics(config, 1.0, device, interest=0.0)
        return cls(**basics, noises=1, reversion=config.reversion or 1e-12, vol=config.vol)

    @property
    def work(self) -> int:
        return 4

    def _duration(self, years: Tensor) -> Tensor:
        return -torch.expm1(-self.reversion * years) / self.reversion

    def _rate_variance(self, years: Tensor) -> Tensor:
        return self.vol**2 * self._duration(2 * years) / 2

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return (DURATION**2 * self._rate_variance(dt))[..., None]

    def _log_discounts(self, t: Tensor, years: Tensor, level: Tensor) -> Tensor:
        duration = self._duration(years)
        fixed = self.rates.over(t, years) + duration**2 * self._rate_variance(t) / 2
        return torch.addcmul(fixed.to(level.dtype), level, (duration / DURATION).to(level.dtype))

    def bonds(self, t: Tensor, maturities: Tensor, state: State) -> Tensor:
        now = t[..., None]
        return self._log_discounts(now, maturities - now, state.log_prices).neg_().exp_()

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        level, decay = state.log_prices[..., 0], torch.exp(-self.reversion * dt)
        drift = DURATION * decay * self._duration(dt) * self._rate_variance(t)
        mean = torch.addcmul(drift.float(), level, decay.float())
        after = torch.addcmul(
            mean, noise[..., 0], self.variance(t, dt, state)[..., 0].sqrt().float()
        )
        interest = state["interest"] + self._log_discounts(t, dt, level)
        return state.replace(after[..., None], interest=interest)
