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


class WideQuadrature(Quadrature):
    """The same for many dimensions, and integrands that jump.

    The first dimensions lie on a lattice, and the others in a Latin hypercube. Half of the draws
    are the others' mirror images, which cost nothing to make. Each dimension lies together in
    memory, since sums over a short last axis are slow.
    """

    ON_LATTICE = 12  # more would repeat the few good generators that a small lattice has

    def __init__(self, draws: int, dimensions: int, device: torch.device) -> None:
        count, leading = max(draws // 2, 2), min(dimensions, self.ON_LATTICE)
        ranks = np.tile(np.arange(count), (dimensions, 1))
        ranks[:leading] = np.array(_lattice(count, leading, 2))[:, None] * ranks[0] % count
        ranks[leading:] = np.random.default_rng(0).permuted(ranks[leading:], axis=1)
        self.points = torch.tensor(ranks / count, dtype=torch.float32, device=device)
        self.draws = 2 * count

    def draw(self, paths: torch.Size, rng: Generator) -> tuple[Tensor, Tensor]:
        dimensions = len(self.points)
        shift = torch.rand((dimensions, 1, paths.numel()), generator=rng, device=rng.device)
        half = (shift + self.points[..., None]).frac_().mul_(2).sub_(1 - 2**-24).erfinv_()
        signs = half.new_tensor([math.sqrt(2), -math.sqrt(2)])
        noise = (half.view(dimensions, 1, -1) * signs[:, None]).view(dimensions, -1, *paths)
        return noise.movedim(0, -1), shift.new_full((), 1 / self.draws).expand(self.draws, *paths)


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
