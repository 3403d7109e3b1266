"""Heston's model on several assets, each with its own variance.

One matrix correlates the variances' noises, and also what is left of the prices'. With one rho for
all the assets, the prices' noises then have just that correlation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from qrl.config.price_models import HestonConfig
from qrl.numerics.bridge import count_parts, spread_over_parts
from qrl.simulators.gbm import correlation_root
from qrl.simulators.heston import Heston
from qrl.simulators.protocol import double
from qrl.simulators.state import State


@dataclass(frozen=True)
class HestonBasket(Heston):
    """Its parameters have an axis of assets, and the state has a variance for each."""

    many_noises = True

    mixing: Tensor  # (assets, assets)

    @classmethod
    def of(
        cls, config: HestonConfig, unit: float, dates: Sequence[float], device: torch.device
    ) -> "HestonBasket":
        v0, kappa, theta, xi = (
            double(config.each(getattr(config, key)), device) for key in config.parameters[:4]
        )
        variances = {f"variance {asset}": v for asset, v in enumerate(config.each(config.v0))}
        return cls(
            **cls.basics(config, unit, device, **variances),
            kappa=kappa.clamp_min(1e-6),
            theta=theta,
            xi=xi.clamp_min(1e-9),
            rho=double(config.rho, device),
            typical=((v0 + theta) / 2).clamp_min(1e-4),
            noises=2 * config.assets * count_parts(dates, config.parts(dates[-1]))[0],
            mixing=correlation_root(config, device),
        )

    @property
    def work(self) -> int:
        return 3 * self.noises

    def with_half_the_step(self) -> "HestonBasket":
        return replace(self, noises=2 * self.noises)

    def _variances(self, state: State) -> Tensor:
        return state.packed[..., self.assets : 2 * self.assets]

    def _with(self, state: State, log_prices: Tensor, variances: Tensor) -> State:
        named = dict(zip(self.initial.names, variances.unbind(-1), strict=True))
        return state.replace(log_prices, **named)

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        # The prices' correlation moves with their variances, so each part has noise for them.
        parts = spread_over_parts(noise.unflatten(-1, (-1, 2 * self.assets)).mT)
        parts = parts.unflatten(-1, (self.assets, 2)).mT @ self.mixing
        prices, v = state.log_prices + self.growth(t, dt).float(), self._variances(state)
        for part in parts:
            move, v = self.moved(
                dt[..., None] / len(parts), v, part[None, ..., 0, :], part[..., 1, :]
            )
            prices = prices + move
        return self._with(state, prices, v)

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return self.integrated(dt[..., None], self._variances(state))

    def context(self, state: State) -> Tensor:
        return self.scaled(self._variances(state))

    def at_vol(self, state: State, vol: Tensor) -> State:
        return self._with(state, state.log_prices, (vol**2)[..., None].expand_as(state.log_prices))

    def more_volatile(self, by: Tensor) -> "HestonBasket":
        today = self.initial
        return replace(
            self,
            initial=self._with(today, today.log_prices, (self._variances(today).sqrt() + by) ** 2),
        )

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        shifts, today = torch.randn((2, paths, 1), generator=rng, device=rng.device), self.initial
        vols = self._variances(today).sqrt() + 0.25 * self.typical.sqrt() * shifts[1]
        return self._with(today, today.log_prices + spread * shifts[0], vols**2).float()
