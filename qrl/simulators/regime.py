"""Price changes whose mean and deviation follow a Markov chain of regimes."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.config.simulators import RegimeConfig
from qrl.simulators.protocol import LAGS, Tape, double


@dataclass(frozen=True)
class Regime:
    """The regime moves first, and the price then changes by the new regime's mean, plus noise.

    The order book's imbalance is tanh(signal / 2). The signal is the next regime's mean,
    standardised over the regimes, plus noise.
    """

    transition: Tensor
    means: Tensor
    vols: Tensor
    signals: Tensor
    signal_noise: float | None  # None where nobody looks at the imbalance
    sizes: tuple[float, float]

    @classmethod
    def moves(cls, config: RegimeConfig, signalled: bool, device: torch.device) -> "Regime":
        transition, means, vols, signals = (
            double(values, device).float()
            for values in (config.transition, config.means, config.vols, config.signals)
        )
        foreseen = float((means if signalled else transition @ means).square().mean().sqrt())
        size = math.sqrt(float((means**2 + vols**2).mean()))
        noise = config.signal_noise if signalled else None
        return cls(transition, means, vols.expand_as(means), signals, noise, (size, foreseen))

    @property
    def regimes(self) -> int:
        return len(self.means)

    def windows(self, steps: int) -> list[Tape]:
        return []

    def tape(self, steps: int, paths: int, rng: Generator, training: bool) -> Tape:
        draws = torch.rand((steps + 2, paths, 1), generator=rng, device=rng.device)
        chain = [(draws[0, :, 0] * (self.regimes * training)).long()]
        thresholds = self.transition.cumsum(1)[:, :-1]
        for draw in draws[1:]:
            chain.append((thresholds.index_select(0, chain[-1]) <= draw).sum(-1))
        regimes = torch.stack(chain)
        now, following = regimes[:-1], regimes[1:]
        noise = torch.randn(now.shape, generator=rng, device=rng.device)
        change = torch.addcmul(self.means[following], self.vols[following], noise)
        recent = change.new_zeros(paths, LAGS)
        if self.signal_noise is None:
            expected = (self.transition @ self.means)[now]
            return Tape(recent, change, expected, now.float(), torch.zeros_like(change))
        noise = torch.randn(now.shape, generator=rng, device=rng.device)
        signal = self.signals[following] + self.signal_noise * noise
        misfit = ((signal[..., None] - self.signals) / self.signal_noise).square_()
        expected = (self.transition.log()[now] - misfit / 2).softmax(-1) @ self.means
        return Tape(recent, change, expected, now.float(), (signal / 2).tanh_())
