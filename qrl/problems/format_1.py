"""Policies in run folders of format 1, where their env has since changed what a weight means."""

import math
from typing import TypeVar, cast

import torch
from torch import Tensor

from qrl.contracts.option import Option
from qrl.contracts.protocol import Dates
from qrl.envs.sequential import Sequential
from qrl.problems.execution.env import ExecutionEnv
from qrl.problems.execution.schema import ExecutionProblem
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.market_making.env import MarketMakingEnv

View = TypeVar("View")


class FromEvenSales(ExecutionEnv):
    """An action shifts the logit of selling evenly. The push is seen beside a larger cost."""

    def __init__(self, problem: ExecutionProblem, device: torch.device) -> None:
        super().__init__(problem, device)
        self.size += self.risk / 100

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action[..., 0] + self.even[t].log()).sigmoid_()


class FromFixedDepth(MarketMakingEnv):
    """An action shifts the depth 1 / fill_decay, whatever the inventory."""

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action + 1).relu_().div_(self.config.fill_decay)


EARLIER: dict[type, type[Sequential]] = {
    ExecutionEnv: FromEvenSales,
    MarketMakingEnv: FromFixedDepth,
}


def as_it_was(env: View) -> View:
    """The env through which such a policy sees states and acts."""
    if isinstance(env, ExecutionEnv | MarketMakingEnv) and (old := EARLIER.get(type(env))):
        return cast(View, old(env.problem, env.device))
    if isinstance(env, ExerciseEnv) and isinstance(env.contract, Option):
        env.contract.set_scale(largest_growth=math.inf)
    if isinstance(env, HedgingEnv):
        env.knee, env.from_delta = math.inf, False
    return env
