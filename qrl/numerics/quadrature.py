"""Unbiased estimates of a mean over normal noise, from a few well-spread draws."""

import math
from functools import cache

import numpy as np
import torch
from torch import Generator, Tensor


class Quadrature:
    """A lattice rule, shifted at random and afresh for every path.

    The shift makes each estimate unbiased, which the dual bound depends on. The first `leading`
    dimensions are those that matter most. Where there are points enough, they are drawn from a
    wider normal and weighted back: the integrand then vanishes at the faces of the unit cube, and
    the error falls tenfold or more. That takes a smooth integrand. On a staircase it pays more to
    give half of the draws to the others' mirror images.
    """

    def __init__(
        self,
        draws: int,
        dimensions: int,
        leading: int,
        device: torch.device,
        mirrored: bool = False,
    ) -> None:
        self.mirrored, draws = mirrored, max(draws // (1 + mirrored), 2)
        steps = np.array(_lattice(draws, dimensions, leading))
        points = np.arange(draws)[:, None] * steps % draws / draws
        self.points = torch.tensor(points, dtype=torch.float32, device=device)
        self.leading = leading
        self.widening = min(max(0.76 * draws ** (0.5 / leading), 1.0), 2.1)
        self.draws = (draws + (self.widening > 1)) * (1 + mirrored)

    def draw(self, paths: torch.Size, rng: Generator) -> tuple[Tensor, Tensor]:
        """Noise (draws, *paths, dimensions), and weights (draws, *paths) that sum to one."""
        noise, weights = self._shifted(paths, rng)
        if self.mirrored:
            return torch.cat([noise, -noise]), torch.cat([weights, weights]).div_(2)
        return noise, weights

    def _shifted(self, paths: torch.Size, rng: Generator) -> tuple[Tensor, Tensor]:
        (count, dimensions), draws = self.points.shape, self.draws // (1 + self.mirrored)
        shift = torch.rand((*paths, dimensions), generator=rng, device=rng.device)
        noise = shift.new_empty((draws, *shift.shape))
        lattice = torch.add(
            self.points.view(count, *[1] * len(paths), -1), shift, out=noise[:count]
        )
        lattice.frac_().mul_(2).sub_(1 - 2**-24).erfinv_().mul_(math.sqrt(2))
        if self.widening == 1:
            return noise, shift.new_full((), 1 / count).expand(count, *paths)
        wide = lattice[..., : self.leading].mul_(self.widening).unbind(-1)
        weights = shift.new_zeros((draws, *paths))
        for axis in wide:
            weights[:count].addcmul_(axis, axis, value=(self.widening**-2 - 1) / 2)
        weights[:count].exp_().mul_(self.widening**self.leading / count)
        # A last draw at the centre takes up the slack in the weights, which has mean zero.
        noise[count] = 0
        weights[count] = 1 - weights.sum(0)
        return noise, weights


@cache
def _lattice(points: int, dimensions: int, leading: int) -> tuple[int, ...]:
    """A generating vector, chosen one component at a time for the least worst-case error."""
    candidates = np.array([k for k in range(1, points // 2 + 1) if math.gcd(k, points) == 1])
    nodes = candidates[:, None] * np.arange(points) % points / points
    kernels = 2 * math.pi**2 * (nodes * nodes - nodes + 1 / 6)
    product, vector = np.ones(points), []
    for dimension in range(dimensions):
        best = int((kernels * product).sum(1).round(9).argmin())
        product *= 1 + kernels[best] / (leading + 1 if dimension < leading else 4 * dimensions)
        vector.append(int(candidates[best]))
    return tuple(vector)
