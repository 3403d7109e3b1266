"""The referee of any problem that is played step by step."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qrl.agents.protocol import Policy
from qrl.benchmarks.markets import Rule
from qrl.benchmarks.reference import Reference
from qrl.envs.sequential import Decide, Played, Sequential
from qrl.evaluation.estimates import FEWEST_PATHS, Estimate, Goal, as_array, estimate, student_975
from qrl.evaluation.returns import Returns, over_record
from qrl.referees.protocol import Referee
from qrl.results.record import Result
from qrl.training.build import build_env
from qrl.training.policies import Learned
from qrl.training.workbench import Workbench

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORK = 2e7  # steps: where the default stops, short of its standard error
SHOWN = 4000  # episodes that the plots rest on


class MarketReferee(Referee):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.env: Sequential = build_env(self.problem, bench.device)
        self.record = self.env.recorded()
        lesson = self.saved.lesson if self.saved else self.config.lesson
        self.school = build_env(lesson, bench.device)  # where the policy learns
        self.numbers = self.env.example().state.shape[-1]
        self.sign = -1 if self.problem.env.minimise else 1

    def optimum(self) -> Reference:
        return Reference(why=f"none is known for env={self.problem.env.name}")

    def exact_value(self, rule: Rule) -> float | None:
        """The policy's value by the benchmark's own method, where that can follow it."""
        return None

    def own_metrics(self, found: Estimate, played: Played) -> dict[str, Any]:
        return {}

    def policy_figure(self, learned: Learned) -> "Figure | None":
        return None

    def assess(self) -> Result:
        bench, env, school, config = self.bench, self.env, self.school, self.config

        def glance(policy: Policy) -> tuple[float, float]:
            goal = Goal(FEWEST_PATHS, FEWEST_PATHS)
            found = self._value(school, school.following(policy), goal, "curve", held_out=False)
            return float(self.sign * found.mean), float(found.stderr)

        view = school.view(config.lesson.view)
        self.learned = learned = self.saved or bench.train(config.lesson, view, glance=glance)
        bench.keep(learned)
        decide, most = learned.env.following(learned.policy), int(WORK * config.effort / env.steps)
        goal = Goal.of(
            config.eval, 1.0, Goal(4 * FEWEST_PATHS, most, lambda mean: 1e-3 * abs(mean))
        )
        with bench.stage("evaluate") as progress:
            found = self._value(env, decide, goal, "evaluate", progress=progress)
            few = Goal(min(4 * FEWEST_PATHS, found.paths), found.paths // 4, goal.stderr)
            trained = self._value(school, decide, few, "trained", held_out=False)
            metrics = found.beside | self.own_metrics(found, self._episodes(decide))
        with bench.stage("benchmark"):
            known = self.optimum()
            if (
                known.name
                and (exact := self.exact_value(partial(self._orders, decide))) is not None
            ):
                metrics["shortfall"] = known.value - exact
        value, half = self.sign * found.mean, student_975(found.paths - 1) * found.stderr
        metrics |= {
            "training_value": self.sign * trained.mean,
            "training_value_stderr": trained.stderr,
        }
        notes = []
        if self.record:
            notes.append(
                "Valued on the history's later part, whose overlapping episodes count as "
                f"about {found.paths}. "
                "The training value is on the earlier part, which the policy was fitted to."
            )
        return self.result(
            known,
            0.03 * abs(known.value) if learned.policy.tensors() else math.inf,
            value=value,
            stderr=found.stderr,
            interval=(value - half, value + half),
            metrics=metrics | {"paths": found.paths},
            notes=notes,
            caption=f"{env.steps} step{'s' * (env.steps > 1)}"
            + f", shaping {'on' if env.shaping else 'off'}" * bool(learned.policy.tensors()),
            unit=100 * max(abs(value), found.stderr, 1e-4),
            same_paths=bool(self.record),
        )

    def _value(
        self,
        env: Sequential,
        decide: Decide,
        goal: Goal,
        purpose: str,
        held_out: bool = True,
        progress: Any = lambda done: None,
    ) -> Estimate:
        if record := env.recorded():
            return over_record(env, env.roll(decide, *record[held_out]))
        return estimate(Returns(env, decide), goal, self.bench.stream(purpose), progress)

    def _orders(self, decide: Decide, t: int, grid: np.ndarray) -> np.ndarray:
        """In states whose first numbers are the grid's, and whose others are zero."""
        leading = torch.tensor(grid, dtype=torch.float32, device=self.env.device).flatten(0, -2)
        state = torch.nn.functional.pad(leading, (0, self.numbers - grid.shape[-1]))
        orders = as_array(decide(t, state))
        return orders.reshape(*grid.shape[:-1], *orders.shape[1:])

    def _episodes(self, decide: Decide) -> Played:
        if self.record:
            return self.env.roll(decide, *self.record[1])
        return Returns(self.env, decide).play(
            min(SHOWN, 10**6 // self.env.steps), self.bench.stream("shown")
        )

    def figures(self, learned: Learned) -> dict[str, "Figure"]:
        from qrl.reports import plots

        played, agent = (
            self._episodes(learned.env.following(learned.policy)),
            learned.lesson.agent.name,
        )
        before = played.ledger.profit
        profits = {
            "before costs": before.sum(0),
            "after costs": (before - played.ledger.costs).sum(0),
        }
        figures = {
            "policy": self.policy_figure(learned),
            "inventory": plots.paths(
                as_array(played.states[..., 0]), self.env.holding, f"What {agent} holds"
            ),
            "profit": plots.histograms(
                {name: as_array(profit) for name, profit in profits.items()},
                "profit of an episode",
                f"What {agent} makes",
            ),
        }
        return {name: figure for name, figure in figures.items() if figure}
