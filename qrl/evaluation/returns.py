"""What a policy earns in a problem that is played step by step."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.envs.sequential import Decide, Played, Sequential
from qrl.evaluation.estimates import Array, Estimate, as_array, mean_and_error, over_windows
from qrl.numerics.blocks import block_size
from qrl.numerics.recurrence import discounted

FIGURES = ("profit_before_costs", "profit_after_costs", "turnover")


def totals(env: Sequential, played: Played) -> Tensor:
    """For each path: the value, with its luck taken out, and then the FIGURES as they fell."""
    ledger, none = played.ledger, torch.zeros_like(played.ledger.profit)
    value = discounted(ledger.reward - ledger.luck, env.fading)
    steps = ledger.profit, ledger.profit - ledger.costs, none + ledger.traded
    return torch.stack([value, *(step.sum(0) for step in steps)]).double()


@dataclass(frozen=True)
class Returns:
    """The discounted sum of the rewards."""

    env: Sequential
    decide: Decide

    @property
    def chunk(self) -> int:
        return max(4 * block_size(self.env.device) // self.env.steps, 1024)

    def play(self, paths: int, rng: Generator) -> Played:
        return self.env.roll(self.decide, *self.env.draw(paths, rng, False))

    def sample(self, paths: int, rng: Generator) -> Tensor:
        rows = totals(self.env, self.play(paths, rng))
        return torch.stack([rows.sum(1), rows.square().sum(1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        mean, error = mean_and_error(sums, paths)
        # Where nothing is left to chance, single precision still rounds.
        return _named(mean, [max(error[0], 1e-6 * abs(mean[0])), *error[1:]], paths)


def over_record(env: Sequential, played: Played) -> Estimate:
    """The same figures from episodes that start a day apart in one history."""
    found = [over_windows(row, env.steps) for row in as_array(totals(env, played))]
    return _named([each.mean for each in found], [each.stderr for each in found], found[0].paths)


def _named(mean: Array, error: Array, paths: int) -> Estimate:
    beside: dict[str, Array] = {}
    for row, name in enumerate(FIGURES, 1):
        beside |= {name: mean[row], f"{name}_stderr": error[row]}
    return Estimate(mean[0], error[0], paths, beside)
