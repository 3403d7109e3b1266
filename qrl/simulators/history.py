"""Filtered historical simulation (Barone-Adesi, Giannopoulos and Vosper, 1999).

A day's return is today's GARCH(1,1) vol times one of the history's own standardised returns. Each
is recentred, so that the price grows at the configured rate whatever the history's trend was.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Generator, Tensor

from qrl.config.price_models import HistoryConfig
from qrl.config.simulators import Market
from qrl.errors import BadInput
from qrl.numerics.bridge import spread_over_parts
from qrl.simulators.changes import LAGS, PriceTape
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State

LARGEST_DAILY_VOL, NODES = 0.25, 256


@dataclass(frozen=True)
class History(Simulator):
    """Beside the price, the state has the `variance` of the next day's return."""

    omega: float
    alpha: float
    beta: float
    shocks: Tensor  # the standardised returns, in order of size
    cumulants: Tensor  # log E exp(vol * shock) / vol^2, on a grid of vols
    days_a_year: int
    typical: float  # a daily variance to measure others by
    wander: float  # about how far the log variance strays in the history

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "History":
        assert isinstance(config, HistoryConfig)
        garch, year = config.history.garch, config.days_a_year
        shocks = double(garch.shocks, device).sort().values
        vols = (LARGEST_DAILY_VOL / NODES * double(range(NODES + 2), device)).clamp_min(1e-5)
        cumulants = (vols[:, None] * shocks).expm1().mean(1).log1p() / vols**2
        today = config.vol**2 / year
        variances = double(garch.variances, device)
        return cls(
            **cls.basics(config, unit, device, variance=today),
            noises=max(1, *(round((later - earlier) * year) for earlier, later in pairwise(dates))),
            omega=garch.omega,
            alpha=garch.alpha,
            beta=garch.beta,
            shocks=shocks.float(),
            cumulants=cumulants.float(),
            days_a_year=year,
            typical=math.sqrt(today * float(variances.median())),
            wander=float(variances.log().std()),
        )

    @staticmethod
    def moves(config: HistoryConfig, signalled: bool, device: torch.device) -> "Replay":
        changes = double(config.history.returns, device).expm1().float() * config.spot
        return Replay(changes[: config.history.split], changes[config.history.split :])

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        days, count = (dt * self.days_a_year).round().float(), len(self.shocks)
        level, v = state.log_prices[..., 0], state["variance"]
        ranks = (
            torch.special.ndtr(spread_over_parts(noise)).mul_(count).long().clamp_max_(count - 1)
        )
        for day, shock in enumerate(self.shocks[ranks]):
            vol, trading = v.sqrt(), (days > day).float()
            place = (vol * (NODES / LARGEST_DAILY_VOL)).clamp_max_(NODES)
            node = place.long()
            cumulant = self.cumulants[node].lerp_(self.cumulants[node + 1], place.frac_())
            level = torch.addcmul(level, (vol * shock).sub_(cumulant * v), trading)
            following = (shock.square().mul_(self.alpha).add_(self.beta) * v).add_(self.omega)
            v = torch.lerp(v, following.clamp_max_(LARGEST_DAILY_VOL**2), trading)
        return state.replace(level[..., None] + self.growth(t, dt).float(), variance=v)

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        reversion, days = max(1 - self.alpha - self.beta, 1e-6), dt.double() * self.days_a_year
        span = -torch.expm1(math.log(max(1 - reversion, 1e-9)) * days) / reversion
        rest = (self.omega * (days - span) / reversion).relu()
        return torch.addcmul(
            rest.to(state.packed.dtype), state["variance"], span.to(state.packed.dtype)
        )[..., None]

    def context(self, state: State) -> Tensor:
        return (state["variance"] / self.typical).log_().div_(2).clamp_(-2.5, 2.5)[..., None]

    def at_vol(self, state: State, vol: Tensor) -> State:
        return state.replace(variance=vol**2 / self.days_a_year)

    def more_volatile(self, by: Tensor) -> "History":
        v = (self.initial["variance"].sqrt() + by / math.sqrt(self.days_a_year)) ** 2
        return replace(self, initial=self.initial.replace(variance=v))

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        shifts = torch.randn((2, paths), generator=rng, device=rng.device)
        v = self.initial["variance"] * (self.wander * shifts[1]).exp()
        moved = self.initial.shifted((spread * shifts[0])[:, None])
        return moved.replace(variance=v.clamp_max(LARGEST_DAILY_VOL**2)).float()


@dataclass(frozen=True)
class Replay:
    """The history's actual days, as changes in a holding worth the spot."""

    earlier: Tensor  # all that a learner is shown
    later: Tensor

    regimes = 1

    @property
    def sizes(self) -> tuple[float, float]:
        size = float(self.earlier.square().mean().sqrt())
        return size, size / 4

    def tape(self, steps: int, paths: int, rng: Generator, training: bool) -> PriceTape:
        windows = self.earlier.unfold(0, LAGS + steps, 1)
        starts = torch.randint(len(windows), (paths,), generator=rng, device=rng.device)
        return _tape(windows[starts])

    def windows(self, steps: int) -> list[PriceTape]:
        if (days := len(self.later)) < 1.5 * steps:
            raise BadInput(
                f"env.steps must be at most {2 * days // 3}, not {steps}: the history's held-out "
                f"part has {days} days, and an error takes episodes that differ."
            )
        parts = self.earlier, torch.cat([self.earlier[-LAGS:], self.later])
        return [_tape(part.unfold(0, LAGS + steps, 1)) for part in parts]


def _tape(windows: Tensor) -> PriceTape:
    change = torch.nn.functional.pad(windows[:, LAGS:], (0, 1)).T
    nothing = torch.zeros_like(change)
    return PriceTape(windows[:, :LAGS].flip(1), change, change, nothing, nothing)
