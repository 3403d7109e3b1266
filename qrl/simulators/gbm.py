"""Geometric Brownian motion on any number of correlated assets, stepped exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qrl.config.price_models import Assets, GbmConfig
from qrl.config.simulators import Market
from qrl.simulators.curves import Curve
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.regime import Regime
from qrl.simulators.state import State


@dataclass(frozen=True)
class TermVols:
    """Implied vols at some times, as a clock that runs at the forward variance over `unit`^2."""

    times: Tensor
    vols: Tensor
    unit: Tensor  # the largest of the vols
    clock: Curve

    @classmethod
    def of(cls, times: Tensor, vols: Tensor) -> "TermVols":
        unit = vols.max().clamp_min(1e-12)
        return cls(times, vols, unit, Curve.through(times, (vols / unit) ** 2))


def correlation_root(config: Assets, device: torch.device) -> Tensor:
    """(noises, assets), with the noise that moves the assets most first."""
    matrix = double(config.correlation, device).expand(config.assets, config.assets).clone()
    variances, directions = torch.linalg.eigh(matrix.fill_diagonal_(1))
    return (directions * variances.clamp_min(0).sqrt()).T.flip(0).float()


@dataclass(frozen=True)
class Gbm(Simulator):
    lognormal = True

    vol: Tensor  # (..., assets)
    term: TermVols | None = None  # if the vol varies with time; all the assets then share it
    common: float = 0.0  # a correlation that all pairs share, which costs one more normal
    mixing: Tensor | None = None  # or the root of any correlation matrix: (noises, assets)

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "Gbm":
        assert isinstance(config, GbmConfig)
        common, mixing = 0.0, None
        if isinstance(config.correlation, tuple) or config.correlation < 0:
            mixing = correlation_root(config, device)
        elif config.assets > 1:
            common = config.correlation
        term = TermVols.of(*double(config.term_vols, device).T) if config.term_vols else None
        return cls(
            **cls.basics(config, unit, device),
            vol=term.unit.expand(config.assets)
            if term
            else double(config.each(config.vol), device),
            term=term,
            noises=config.assets + (common > 0),
            common=common,
            mixing=mixing,
        )

    @classmethod
    def stack(cls, models: Sequence["Gbm"]) -> "Gbm":
        """Models of one asset, each with flat curves, along a leading axis of contracts."""

        def stacked(tensors: list[Tensor]) -> Tensor:
            return torch.stack(tensors).view(-1, 1, 1)

        return cls(
            initial=State(stacked([model.initial.packed for model in models])),
            rates=Curve(stacked([model.rates.level for model in models])[..., 0]),
            yields=Curve(stacked([model.yields.level for model in models])),
            drift=None,
            noises=1,
            vol=stacked([model.vol for model in models]),
        )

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

    @property
    def has_curves(self) -> bool:
        return self.term is not None or super().has_curves

    def variance_time(self, t: Tensor, dt: Tensor) -> Tensor:
        return self.term.clock.over(t, dt).relu() if self.term else dt

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return self.vol**2 * self.variance_time(t, dt)[..., None]

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        variance = self.variance(t, dt, state)
        mean = state.log_prices + torch.sub(self.growth(t, dt), variance, alpha=0.5).float()
        return state.replace(torch.addcmul(mean, self.correlate(noise), variance.sqrt().float()))

    def path(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        moves = self.step(t, dt, State(state.packed.new_zeros(1)), noise).packed
        return state.replace(torch.cat([state.log_prices[None], moves]).cumsum_(0))

    def more_volatile(self, by: Tensor) -> "Gbm":
        if not self.term:
            return replace(self, vol=(self.vol + by[..., None]).view_as(self.vol))
        term = TermVols.of(self.term.times, (self.term.vols + by).abs())
        return replace(self, vol=term.unit.expand_as(self.vol), term=term)
