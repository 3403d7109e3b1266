"""Price changes whose mean and deviation follow a Markov chain of regimes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.config.simulators import RegimeConfig
from qrl.simulators.changes import LAGS, PriceTape
from qrl.simulators.protocol import double

# A regime is rare if it takes less than this share of the steps. Above it, plain sampling meets the
# regime often enough, and weights would only add noise.
RARE = 0.01
# The share of a learner's steps that then lead to any regime alike. More would spend them on rare
# regimes, and cut its traces short.
EXPLORED = 0.2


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
    drifts: Tensor  # the mean of the next change, in each regime
    # Chances that regimes are drawn with in place of the true ones: (steps + 1, from, to).
    proposal: Tensor | None = None

    @classmethod
    def moves(cls, config: RegimeConfig, signalled: bool, device: torch.device) -> "Regime":
        transition, means, vols, signals = (
            double(values, device).float()
            for values in (config.transition, config.means, config.vols, config.signals)
        )
        foreseen = float((means if signalled else transition @ means).square().mean().sqrt())
        size = math.sqrt(float((means**2 + vols**2).mean()))
        noise = config.signal_noise if signalled else None
        drifts = (double(config.transition, device) @ double(config.means, device)).float()
        vols = vols.expand_as(means)
        return cls(transition, means, vols, signals, noise, (size, foreseen), drifts)

    @property
    def regimes(self) -> int:
        return len(self.means)

    def visits(self, steps: int, discount: float) -> np.ndarray:
        """The discounted count of the steps in each regime, from a start in each: (from, in)."""
        transition = self.transition.double().cpu().numpy()
        visits = np.zeros_like(transition)
        for _ in range(steps):
            visits = np.eye(self.regimes) + discount * transition @ visits
        return visits

    def has_rare(self, steps: int, discount: float) -> bool:
        """Whether an episode can reach a regime that it seldom does."""
        shares = self.transition[0].double().cpu().numpy() @ self.visits(steps, discount)
        return bool(((shares > 0) & (shares < RARE * shares.sum())).any())

    def exploring(self, steps: int) -> "Regime":
        """The same market, drawn so that every regime is common at every date."""
        proposal = (1 - EXPLORED) * self.transition + EXPLORED / self.regimes
        return replace(self, proposal=proposal.expand(steps + 1, -1, -1))

    def boosted(self, steps: int, discount: float) -> "Regime":
        """The same market, drawn for importance sampling.

        An episode takes about one unlikely way out of each regime that it meets, so weights stay
        small. Half of those come early, where the discount leaves the value.
        """
        dates = np.arange(steps + 1)[:, None]
        early = discount**dates / self.visits(steps, discount).diagonal()
        least = (early + 1 / self.visits(steps, 1).diagonal()) / (2 * self.regimes)
        floor = torch.from_numpy(least).to(self.transition)[..., None]
        chances = torch.where(self.transition > 0, self.transition.maximum(floor), 0)
        return replace(self, proposal=chances / chances.sum(-1, keepdim=True))

    def likelihood(self, regimes: Tensor) -> Tensor:
        """Each move's true chance over the proposal's, given the regimes (steps + 1, paths)."""
        assert self.proposal is not None
        now, following = regimes[:-1].long(), regimes[1:].long()
        dates = torch.arange(len(now), device=now.device)[:, None]
        return self.transition[now, following] / self.proposal[dates, now, following].clamp_min(
            1e-30
        )

    def windows(self, steps: int) -> list[PriceTape]:
        return []

    def tape(self, steps: int, paths: int, rng: Generator, training: bool) -> PriceTape:
        draws = torch.rand((steps + 2, paths, 1), generator=rng, device=rng.device)
        chain = [(draws[0, :, 0] * (self.regimes * training)).long()]
        chances = self.transition if self.proposal is None else self.proposal
        thresholds = chances.cumsum(-1)[..., :-1].expand(steps + 1, -1, -1)
        for draw, rows in zip(draws[1:], thresholds, strict=True):
            chain.append((rows.index_select(0, chain[-1]) <= draw).sum(-1))
        regimes = torch.stack(chain)
        now, following = regimes[:-1], regimes[1:]
        noise = torch.randn(now.shape, generator=rng, device=rng.device)
        change = torch.addcmul(self.means[following], self.vols[following], noise)
        recent = change.new_zeros(paths, LAGS)
        if self.signal_noise is None:
            expected = self.drifts[now]
            return PriceTape(recent, change, expected, now.float(), torch.zeros_like(change))
        noise = torch.randn(now.shape, generator=rng, device=rng.device)
        signal = self.signals[following] + self.signal_noise * noise
        misfit = ((signal[..., None] - self.signals) / self.signal_noise).square_()
        expected = (self.transition.log()[now] - misfit / 2).softmax(-1) @ self.means
        return PriceTape(recent, change, expected, now.float(), (signal / 2).tanh_())
