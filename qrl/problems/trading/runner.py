"""Train, value, benchmark and plot a trading policy."""

from typing import TYPE_CHECKING, Any

import torch

from qrl.envs.sequential import Rollout
from qrl.errors import BadInput
from qrl.numerics.estimates import Estimate, as_array
from qrl.problems.sequential.exact import OrderTable
from qrl.problems.sequential.plots import beside_optimum
from qrl.problems.sequential.runner import SequentialRunner
from qrl.problems.trading.benchmark import reference
from qrl.problems.trading.env import POSITION, REGIME, TradingEnv
from qrl.problems.trading.schema import TradingProblem
from qrl.results.reference import Reference
from qrl.runs.context import RunContext
from qrl.runs.policies import TrainedSequential

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TradingRunner(SequentialRunner):
    problem: TradingProblem

    env: TradingEnv
    train_env: TradingEnv

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.interpolates = bool(self.env.config.impact and self.env.config.impact_decay)
        if self.env.regimes > self.train_env.regimes:
            raise BadInput(
                f"the policy observes {self.train_env.regimes} regime(s), "
                f"so it cannot run on {self.env.regimes}."
            )

    def optimum(self) -> Reference:
        return reference(self.problem)

    def exact_value(self, rule: OrderTable) -> float | None:
        if {"returns", "imbalance"} & set(self.env.config.observe):
            return None
        return reference(self.problem, rule).value

    def own_metrics(self, found: Estimate, played: Rollout) -> dict[str, Any]:
        return {"mean_position": float(played.orders.abs().mean())}

    def policy_figure(self, learned: TrainedSequential) -> "Figure":
        env, best, pairs = self.env, self.optimum().policy, {}
        held = torch.arange(-env.most, env.most + 1.0, device=env.device)
        state = torch.zeros_like(env.example().state).repeat(len(held), 1)
        state[:, POSITION] = held
        for regime in range(env.market.regimes):
            state[:, REGIME] = regime
            chosen = as_array(learned.env.following(learned.policy)(0, state))
            pairs[f"in regime {regime}"] = chosen, None if best is None else best[regime]
        return beside_optimum(
            pairs, as_array(held), ("position held", "position chosen at the first step"), learned
        )
