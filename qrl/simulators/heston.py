"""Heston's model, by Andersen's quadratic-exponential scheme with its martingale correction.

dS = (r - q) S dt + sqrt(v) S dW,  dv = kappa (theta - v) dt + xi sqrt(v) dZ,  dW dZ = rho dt.
The scheme matches the mean and variance of the next v whether or not the Feller condition holds.
It is written in terms of (v' - E v') / xi, which stays finite as xi goes to zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import torch
from torch import Generator, Tensor

from qrl.config.price_models import HestonConfig
from qrl.config.simulators import Market
from qrl.numerics.bridge import count_parts, spread_over_parts
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State

SWITCH = 1.5  # the squared coefficient of variation above which v' is drawn from an exponential


@dataclass(frozen=True)
class Heston(Simulator):
    """Beside the price, the state has its `variance` v."""

    kappa: Tensor
    theta: Tensor
    xi: Tensor
    rho: Tensor
    typical: Tensor  # a variance to measure others by

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "Heston":
        assert isinstance(config, HestonConfig)
        if config.assets > 1:
            return resolve_name("qrl.simulators.heston_basket:HestonBasket").of(
                config, unit, dates, device
            )
        tensor = partial(double, device=device)
        typical = max(config.typical_vol(dates[-1]) ** 2, 1e-4)
        return cls(
            **cls.basics(config, unit, device, variance=config.v0),
            kappa=tensor(max(config.kappa, 1e-6)),
            theta=tensor(config.theta),
            xi=tensor(max(config.xi, 1e-9)),
            rho=tensor(config.rho),
            typical=tensor(typical),
            noises=1 + count_parts(dates, config.parts(dates[-1]))[0],
        )

    def with_half_the_step(self) -> "Heston":
        return replace(self, noises=2 * self.noises - 1)

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        parts, carry = spread_over_parts(noise[..., 1:]), self.growth(t, dt)[..., 0].float()
        move, v = self.moved(dt / len(parts), state["variance"], parts, noise[..., 0])
        return state.replace((state.log_prices[..., 0] + carry + move)[..., None], variance=v)

    def moved(
        self, h: Tensor, v: Tensor, parts: Tensor, own_noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log price's move less its carry, and the last v, over parts of length h."""
        kappa, theta, xi, rho = self.kappa, self.theta, self.xi, self.rho
        decay, span = torch.exp(-kappa * h), -torch.expm1(-kappa * h) / kappa
        # The integral of v over a part is its mean, plus `bridge` times the surprise in v'.
        bridge = torch.tanh(kappa * h / 2) / kappa
        loading = rho * (1 + kappa * bridge)
        tilt = (loading - rho**2 * bridge * xi / 2).float()
        decay, span, floor, slope, rest = (
            value.float()
            for value in (decay, span, theta * kappa * span, decay * span, theta * (h - span))
        )
        xi, bridge, loading, rho = xi.float(), bridge.float(), loading.float(), rho.float()

        move, own = torch.zeros_like(v), torch.zeros_like(v)
        for z in parts:
            mean = torch.addcmul(floor, v, decay).clamp_min_(1e-12)
            variance = torch.addcmul(floor * span / 2, v, slope)  # of the surprise
            surprise, cumulant = _surprise(mean, variance, xi, tilt, z)
            expected = torch.addcmul(rest, v, span)
            # Whatever variance the surprise does not carry goes to the price's own noise.
            own = torch.addcmul(own + expected, surprise, bridge * xi * (1 - rho**2))
            own.addcmul_(variance, loading**2, value=-1)
            move = move + surprise * tilt - cumulant
            v = torch.addcmul(mean, surprise, xi).relu_()
        own.relu_()
        return move.sub_(own, alpha=0.5).addcmul_(own.sqrt(), own_noise), v

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        return self.integrated(dt, state["variance"])[..., None]

    def integrated(self, dt: Tensor, v: Tensor) -> Tensor:
        """The expected integral of the variance over dt, from v."""
        span = -torch.expm1(-self.kappa * dt.double()) / self.kappa
        return torch.addcmul((self.theta * (dt - span)).relu().to(v.dtype), v, span.to(v.dtype))

    def context(self, state: State) -> Tensor:
        return self.scaled(state["variance"])[..., None]

    def scaled(self, v: Tensor) -> Tensor:
        return (v / self.typical.to(v.dtype)).add_(0.25).log_().clamp_max_(4).div_(1.5)

    def at_vol(self, state: State, vol: Tensor) -> State:
        return state.replace(variance=vol**2)

    def more_volatile(self, by: Tensor) -> "Heston":
        variance = (self.initial["variance"].sqrt() + by) ** 2
        return replace(self, initial=self.initial.replace(variance=variance))

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        shifts = torch.randn((2, paths), generator=rng, device=rng.device)
        vol = self.initial["variance"].sqrt() + 0.25 * self.typical.sqrt() * shifts[1]
        return self.initial.shifted((spread * shifts[0])[:, None]).replace(variance=vol**2).float()


def _surprise(
    mean: Tensor, variance: Tensor, xi: Tensor, tilt: Tensor, z: Tensor
) -> tuple[Tensor, Tensor]:
    """y = (v' - mean) / xi for the normal z, and log E exp(tilt * y)."""
    ratio = (xi / mean).square_().mul_(variance)

    # v' = mean (1 + c z)^2 / (1 + c^2), so y = linear * z + square * (z^2 - 1).
    room = (2 - ratio).clamp_min_(2 - SWITCH)
    room += (2 * room).sqrt_()
    shrink = (room + ratio).reciprocal_()
    linear = (variance * room).sqrt_().mul_(shrink).mul_(2)
    square = (variance / mean).mul_(shrink).mul_(xi)
    quadratic = torch.addcmul(linear, square, z).mul_(z).sub_(square)
    bend = (square * (-2 * tilt)).clamp_min_(-0.9)
    quadratic_cumulant = linear.mul_(tilt).square_().div_(1 + bend).add_(bend).sub_(bend.log1p())

    # v' is zero, or else, with chance `alive`, exponential.
    alive = 2 / (1 + ratio.clamp_min(SWITCH))
    size = mean / xi
    tail = (z * math.sqrt(0.5)).erfc_().div_(2 * alive).log_().neg_().relu_()
    exponential = tail.div_(alive).sub_(1).mul_(size)
    size *= tilt
    exponential_cumulant = (size / (1 - size / alive).clamp_min_(0.1)).log1p_().sub_(size)

    low = ratio <= SWITCH
    return (
        torch.where(low, quadratic, exponential),
        torch.where(low, quadratic_cumulant.mul_(0.5), exponential_cumulant),
    )
