"""The rough Bergomi model (Bayer, Friz and Gatheral, 2016), as a Markov lift.

v = variance exp(eta Y - eta^2 t^(2H) / 2), where Y is the integral of K(t - s) dW and
K(u) = sqrt(2H) u^(H - 1/2). The kernel is a sum of exponentials, so the past is in a few
mean-reverting factors, and only the latest part of a step is integrated exactly.

Holding v still over a part leaves out some of the skew, and that error falls slower than the part's
length. So the price also leans on the noise that only the next v sees, by just what puts it back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from qrl.config.price_models import RoughBergomiConfig
from qrl.config.simulators import Market
from qrl.numerics.bridge import count_parts, spread_over_parts
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State

FACTORS = 12  # they fit the kernel to about 0.0001 of itself
BLOCK = 64  # parts in one product of matrices, whose cost is the square of that
LAGS, NODES = 64, 16  # that the missing skew is summed over, and in each of them
SAMPLED = (0.113, 0.5, 0.887)  # shares of a horizon: Gauss's rule for the variance over it
SEEN = (1 / 50, 1 / 10, 1 / 2)  # shares of the maturity, at which a policy sees the expected Y


@dataclass(frozen=True)
class RoughBergomi(Simulator):
    """Beside the price, the state has Y and the factors, integrals of exp(-speed (t - s)) dW."""

    many_noises = True
    step_error_ratio = 3.0  # its order lies between a half and one

    hurst: float
    eta: float
    rho: float
    level: float  # the expected variance
    speeds: Tensor
    weights: Tensor
    outlook: Tensor  # (factors, horizons)

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "RoughBergomi":
        assert isinstance(config, RoughBergomiConfig)
        years, hurst = max(dates[-1], 1e-6), config.hurst
        parts, _ = count_parts(dates, config.parts(years))
        shortest = max(min(np.diff(dates)), years / 5000) / (2 * parts)
        speeds = np.geomspace(0.1 / years, 3 / shortest, FACTORS) * (np.arange(FACTORS) > 0) + 1e-9
        lags = np.geomspace(shortest, years, 400)[:, None]
        kernel = math.sqrt(2 * hurst) * lags ** (hurst - 0.5)
        from scipy.optimize import nnls

        weights = nnls(np.exp(-lags * speeds) / kernel, np.ones(len(lags)), maxiter=10_000)[0]
        outlook = weights[:, None] * np.exp(-speeds[:, None] * years * np.array(SEEN))
        return cls(
            **cls.basics(
                config, unit, device, y=0.0, **{f"factor {i}": 0.0 for i in range(FACTORS)}
            ),
            noises=1 + 2 * parts,
            hurst=hurst,
            eta=config.eta,
            rho=config.rho,
            level=config.variance,
            speeds=double(speeds, device),
            weights=double(weights, device),
            outlook=double(outlook * min(max(config.eta, 0.5), 2), device),
        )

    @property
    def work(self) -> int:
        return self.noises // 4

    def with_half_the_step(self) -> "RoughBergomi":
        return replace(self, noises=2 * self.noises - 1)

    def context(self, state: State) -> Tensor:
        factors = state.packed[..., 2 : 2 + FACTORS]
        return (factors @ self.outlook.to(factors.dtype)).clamp_(-4, 4)

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        factors, power = state.packed[..., 2 : 2 + FACTORS], 2 * self.hurst
        t, dt = torch.broadcast_tensors(t, dt)
        ahead = dt * dt.new_tensor(SAMPLED)
        loadings = (
            self.eta
            * self.weights[:, None]
            * torch.exp(-self.speeds[:, None] * ahead[..., None, :])
        )
        convexity = self.eta**2 / 2 * ((t + ahead) ** power - ahead**power)
        logs = (factors @ loadings.to(factors.dtype)) - convexity[..., None, :].to(factors.dtype)
        shares = self.level * dt * dt.new_tensor([5 / 18, 8 / 18, 5 / 18])
        return logs.exp_() @ shares[..., None].to(factors.dtype)

    def _leaning(self, h: Tensor) -> Tensor:
        """The covariance of the price's noise with the next Y's own that makes the skew exact.

        The skew is the sum over lags u of K(u) exp(-eta^2 Var(Y(t + u) - Y(t)) / 4).
        """
        hurst, power = self.hurst, self.hurst + 0.5
        roughness = 2 * hurst * math.gamma(power) ** 2 / math.gamma(2 * hurst + 1)
        rate = self.eta**2 / 4 * roughness / math.sin(math.pi * hurst) * h[..., None] ** (2 * hurst)
        edges = torch.arange(LAGS + 1, device=h.device, dtype=h.dtype) ** power
        inside = (torch.arange(NODES, device=h.device, dtype=h.dtype) + 0.5) / NODES
        lags = (edges[:-1, None] + edges.diff()[:, None] * inside) ** (1 / power)
        exact = torch.exp(-rate * lags ** (2 * hurst)).mean(-1)
        stepped = torch.exp(-rate * edges[1:, None] ** (2 * hurst / power))[..., 0]
        return ((exact - stepped) @ edges.diff() / stepped[..., 0])[..., None]

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        parts, hurst, rho = noise.shape[-1] // 2, self.hurst, self.rho
        h = (dt / parts).clamp_min(1e-12)
        # The latest part's integral is `near` times its own increment, and `own` times a normal.
        shared = math.sqrt(2 * hurst) / (hurst + 0.5)
        near, own = shared * h**hurst, math.sqrt(max(1 - shared**2, 1e-12)) * h**hurst
        room = math.sqrt(max(1 - rho**2, 0))
        lean = (rho * self._leaning(h) * near / own).clamp(-room, room)
        decay = torch.exp(-self.speeds * h)
        intake = -torch.expm1(-self.speeds * h) / (self.speeds * h.sqrt())
        drives, owns = (spread_over_parts(noise[..., first::2]).movedim(0, -1) for first in (1, 2))

        y, factors = state.packed[..., 1:2], state.packed[..., 2 : 2 + FACTORS]
        move = total = torch.zeros_like(noise[..., 0])
        for first in range(0, parts, BLOCK):
            drive, other = drives[..., first : first + BLOCK], owns[..., first : first + BLOCK]
            lag = torch.arange(drive.shape[-1], device=dt.device)
            fading = decay[..., None] ** lag  # (..., factors, lags)
            echo = ((self.weights * intake)[..., None] * fading).sum(-2)
            echo[..., 0] = near[..., 0]
            spread = echo[..., (lag - lag[:, None]).clamp_min(0)].triu()
            carried = (self.weights * decay)[..., None] * fading
            later = (drive @ spread.float()).add_(factors @ carried.float())
            later.addcmul_(other, own[..., None].float())
            ys = torch.cat([y.expand(*later.shape[:-1], 1), later[..., :-1]], -1)
            times = (t + h * (first + lag))[..., None, :]
            logs = (
                torch.log(self.level * h)[..., None] - self.eta**2 / 2 * times ** (2 * hurst)
            ) / 2
            deviations = ys.mul_(self.eta / 2).add_(logs.float()).clamp_max_(1).exp_()
            move = move + (
                torch.addcmul(rho * drive, other, lean[..., None].float()) * deviations
            ).sum(-1)
            total = total + deviations.square_().sum(-1)
            kept = (decay ** len(lag))[..., None, :].float()
            factors = (drive @ (intake[..., None] * fading.flip(-1)).mT.float()).addcmul_(
                factors, kept
            )
            y = later[..., -1:]
        rest = (room**2 - lean**2).relu().float()
        level = state.log_prices[..., 0] + self.growth(t, dt)[..., 0].float() + move - total / 2
        level = level.addcmul_((total * rest).sqrt_(), noise[..., 0])
        memory = state.packed[..., 2 + FACTORS :].expand(*level.shape, -1)
        return state.like(torch.cat([level[..., None], y, factors, memory], -1))
