"""Plain Monte Carlo on whole paths: for what needs no value function, or has none.

Paths come in groups that are each a randomly shifted quadrature over all of a path's noise. The
groups are independent, so each counts as one draw in a standard error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.numerics.bridge import cosine_basis
from qrl.numerics.estimates import Array, Estimate, mean_and_error
from qrl.numerics.quadrature import WideQuadrature
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.tails import Tails

LARGEST_GROUP, FEWEST_GROUPS = 1024, 32  # larger groups are quieter, but an error needs many
NUMBERS = 32  # for each state of a device's block: what one batch of paths holds
MOST_ROTATED = 256  # steps; mixing their noise takes the square of that for each path


@dataclass(frozen=True)
class WholePaths:
    """What the side that decides receives after today, if it never does decide."""

    env: ExerciseEnv
    rule: WideQuadrature
    european: bool = False  # whether a right on the last date is used after all
    tails: Tails | None = None  # of that, for what the sample is likely to miss

    @classmethod
    def of(cls, env: ExerciseEnv, paths: int) -> Self:
        """With groups that suit so many paths in all."""
        group = min(LARGEST_GROUP, room(env), paths // FEWEST_GROUPS)
        return cls(env, WideQuadrature(group, env.steps * env.noises, env.device))

    @property
    def chunk(self) -> int:
        return max(room(self.env) // self.rule.draws, 1)

    def noise(self, groups: int, rng: Generator) -> Tensor:
        """(steps, paths, noises). The rule's first dimensions set the whole path's move."""
        env = self.env
        rows = self.rule.draw(torch.Size([groups]), rng)[0].movedim(-1, 0)
        rows = rows.reshape(-1, env.steps, self.rule.draws * groups)[: env.noises]
        if 1 < env.steps <= MOST_ROTATED:
            leading = rows[: env.contract.drivers]
            leading.copy_(cosine_basis(env.contract.dt[:, 0]).float() @ leading)
        return rows.permute(1, 2, 0)

    def along(self, noise: Tensor, start: Tensor | None = None) -> Observation:
        env, paths = self.env, noise.shape[1]
        start = env.start(paths) if start is None else start.float().expand(paths, -1)
        return env.observe(slice(0, env.steps + 1), env.path(0, start, noise))

    def received(self, noise: Tensor, start: Tensor | None = None) -> Tensor:
        obs = self.along(noise, start)
        assert obs.flow is not None
        last = (
            self.env.observe(self.env.steps, obs.state[-1]).payoff
            if self.european
            else obs.flow[-1]
        )
        return obs.flow[:-1].sum(0, dtype=torch.float64) + last

    def by_group(self, values: Tensor) -> Tensor:
        """The mean of each group, given a value for each path along the last axis."""
        return values.double().unflatten(-1, (self.rule.draws, -1)).mean(-2)

    def earned(self, groups: int, rng: Generator, start: Tensor) -> Tensor:
        received = self.by_group(self.received(self.noise(groups, rng), start))
        return received + self.env.today(start)[1]

    def sample(self, groups: int, rng: Generator) -> Tensor:
        earned = self.earned(groups, rng, self.env.start(1))
        return torch.stack([earned.sum(), earned.square().sum()])

    def summarise(self, sums: Array, groups: int) -> Estimate:
        mean, error = mean_and_error(sums, groups)
        missed = self.tails.rarer_than(1 / (groups * self.rule.draws)) if self.tails else 0
        return Estimate(mean, np.hypot(error, missed), groups)


def room(env: ExerciseEnv) -> int:
    """How many paths to hold at once. Long ones take more memory, as each date has a fixed cost."""
    fitting = NUMBERS * env.block / (env.steps * max(env.noises, env.factors, 8))
    return max(int(max(fitting, min(8 * fitting, LARGEST_GROUP))), 4)
