"""What rare paths add to a mean, by importance sampling. Fresh paths would never reach them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.envs.contract_paths import ContractPaths
from qrl.numerics.estimates import Array, as_array

# The largest shock that is tried, in deviations: in one step, and in the sum over several. Further
# out every entropic ask is infinite; nearer in, paths that a long evaluation meets would be missed.
STEP_CUT, RUN_CUT = 8.0, 5.5
OUT_OF_REACH = 1e-7  # a chance that no evaluation draws enough paths to measure
# States times their cost, and the limits on the paths that this buys. More would find narrower
# regions of large losses, and slow every run.
WORK, FEWEST, MOST = 8e6, 2048, 24_000
MORE_WORK = 50  # times that, at the most, to reach the fewest paths


@dataclass(frozen=True)
class Tails:
    """Values on paths with large shocks, and the probability that each path stands for."""

    values: Array
    chances: Array

    @classmethod
    def of(
        cls,
        env: ContractPaths[object],
        value: Callable[[Tensor], Tensor],
        chunk: int,
        rng: Generator,
        draws: int = 1,
    ) -> "Tails":
        """`value` takes the noise of up to `chunk` paths, and gives a number for each.

        It looks at `draws` states for each one on a path.
        """
        bought = WORK / (env.steps * env.cost * draws)
        paths = int(min(max(bought, min(MORE_WORK * bought, FEWEST), FEWEST // 8), MOST))
        parts = []
        for first in range(0, paths, chunk):
            noise, weights = shocked_noise(env, min(chunk, paths - first), rng)
            parts.append(torch.stack([value(noise).double(), weights]))
        values, weights = as_array(torch.cat(parts, 1))
        # A price that overflows says nothing of the loss.
        known = np.isfinite(values)
        return cls(values[known], weights[known] / weights.sum())

    @property
    def mean(self) -> float:
        return float(self.chances @ self.values)

    def rarer_than(self, chance: float) -> float:
        """How far the most extreme values, which together have this chance, can move the mean."""
        if not len(self.values):
            return math.inf
        order = self.values.argsort()
        below = self.chances[order].cumsum()
        distance = np.abs(self.values - self.values[order[below.searchsorted(below[-1] / 2)]])
        order = (-distance).argsort()
        within = np.minimum(self.chances[order].cumsum(), chance)
        return float(np.diff(within, prepend=0) @ distance[order])


def shocked_noise(env: ContractPaths[object], paths: int, rng: Generator) -> tuple[Tensor, Tensor]:
    """Noise (steps, paths, noises), and weights (paths) that make it count as standard normal.

    On each path, the standardised sum of one leading noise over one run of steps is uniform within
    its cut. Runs are counted back from expiry, and those near it, where gamma is large, are chosen
    more often. A weight is the normal density over that of the mixture of all these choices.
    """
    steps, drivers, device = env.steps, env.contract.drivers, env.device
    runs = [(1, STEP_CUT), (1, STEP_CUT), (math.isqrt(steps), RUN_CUT), (steps, RUN_CUT)]
    noise = env.noise(steps, env.start(paths), rng)
    kind, driver, place, size = torch.rand((4, paths), generator=rng, device=device)
    back = torch.arange(steps - 1, -1, -1, device=device)
    shocked_step = (place.square() * steps).long()
    shocked_noises = torch.arange(drivers, device=device) == (driver * drivers).long()[:, None]
    leading = noise[..., :drivers]
    for index, (length, cut) in enumerate(runs):
        inside = (back // length)[:, None] == shocked_step // length
        inside &= (kind * len(runs)).long() == index
        direction = (inside / inside.sum(0).clamp_min(1).sqrt())[..., None] * shocked_noises
        leading += direction * (cut * (2 * size - 1) - (direction * leading).sum((0, 2)))[:, None]

    ratio = noise.new_zeros(paths, dtype=torch.float64)
    for length, cut in runs:
        edges = torch.arange(0, steps + length, length, device=device).clamp_max(steps).double()
        sums = ratio.new_zeros(len(edges) - 1, paths, drivers)
        sums.index_add_(0, back // length, leading.double()).div_(
            edges.diff().sqrt()[:, None, None]
        )
        uniform = torch.where(sums.abs() <= cut + 1e-4, (sums.square() / 2).exp(), 0).mean(-1)
        ratio += (edges / steps).sqrt().diff() @ uniform * (math.sqrt(2 * math.pi) / (2 * cut))
    return noise, len(runs) / ratio
