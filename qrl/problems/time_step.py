"""The bias that a simulator's time step gives a value, measured against a step half as long.

The bias is the sum over the dates of each step's own error in the mean of the next value (Talay
and Tubaro, 1990). Both schemes take that step from the same state with the same noise, so their
difference is far quieter than either. A scheme of first order or better loses at least half of
its bias when its step is halved, so twice the difference bounds it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.envs.contract_paths import ContractPaths
from qrl.numerics.estimates import Array, Estimate, SampleSize, estimate, mean_and_error

Obs = TypeVar("Obs")

DRAWS = 16  # of each step's noise; more of them cost as much as they save in paths
FEWEST_PATHS = 128
WORK = 2e6  # states times their cost: where it stops, and allows for the error that is left
MORE_WORK = 12  # times that, where the noise that is left would decide the width of an interval
# The noise in the measurement that is tolerable, as a share of the value's own error, of the value
# and of the strike. Less would narrow an interval a little, and take much longer.
OF_ERROR, OF_VALUE, OF_STRIKE = 0.75, 4e-4, 2e-5

# Some paths' states at each date but the last, a run of dates at a time, and each state's weight.
Visits = Callable[[int, Generator], Iterator[tuple[slice, Tensor, Tensor]]]


@dataclass(frozen=True)
class StepError(Generic[Obs]):
    """What halving the time step adds to the mean of `value`, a function of an observation."""

    env: ContractPaths[Obs]
    finer: ContractPaths[Obs]
    value: Callable[[Obs], Tensor]
    visits: Visits

    @property
    def chunk(self) -> int:
        return max(self.env.block // (DRAWS * max(self.finer.noises // 4, 1)), 1)

    def sample(self, paths: int, rng: Generator) -> Tensor:
        env, rule = self.env, self.finer.quadrature(DRAWS)
        total = torch.zeros(paths, dtype=torch.float64, device=env.device)
        span = max(self.chunk // paths, 1)
        for dates, states, counts in self.visits(paths, rng):
            runs = zip(states.split(span), counts.split(span), strict=True)
            for index, (state, count) in enumerate(runs):
                first = dates.start + index * span
                t, (noise, weights) = slice(first, first + len(state)), rule.draw(count.shape, rng)
                # The noise that only the finer scheme takes is also taken with the opposite sign.
                mirrored = torch.cat([noise[..., : env.noises], -noise[..., env.noises :]], -1)
                fine, twin, coarse = (
                    (self.value(after) * weight).sum(0)
                    for scheme, own in ((self.finer, noise), (self.finer, mirrored), (env, noise))
                    for after, weight in [
                        scheme.after(t, state, own[..., : scheme.noises], weights)
                    ]
                )
                total += (((fine + twin) / 2 - coarse) * count).sum(0)
        return torch.stack([total.sum(), total.square().sum()])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        return Estimate(*mean_and_error(sums, paths), paths)


def time_step_bias(error: StepError[Obs], value: Estimate, effort: float, rng: Generator) -> float:
    """A bound on the bias of `value`, which is in units of the strike.

    The two schemes' paths part where a variance keeps reaching zero, and their difference is then
    noisy. It is measured again at more length if that noise would widen the interval much.
    """
    stderr, ratio = value.stderr, error.env.market.step_error_ratio
    tolerable = max(OF_ERROR * stderr, OF_VALUE * abs(value.mean), OF_STRIKE) * 2 / ratio
    most = int(WORK * effort / (error.env.steps * error.env.cost))
    goal = SampleSize(FEWEST_PATHS, most, lambda mean: np.maximum(stderr / 2, abs(mean) / 4))
    found = estimate(error, goal, rng)
    if found.stderr > max(tolerable, abs(found.mean) / 4):
        paths = min(
            found.paths * float(found.stderr / tolerable) ** 2, MORE_WORK * most * ratio / 2
        )
        paths = max(math.ceil(paths), found.paths)
        found = estimate(error, SampleSize(paths, paths), rng)
    return ratio * float(np.hypot(found.mean, 2 * found.stderr))
