"""Geometric Brownian motion on any number of correlated assets, stepped exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from qrl.config.simulators import GbmConfig
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.regime import Regime


@dataclass(frozen=True)
class Gbm(Simulator):
    lognormal = True

    vol: Tensor  # (..., assets)
    common: float = 0.0  # a correlation that all pairs share, which costs one more normal
    mixing: Tensor | None = None  # or the root of any correlation matrix: (noises, assets)

    @classmethod
    def build(
        cls, config: GbmConfig, unit: float, dates: Sequence[float], device: torch.device
    ) -> "Gbm":
        correlation, common, mixing = double(config.correlation, device), 0.0, None
        if isinstance(config.correlation, tuple) or config.correlation < 0:
            matrix = correlation.expand(config.assets, config.assets).clone().fill_diagonal_(1)
            variances, directions = torch.linalg.eigh(matrix)
            mixing = (directions * variances.clamp_min(0).sqrt()).T.flip(0).float()
        elif config.assets > 1:
            common = config.correlation
        return cls(
            **cls.basics(config, unit, device),
            vol=double(config.each(config.vol), device),
            noises=config.assets + (common > 0),
            common=common,
            mixing=mixing,
        )

    @classmethod
    def stack(cls, models: Sequence["Gbm"]) -> "Gbm":
        """Models of one asset, along a leading axis of contracts."""
        shapes = {
            "initial": (1, 1),
            "rate": (1,),
            "dividend": (1, 1),
            "growth": (1, 1),
            "vol": (1, 1),
        }
        fields: dict[str, Any] = {
            name: torch.stack([getattr(model, name) for model in models]).view(-1, *shape)
            for name, shape in shapes.items()
        }
        return cls(noises=1, **fields)

    @staticmethod
    def moves(config: GbmConfig, signalled: bool, device: torch.device) -> Regime:
        return Regime.moves(config.daily(), False, device)

    def correlate(self, noise: Tensor) -> Tensor:
        if self.mixing is not None:
            return noise @ self.mixing
        if self.common:
            own = math.sqrt(1 - self.common)
            return torch.add(math.sqrt(self.common) * noise[..., :1], noise[..., 1:], alpha=own)
        return noise

    def exposure(self, weights: Tensor) -> Tensor:
        risk = weights * self.vol.to(weights.dtype)
        if self.mixing is not None:
            return risk @ self.mixing.T.to(risk.dtype)
        if self.common:
            shared = math.sqrt(self.common) * risk.sum(-1, keepdim=True)
            return torch.cat([shared, math.sqrt(1 - self.common) * risk], -1)
        return risk

    @cached_property
    def _per_year(self) -> tuple[Tensor, Tensor]:
        """The drift and the variance of the log prices."""
        variance = self.vol**2
        return (self.growth - variance / 2).float(), variance.float()

    def step(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        (drift, variance), dt = self._per_year, dt[..., None].float()
        width = (variance * dt).sqrt_()
        return torch.addcmul(torch.addcmul(state, drift, dt), self.correlate(noise), width)

    def path(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        moves = self.step(state.new_zeros(()), noise, dt)
        return torch.cat([state[None], moves]).cumsum_(0)

    def variance(self, state: Tensor, horizon: Tensor) -> Tensor:
        return self.vol**2 * horizon[..., None]

    def more_volatile(self, by: Tensor) -> "Gbm":
        return replace(self, vol=(self.vol + by[..., None]).view_as(self.vol))
