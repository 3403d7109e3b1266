"""Local volatility, dS = (r - q) S dt + sigma(t, S) S dW, by Platen's scheme in the log price."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qrl.calibration.surface import surface_of
from qrl.config.price_models import LocalVolConfig
from qrl.config.simulators import Market
from qrl.numerics.bridge import count_parts, spread_over_parts
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State


@dataclass(frozen=True)
class LocalVol(Simulator):
    """The surface is in x = log(S / today's forward), on nodes that are even in asinh(x / bend)."""

    one_factor = True
    step_error_ratio = 3.0  # the surface has corners, which lower the order

    starts: Tensor  # of the surface's slices of time
    variances: Tensor  # (slices, nodes)
    totals: Tensor  # their integrals up to each start
    bend: float
    density: float  # nodes for each unit of that asinh; the middle one is at x = 0
    log_spot: float

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> "LocalVol":
        assert isinstance(config, LocalVolConfig) and config.chain
        surface = surface_of(config.chain.points)
        starts, variances = double(surface.starts, device), double(surface.vols, device) ** 2
        totals = (variances[:-1] * starts.diff()[:, None]).cumsum(0)
        return cls(
            **cls.basics(config, unit, device),
            noises=count_parts(dates, config.parts(dates[-1]))[0],
            starts=starts,
            variances=variances,
            totals=torch.nn.functional.pad(totals, (0, 0, 1, 0)),
            bend=surface.bend,
            density=surface.density,
            log_spot=math.log(config.spot / unit),
        )

    def with_half_the_step(self) -> "LocalVol":
        return replace(self, noises=2 * self.noises)

    def _until(self, t: Tensor) -> Tensor:
        """Each node's variance from today to t: (..., nodes)."""
        at = (torch.searchsorted(self.starts, t.contiguous(), right=True) - 1).clamp_min(0)
        return self.totals[at] + self.variances[at] * (t - self.starts[at])[..., None]

    def _at(self, table: Tensor, x: Tensor) -> Tensor:
        """Between the nodes of a table (..., 1, nodes), which has a row for each date."""
        nodes = table.shape[-1]
        place = (
            (x / self.bend).asinh_().mul_(self.density).add_(nodes // 2).clamp_(0, nodes - 1.001)
        )
        first = nodes * torch.arange(table[..., 0].numel(), device=x.device).view(table.shape[:-1])
        index, flat = (place.long() + first), table.flatten().to(x.dtype)
        low, high = (
            each.index_select(0, index.flatten()).view(index.shape) for each in (flat, flat[1:])
        )
        return low.lerp_(high, place.frac_())

    def _moneyness(self, t: Tensor, state: State) -> Tensor:
        forward = self.log_spot + self.growth(torch.zeros_like(t), t)[..., 0]
        return state.log_prices[..., 0] - forward.to(state.packed.dtype)

    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        # An implied vol is about the local one half way to the unit price.
        x = self._moneyness(t, state) - state.log_prices[..., 0] / 2
        return self._at(self._until(t + dt) - self._until(t), x)[..., None]

    def _terms(self, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """What multiplies a part's noise and its square, from the vols a deviation away."""
        count = deviations.shape[-1]
        places = torch.arange(count, device=deviations.device) - count // 2
        centres = self.bend * (places / self.density).sinh() - deviations**2 / 2
        up, down = (
            self._at(deviations[..., None, :], centres + side * deviations) for side in (1, -1)
        )
        return (up + down + 2 * deviations) / 4, ((up - down) / 4).clamp_max(0.1)

    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        parts = noise.shape[-1]
        shares = torch.linspace(0, 1, parts + 1, dtype=dt.dtype, device=dt.device)
        tables = self._until(t + dt * shares.view(-1, *[1] * dt.ndim)).diff(dim=0).relu_().sqrt_()
        x = start = self._moneyness(t, state)
        for slope, bend, z in zip(
            *self._terms(tables.float()), spread_over_parts(noise), strict=True
        ):
            a, b = self._at(slope, x), self._at(bend, x)
            # The last two terms are log E exp(a z + b z^2), so the price is exactly a martingale.
            room = 1 - 2 * b
            x = x + z * torch.addcmul(a, b, z) - a * a / (2 * room) + torch.log1p(-2 * b) / 2
        return state.shifted((x - start + self.growth(t, dt)[..., 0].float())[..., None])
