"""The LIBOR market model (Brace, Gatarek and Musiela, 1997), with a shift, under the spot measure.

Each forward plus the shift is lognormal, with a vol that depends on its time to reset. Two forwards
have the correlation exp(-decorrelation |T1 - T2|), cut down to its leading factors. A step is one
tenor, with the predictor-corrector drift of Hunter, Jackel and Joshi (2001).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from qrl.config.rate_models import LmmConfig
from qrl.config.simulators import Market
from qrl.simulators.protocol import RateSimulator, double
from qrl.simulators.state import State

BUCKETS = (0, 1, 3, 7, 15, 31)  # where the groups of forwards start whose means a policy sees
HIGHEST = 12.0  # log of a forward plus its shift: by then every discount factor is nothing


@dataclass(frozen=True)
class Lmm(RateSimulator):
    """The state holds the logs of the shifted forwards by their time to reset, less a common level.

    That level, which follows the first factor, is the state's first number. Forwards beyond the
    contract's last fill the places that the others leave, and have no effect on them.
    """

    tenor: float
    shift: float
    loadings: Tensor  # (factors, forwards): over the step after which each has that place
    covariance: Tensor  # (forwards, forwards), above the diagonal: how each drifts the later ones
    means: Tensor  # (forwards, buckets)

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "Lmm":
        assert isinstance(config, LmmConfig)
        count, tenor = config.forwards, config.tenor
        resets = tenor * (np.arange(count) + 0.5)
        table = config.vol if isinstance(config.vol, tuple) else ((0.0, config.vol),)
        correlation = np.exp(-config.decorrelation * abs(resets[:, None] - resets))
        variances, directions = np.linalg.eigh(correlation)
        factors = (directions * np.sqrt(variances.clip(min=0)))[:, ::-1][:, : config.factors]
        factors = factors * np.where(factors[0] < 0, -1, 1)
        factors /= np.linalg.norm(factors, axis=1, keepdims=True).clip(min=1e-300)
        loadings = double(factors.T * np.interp(resets, *np.array(table).T), device)
        logs = {f"forward {j}": math.log(config.forward(j) + config.shift) for j in range(count)}
        bucket = torch.tensor(
            np.searchsorted(BUCKETS, np.arange(count), "right") - 1, device=device
        )
        means = torch.nn.functional.one_hot(bucket).float()
        return cls(
            **cls.basics(config, 1.0, device, interest=0.0, **logs),
            noises=len(loadings),
            tenor=tenor,
            shift=config.shift,
            loadings=loadings.float(),
            covariance=(loadings.T @ loadings).triu().float(),
            means=means / means.sum(0),
        )

    @property
    def work(self) -> int:
        return 2 * self.loadings.shape[1]

    def with_half_the_step(self) -> "Lmm":
        return replace(self, noises=2 * self.noises)

    def _logs(self, state: State) -> Tensor:
        return state.packed[..., 2 : 2 + self.loadings.shape[1]] + state.log_prices

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return (self.loadings[0].mean() ** 2 * dt)[..., None]

    def context(self, state: State) -> Tensor:
        logs = self._logs(state)
        return (logs - self._logs(self.initial).to(logs.dtype)) @ self.means.to(logs.dtype)

    def _growths(self, logs: Tensor) -> Tensor:
        """The log of what 1 grows to over each period."""
        return logs.exp().sub_(self.shift).mul_(self.tenor).log1p_()

    def bonds(self, t: Tensor, maturities: Tensor, state: State) -> Tensor:
        periods = ((maturities - t[..., None]) / self.tenor).round().long()
        count = self.loadings.shape[1]
        growths = self._growths(self._logs(state))
        within = (torch.arange(count, device=t.device)[:, None] < periods[..., None, :]).to(
            growths.dtype
        )
        return (growths @ (within.squeeze(-3) if within.ndim > 2 else within)).neg_().exp_()

    def _drift(self, logs: Tensor) -> Tensor:
        shifted = logs.exp().mul_(self.tenor)
        return shifted.div_(shifted + (1 - self.tenor * self.shift)) @ self.covariance

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        logs, factors = self._logs(state), len(self.loadings)
        interest = state["interest"] + self._growths(logs[..., 0])
        logs, parts = torch.cat([logs[..., 1:], logs[..., -1:]], -1), [noise]
        if self.noises > factors:
            whole, bridge = noise.split(factors, -1)
            parts = [(whole + bridge) * 0.5**0.5, (whole - bridge) * 0.5**0.5]
        h = self.tenor / len(parts)
        for part in parts:
            drift = self._drift(logs)
            moved = (part @ (self.loadings * h**0.5)).add_(
                logs - h / 2 * self.covariance.diagonal()
            )
            moved = moved.add_(drift, alpha=h).clamp_max_(HIGHEST)
            logs = moved.add_(self._drift(moved).sub_(drift), alpha=h / 2).clamp_max_(HIGHEST)
        level = state.log_prices + noise[..., :1] * (self.loadings[0].mean() * self.tenor**0.5)
        return state.like(
            torch.cat([level, interest.expand(level.shape[:-1])[..., None], logs.sub_(level)], -1)
        )
