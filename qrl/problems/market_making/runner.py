"""Train, value, benchmark and plot a market maker's quotes."""

from typing import TYPE_CHECKING

import torch

from qrl.numerics.estimates import as_array
from qrl.problems.market_making.benchmark import reference
from qrl.problems.market_making.env import MarketMakingEnv
from qrl.problems.market_making.schema import MarketMakingProblem
from qrl.problems.sequential.exact import OrderTable
from qrl.problems.sequential.plots import beside_optimum
from qrl.problems.sequential.runner import SequentialRunner
from qrl.results.reference import Reference
from qrl.runs.policies import TrainedSequential

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MarketMakingRunner(SequentialRunner):
    problem: MarketMakingProblem

    def optimum(self) -> Reference:
        return reference(self.problem)

    def exact_value(self, rule: OrderTable) -> float | None:
        return reference(self.problem, rule).value

    def policy_figure(self, learned: TrainedSequential) -> "Figure":
        held, best = self.optimum().policy
        assert isinstance(learned.env, MarketMakingEnv)
        near = abs(held) <= min(2.5 * learned.env.typical, self.problem.env.max_inventory - 1)
        state = torch.tensor(held[near, None], dtype=torch.float32, device=self.env.device)
        depths = as_array(learned.env.following(learned.policy)(0, state)).T
        pairs = {
            side: (depths[index], best[index, near]) for index, side in enumerate(("bid", "ask"))
        }
        return beside_optimum(pairs, held[near], ("inventory", "depth at the first step"), learned)
