"""The SABR model with carry, absorbed at zero.

dS = (r - q) S dt + a S^beta dW,  da = nu a dZ,  dW dZ = rho dt.
The volatility is stepped exactly. The price is stepped in S^p, p = 1 - beta, whose noise is
additive, and is absorbed if that falls below zero:

    (S' / S)^p = 1 + p (stretch * d * increment - drift * d^2 * clock),    d = a sqrt(h) / S^p.

Euler's scheme has stretch 1 and drift beta / 2, and near zero it creates value from nothing. Here
both are solved for as functions of d, to give two moments their exact values: E[S' / S] = 1 and,
at a constant volatility, E[(S' / S)^(1 + 2p)] = 1 + p (1 + 2p) d^2.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from qrl.config.price_models import SabrConfig
from qrl.config.simulators import Market
from qrl.numerics.bridge import count_parts, lean_towards, spread_over_parts
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State

ABSORBED = -30.0  # the log price that stands for zero
LOWEST, SPACING, NODES = -6.0, 0.05, 280  # the grid of log d on which the two are tabulated


@dataclass(frozen=True)
class Sabr(Simulator):
    """Beside the price, the state has `log_vol`, the log of a."""

    power: float
    nu: float
    rho: float
    vol_width: float  # about how far log a strays
    part: Tensor  # the length of the longest step's parts
    table: Tensor  # (2, NODES): stretch and drift

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "Sabr":
        assert isinstance(config, SabrConfig)
        power = max(1 - config.beta, 1e-6)
        alpha = max(config.alpha * unit**-power, 1e-12)
        parts, h = count_parts(dates, config.parts(dates[-1]))
        model = cls(
            **cls.basics(config, unit, device, log_vol=math.log(alpha)),
            power=power,
            nu=max(config.nu, 1e-6),
            rho=config.rho,
            vol_width=1.5 * (config.nu * math.sqrt(dates[-1]) + 0.25),
            noises=2 * parts,
            part=double(h, device),
            table=double([], device),
        )
        return replace(model, table=model._match_moments(model.part).float())

    def with_half_the_step(self) -> "Sabr":
        part = self.part / 2
        table = self._match_moments(part).float()
        return replace(self, noises=2 * self.noises, part=part, table=table)

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        parts = self.noises // 2
        h = (dt / parts).float()
        half_carry = (self.growth(t, dt)[..., 0] / parts / 2).float()
        log_root = h.clamp_min(1e-30).log() / 2 - self.power * half_carry
        level, log_vol = state.log_prices[..., 0], state["log_vol"]
        owns, shocks = spread_over_parts(noise.unflatten(-1, (parts, 2)).movedim(-1, 0)).unbind(1)
        if parts > 1:
            # The first noise then sets the integral of a dW, whatever path the vol takes.
            log_vols = shocks.cumsum(0).sub_(shocks, alpha=0.5).mul_(self.nu * h.sqrt())
            owns = lean_towards(owns, log_vols.softmax(0))
        for own, shock in zip(owns, shocks, strict=True):
            local = torch.sub(log_vol + log_root, level, alpha=self.power)
            local.clamp_max_(LOWEST + SPACING * (NODES - 1.001))
            position = (local - LOWEST).div_(SPACING).relu_().flatten()
            index, offset = position.long(), position.frac()
            stretch, drift = (
                row.index_select(0, index)
                .lerp_(row[1:].index_select(0, index), offset)
                .view_as(local)
                for row in self.table
            )
            jump, increment, clock = self._integrals(own, shock, h)
            moved = self._log_return(local.exp_(), stretch * increment, drift * clock)
            # Once absorbed, the price is pushed so far down that no move brings it back.
            moved += (level - (ABSORBED + 1)).clamp_max_(0).mul_(1e3)
            level = moved.add_(level).add_(2 * half_carry).clamp_min_(ABSORBED)
            log_vol = log_vol + jump
        return state.replace(level[..., None], log_vol=log_vol)

    def _integrals(self, own: Tensor, shock: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """log(a' / a), then the integrals of a dW and a^2 dt, over a sqrt(h) and a^2 h."""
        width = (self.nu * h.sqrt()).clamp_min(1e-12)
        jump = torch.addcmul(-(width**2) / 2, shock, width)
        growth = jump.expm1()
        clock = torch.addcmul(1 + width**2 / 3, jump, jump, value=1 / 6).mul_(growth + 1)
        increment = (clock * (1 - self.rho**2)).sqrt_().mul_(own)
        return jump, increment.addcmul_(growth, self.rho / width), clock

    def _log_return(self, deviation: Tensor, noise: Tensor, drift: Tensor) -> Tensor:
        """log(S' / S), which is minus infinity on absorption."""
        move = torch.addcmul(noise, drift, deviation, value=-1).mul_(deviation)
        return move.mul_(self.power).clamp_min_(-1).log1p_().div_(self.power)

    def _match_moments(self, h: Tensor) -> Tensor:
        """The stretch and the drift, from a quadrature over one part's noise."""
        power, one = self.power, torch.ones_like(h)
        deviation = (LOWEST + SPACING * torch.arange(NODES, device=h.device) * one).exp()[:, None]
        along = torch.arange(-75, 96, device=h.device) * one / 10
        stretch, drift = torch.ones_like(deviation), torch.zeros_like(deviation)

        def newton(increment: Tensor, clock: Tensor, square: Tensor) -> Tensor:
            """Improve the drift, and return E[(S' / S)^(1 + 2p)] / E[S' / S] - 1."""
            moved = self._log_return(deviation, stretch * increment, drift * clock)
            terms = moved + (-square / 2).log_softmax(0)
            tilted = terms.softmax(1)
            slope = (tilted * clock / (power * moved).exp()).nansum(1, keepdim=True) * deviation**2
            drift.add_((terms.logsumexp(1, keepdim=True) / slope).nan_to_num(0, 0, 0))
            return (tilted * (2 * power * moved).expm1()).nansum(1, keepdim=True)

        for _ in range(20):
            excess = [newton(along, one, along**2) for _ in range(4)][-1]
            wanted = power * (1 + 2 * power) * deviation**2
            stretch = (stretch * (wanted / excess).sqrt()).nan_to_num(1).clamp(1, 3)

        across = torch.arange(-4, 5, device=h.device) * one * 1.25
        along, across = (axis.flatten() for axis in torch.meshgrid(along, across, indexing="ij"))
        apart = math.sqrt(1 - self.rho**2)
        own, shock = apart * along - self.rho * across, self.rho * along + apart * across
        _, increment, clock = self._integrals(own, shock, h)
        for _ in range(6):
            newton(increment, clock, along**2 + across**2)
        return torch.stack([stretch[:, 0], drift[:, 0]])

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        # The local vol halfway to the unit price, which stays finite near zero.
        level, log_vol = state.log_prices[..., 0], state["log_vol"]
        middle = level.exp().add_(1).div_(2).log_()
        return (middle.mul_(-self.power).add_(log_vol).mul_(2).exp_() * dt.to(level.dtype))[
            ..., None
        ]

    def context(self, state: State) -> Tensor:
        today = self.initial["log_vol"].to(state.packed.dtype)
        return (state["log_vol"] - today).div_(self.vol_width).clamp_(-2.5, 2.5)[..., None]

    def at_vol(self, state: State, vol: Tensor) -> State:
        return state.replace(log_vol=vol.log() + self.power * state.log_prices[..., 0])

    def more_volatile(self, by: Tensor) -> "Sabr":
        today = self.initial
        alpha = today["log_vol"].exp() + by * (self.power * today.log_prices[..., 0]).exp()
        return replace(self, initial=today.replace(log_vol=alpha.clamp_min(1e-12).log()))

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        shifts = torch.randn((2, paths), generator=rng, device=rng.device)
        moved = self.initial.shifted((spread * shifts[0])[:, None])
        return moved.replace(log_vol=moved["log_vol"] + 0.2 * shifts[1]).float()
