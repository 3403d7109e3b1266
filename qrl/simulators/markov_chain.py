"""Duan and Simonato's (2001) Markov chain for geometric Brownian motion.

The drift-free log price X = log(S / S0) - (mu - vol^2 / 2) t lives on an even grid. The chance of
moving to a state is the normal chance of landing in its cell, and the end cells reach to infinity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.config.price_models import MarkovChainConfig
from qrl.config.simulators import Market
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State


@dataclass(frozen=True)
class MarkovChain(Simulator):
    """Beside the price, the state has the `index` of X, counted from the middle."""

    discrete = True

    vol: Tensor
    spacing: float
    reach: int  # the largest index
    jump: Tensor  # E exp(X' - X) - 1 from each state
    variance_rate: float  # the chain's own, which rounding to the grid changes a little

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "MarkovChain":
        assert isinstance(config, MarkovChainConfig)
        spacing, reach, dt = config.spacing(dates[-1]), config.states // 2, dates[1] or 1.0
        grid = spacing * double(range(-reach, reach + 1), device)
        moves = grid - grid[:, None]
        below = torch.special.ndtr((moves + spacing / 2) / (config.vol * math.sqrt(dt)))
        below[:, -1] = 1
        chances = below.diff(dim=1, prepend=torch.zeros_like(below[:, :1]))
        return cls(
            **cls.basics(config, unit, device, index=0.0),
            noises=1,
            vol=double(config.vol, device),
            spacing=spacing,
            reach=reach,
            jump=(chances * moves.expm1()).sum(1),
            variance_rate=float(chances[reach] @ grid**2) / dt,
        )

    def _drift(self, t: Tensor, dt: Tensor) -> Tensor:
        return self.growth(t, dt)[..., 0] - self.vol**2 / 2 * dt

    def _move(self, state: State, noise: Tensor, deviation: Tensor, drift: Tensor) -> State:
        index, width = state["index"], (deviation / self.spacing).float()
        moved = torch.addcmul(index, noise[..., 0], width).round_().clamp_(-self.reach, self.reach)
        level = torch.add(
            state.log_prices[..., 0] + drift.float(), moved - index, alpha=self.spacing
        )
        return state.replace(level[..., None], index=moved)

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        return self._move(state, noise, self.vol * dt.sqrt(), self._drift(t, dt))

    def mean_return(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        jump = self.jump[state["index"].long() + self.reach]
        return torch.expm1(jump.log1p_() + self._drift(t, dt))

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return self.variance_rate * dt[..., None]

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        noise = torch.randn((paths, 1), generator=rng, device=rng.device)
        return self._move(self.initial.float(), noise, spread, torch.zeros_like(spread))
