"""Train, value, benchmark and plot a schedule of sales."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from qrl.envs.sequential import Rollout
from qrl.numerics.estimates import Estimate, as_array
from qrl.problems.execution.benchmark import reference
from qrl.problems.execution.schema import ExecutionProblem
from qrl.problems.sequential.plots import beside_optimum
from qrl.problems.sequential.runner import SequentialRunner
from qrl.results.reference import Reference
from qrl.runs.policies import TrainedSequential

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ExecutionRunner(SequentialRunner):
    problem: ExecutionProblem

    def optimum(self) -> Reference:
        return reference(self.problem)

    def own_metrics(self, found: Estimate, played: Rollout) -> dict[str, Any]:
        # No policy sees the price, so its schedule is certain, and these two are exact.
        holdings, config = as_array(played.states[:, 0, 0]), self.problem.env
        variance = (
            self.problem.simulator.vol**2
            * config.horizon
            / config.steps
            * holdings[1:]
            @ holdings[1:]
        )
        costs: Any = played.rewards.costs
        mean = as_array(costs[:, 0]).sum()
        return {"mean_cost": mean, "std_cost": math.sqrt(variance), "holdings": holdings}

    def policy_figure(self, learned: TrainedSequential) -> "Figure":
        played = self._episodes(learned.env.following(learned.policy))
        pair = as_array(played.states[:, 0, 0]), self.optimum().own["holdings"]
        return beside_optimum(
            {"learned": pair}, np.arange(self.env.steps + 1), ("step", "shares held"), learned
        )
