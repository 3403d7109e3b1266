"""The referees of the three markets whose best policy is known."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qrl.benchmarks import markets
from qrl.benchmarks.reference import Reference
from qrl.envs.sequential import Played
from qrl.envs.trading import POSITION, REGIME, Trading
from qrl.errors import BadInput
from qrl.evaluation.estimates import Estimate, as_array
from qrl.referees.markets import MarketReferee
from qrl.training.policies import Learned
from qrl.training.workbench import Workbench

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _beside(
    pairs: dict[str, tuple[Any, Any]], x: Any, names: tuple[str, str], learned: Learned
) -> "Figure":
    """Lines of what was learned, each with the best one if that is known."""
    from qrl.reports.plots import Line, lines

    drawn = []
    for shade, (label, (ours, best)) in enumerate(pairs.items()):
        drawn.append(Line(label, x, ours, shade))
        drawn += [Line("" if shade else "the optimum", x, best, shade, True)] * (best is not None)
    return lines(drawn, names, f"The policy of {learned.lesson.agent.name}")


class TradingReferee(MarketReferee):
    env: Trading

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.interpolates = bool(self.env.config.impact and self.env.config.impact_decay)
        if self.env.regimes > self.school.regimes:
            raise BadInput(
                f"the policy observes {self.school.regimes} regime(s), "
                f"so it cannot run on {self.env.regimes}."
            )

    def optimum(self) -> Reference:
        return markets.trading(self.problem)

    def exact_value(self, rule: markets.Rule) -> float | None:
        if {"returns", "imbalance"} & set(self.env.config.observe):
            return None
        return markets.trading(self.problem, rule).value

    def own_metrics(self, found: Estimate, played: Played) -> dict[str, Any]:
        return {"mean_position": float(played.orders.abs().mean())}

    def policy_figure(self, learned: Learned) -> "Figure":
        env, best, pairs = self.env, self.optimum().policy, {}
        held = torch.arange(-env.most, env.most + 1.0, device=env.device)
        state = torch.zeros_like(env.example().state).repeat(len(held), 1)
        state[:, POSITION] = held
        for regime in range(env.market.regimes):
            state[:, REGIME] = regime
            chosen = as_array(learned.env.following(learned.policy)(0, state))
            pairs[f"in regime {regime}"] = chosen, None if best is None else best[regime]
        return _beside(
            pairs, as_array(held), ("position held", "position chosen at the first step"), learned
        )


class ExecutionReferee(MarketReferee):
    def optimum(self) -> Reference:
        return markets.execution(self.problem)

    def own_metrics(self, found: Estimate, played: Played) -> dict[str, Any]:
        # No policy sees the price, so its schedule is certain, and these two are exact.
        holdings, config = as_array(played.states[:, 0, 0]), self.problem.env
        variance = (
            self.problem.simulator.vol**2
            * config.horizon
            / config.steps
            * holdings[1:]
            @ holdings[1:]
        )
        costs: Any = played.ledger.costs
        mean = as_array(costs[:, 0]).sum()
        return {"mean_cost": mean, "std_cost": math.sqrt(variance), "holdings": holdings}

    def policy_figure(self, learned: Learned) -> "Figure":
        played = self._episodes(learned.env.following(learned.policy))
        pair = as_array(played.states[:, 0, 0]), self.optimum().own["holdings"]
        return _beside(
            {"learned": pair}, np.arange(self.env.steps + 1), ("step", "shares held"), learned
        )


class MarketMakingReferee(MarketReferee):
    def optimum(self) -> Reference:
        return markets.market_making(self.problem)

    def exact_value(self, rule: markets.Rule) -> float | None:
        return markets.market_making(self.problem, rule).value

    def policy_figure(self, learned: Learned) -> "Figure":
        held, best = self.optimum().policy
        near = abs(held) <= min(2.5 * learned.env.typical, self.problem.env.max_inventory - 1)
        state = torch.tensor(held[near, None], dtype=torch.float32, device=self.env.device)
        depths = as_array(learned.env.following(learned.policy)(0, state)).T
        pairs = {
            side: (depths[index], best[index, near]) for index, side in enumerate(("bid", "ask"))
        }
        return _beside(pairs, held[near], ("inventory", "depth at the first step"), learned)
