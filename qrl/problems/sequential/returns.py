"""What a policy earns in a problem that is played step by step."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.envs.sequential import Decide, Rollout, Sequential
from qrl.numerics.blocks import block_size
from qrl.numerics.estimates import Array, Estimate, as_array, mean_and_error, over_windows
from qrl.numerics.recurrence import discounted

FIGURES = ("profit_before_costs", "profit_after_costs", "turnover")
ROUNDING = 1e-6  # of a value, in single precision


def totals(
    env: Sequential, played: Rollout, weight: Tensor | float = 1.0, whole: bool = False
) -> Tensor:
    """For each path: the return less its control variate, and then the realised FIGURES."""
    rewards, none = played.rewards, torch.zeros_like(played.rewards.profit)
    value = discounted((rewards.expected_reward * weight).double(), 1.0 if whole else env.gamma)
    steps = rewards.profit, rewards.profit - rewards.costs, none + rewards.traded
    return torch.stack([value, *((step * weight).sum(0).double() for step in steps)])


@dataclass(frozen=True)
class Returns:
    """The discounted sum of the rewards, less that of any `rival` on the same paths."""

    env: Sequential
    decide: Decide
    rival: Decide | None = None
    whole: bool = False  # whether to add the rewards up with no discount

    @property
    def chunk(self) -> int:
        return max(4 * block_size(self.env.device) // self.env.steps, 1024)

    def play(self, paths: int, rng: Generator) -> Rollout:
        """Episodes with their true chances."""
        return self.env.roll(self.decide, *self.env.draw(paths, rng, False))

    def sample(self, paths: int, rng: Generator) -> Tensor:
        env, (state, noise, weight) = self.env, self.env.weighted_draw(paths, rng)
        rows = totals(env, env.roll(self.decide, state, noise), weight, self.whole)
        if self.rival:
            rows -= totals(env, env.roll(self.rival, state, noise), weight)
        return torch.stack([rows.sum(1), rows.square().sum(1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        mean, error = mean_and_error(sums, paths)
        # Paths that all agree may yet have missed a jump that one in so many would make. Where
        # nothing is left to chance, single precision still rounds.
        share = max(1 / paths, ROUNDING) if self.env.jumps else ROUNDING
        least = max(share * abs(mean[0]), self.env.negligible)
        return _named(mean, [max(error[0], least), *error[1:]], paths)


def over_record(env: Sequential, played: Rollout) -> Estimate:
    """The same figures from episodes that start a day apart in one history."""
    found = [over_windows(row, env.steps) for row in as_array(totals(env, played))]
    return _named([each.mean for each in found], [each.stderr for each in found], found[0].paths)


def _named(mean: Array, error: Array, paths: int) -> Estimate:
    beside: dict[str, Array] = {}
    for row, name in enumerate(FIGURES, 1):
        beside |= {name: mean[row], f"{name}_stderr": error[row]}
    return Estimate(mean[0], error[0], paths, beside)
