"""Policies in run folders of format 1, where their env has since changed what a weight means."""

import math
from typing import TypeVar, cast

import torch
from torch import Tensor

from qrl.config.job import Problem
from qrl.envs.american import American
from qrl.envs.execution import Execution
from qrl.envs.hedging import Hedging
from qrl.envs.market_making import MarketMaking
from qrl.envs.protocol import Dates
from qrl.envs.sequential import Sequential

View = TypeVar("View")


class FromEvenSales(Execution):
    """An action shifts the logit of selling evenly. The push is seen beside a larger cost."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__(problem, device)
        self.size += self.risk / 100

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action[..., 0] + self.even[t].log()).sigmoid_()


class FromFixedDepth(MarketMaking):
    """An action shifts the depth 1 / fill_decay, whatever the inventory."""

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action + 1).relu_().div_(self.config.fill_decay)


EARLIER: dict[type, type[Sequential]] = {Execution: FromEvenSales, MarketMaking: FromFixedDepth}


def as_it_was(env: View) -> View:
    """The env through which such a policy sees states and acts."""
    if isinstance(env, Execution | MarketMaking) and (old := EARLIER.get(type(env))):
        return cast(View, old(env.problem, env.device))
    if isinstance(env, American):
        env.measure(largest_growth=math.inf)
    if isinstance(env, Hedging):
        env.knee, env.from_delta = math.inf, False
    return env
