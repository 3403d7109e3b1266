"""Duan and Simonato's (2001) Markov chain for geometric Brownian motion.

The drift-free log price X = log(S / S0) - (mu - vol^2 / 2) t lives on an even grid. The chance of
moving to a state is the normal chance of landing in its cell, and the end cells reach to infinity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from qrl.config.simulators import MarkovChainConfig
from qrl.simulators.protocol import Simulator, double


@dataclass(frozen=True)
class MarkovChain(Simulator):
    """The state is (log S, the index of X counted from the middle)."""

    discrete = True

    vol: Tensor
    spacing: float
    reach: int  # the largest index
    jump: Tensor  # E exp(X' - X) - 1 from each state
    variance_rate: float  # the chain's own, which rounding to the grid changes a little

    @classmethod
    def build(
        cls, config: MarkovChainConfig, unit: float, dates: Sequence[float], device: torch.device
    ) -> "MarkovChain":
        spacing, reach, dt = config.spacing(dates[-1]), config.states // 2, dates[1] or 1.0
        grid = spacing * double(range(-reach, reach + 1), device)
        moves = grid - grid[:, None]
        below = torch.special.ndtr((moves + spacing / 2) / (config.vol * math.sqrt(dt)))
        below[:, -1] = 1
        chances = below.diff(dim=1, prepend=torch.zeros_like(below[:, :1]))
        return cls(
            **cls.basics(config, unit, device, 0.0),
            noises=1,
            vol=double(config.vol, device),
            spacing=spacing,
            reach=reach,
            jump=(chances * moves.expm1()).sum(1),
            variance_rate=float(chances[reach] @ grid**2) / dt,
        )

    def _drift(self, dt: Tensor) -> Tensor:
        return (self.growth[..., 0] - self.vol**2 / 2) * dt

    def step(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        level, index = state.unbind(-1)
        width = (self.vol * dt.sqrt() / self.spacing).float()
        moved = torch.addcmul(index, noise[..., 0], width).round_().clamp_(-self.reach, self.reach)
        level = torch.add(level + self._drift(dt).float(), moved - index, alpha=self.spacing)
        return torch.stack([level, moved], -1)

    def mean_return(self, state: Tensor, dt: Tensor) -> Tensor:
        jump = self.jump[state[..., 1].long() + self.reach]
        return torch.expm1(jump.log1p_() + self._drift(dt))

    def variance(self, state: Tensor, horizon: Tensor) -> Tensor:
        return self.variance_rate * horizon[..., None]

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> Tensor:
        # A first move of the chain, of whatever length gives that spread, and without its drift.
        noise = torch.randn((paths, 1), generator=rng, device=rng.device)
        still = replace(self, growth=(self.vol**2 / 2)[None])
        return still.step(self.initial.float(), noise, (spread / self.vol) ** 2)
