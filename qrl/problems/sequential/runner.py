"""Runs any problem that is played step by step: trains a policy, values it and benchmarks it."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from qrl.agents.protocol import Policy
from qrl.envs.sequential import Decide, Rollout, Sequential, SequentialObservation
from qrl.errors import RunFailed
from qrl.numerics.estimates import FEWEST_PATHS, Estimate, SampleSize, as_array, estimate
from qrl.numerics.student import critical_t
from qrl.problems.sequential.exact import OrderTable
from qrl.problems.sequential.returns import Returns, over_record
from qrl.results.agreement import CONTRADICTION, DEVIATIONS
from qrl.results.record import Result
from qrl.results.reference import Reference
from qrl.runs.build import build_env
from qrl.runs.context import RunContext
from qrl.runs.policies import TrainedSequential
from qrl.runs.runner import Runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORK = 2e7  # steps: where the default stops, short of its standard error
SHOWN = 4000  # episodes that the plots rest on
TOLERANCE = 0.03  # the share of the optimum by which a learner may fall short without a note
PAIRED = 2048  # episodes on which a learner meets the fixed rule: more would slow every run
# The share of the value by which the rule must lead. Less would set a learner aside wherever the
# rule happens to be the optimum.
CLEAR_LEAD = 0.002
ROUNDING = 1e-5  # the share of the amounts by which single and double precision may differ


class SequentialRunner(Runner[TrainedSequential]):
    interpolates = False  # whether `exact_value` is only as exact as a grid of states

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.env = cast(Sequential, build_env(self.problem, context.device))
        self.record = self.env.recorded()
        spec = self.saved.spec if self.saved else self.config.spec
        self.train_env = cast(Sequential, build_env(spec, context.device))
        self.numbers = self.env.example().state.shape[-1]
        self.sign = -1 if self.problem.env.minimise else 1

    def optimum(self) -> Reference:
        return Reference(why=f"none is known for env={self.problem.env.name}")

    def exact_value(self, rule: OrderTable) -> float | None:
        """The policy's value by the benchmark's own method, where that can follow it."""
        return None

    def own_metrics(self, found: Estimate, played: Rollout) -> dict[str, Any]:
        return {}

    def policy_figure(self, learned: TrainedSequential) -> "Figure | None":
        return None

    def run(self) -> Result:
        context, env, train_env, config = self.context, self.env, self.train_env, self.config

        def validation_value(policy: Policy[SequentialObservation]) -> tuple[float, float]:
            goal = SampleSize(FEWEST_PATHS, FEWEST_PATHS)
            found = self._value(
                train_env, train_env.following(policy), goal, "curve", held_out=False
            )
            return float(self.sign * found.mean), float(found.stderr)

        view = train_env.view(config.spec.view)
        if (learned := self.saved) is None:
            learned = context.train(config.spec, view, validation_value=validation_value)
            learned = self.no_worse_than_rule(learned, partial(self._lead, learned))
        self.learned = learned
        context.keep(learned)
        decide, most = learned.env.following(learned.policy), int(WORK * config.effort / env.steps)
        usual = SampleSize(
            4 * FEWEST_PATHS, most, lambda mean: max(1e-3 * abs(mean), env.negligible)
        )
        goal = SampleSize.of(config.eval, 1.0, usual)
        with context.stage("evaluate") as progress:
            found = self._value(env, decide, goal, "evaluate", progress=progress)
            few = SampleSize(min(4 * FEWEST_PATHS, found.paths), found.paths // 4, goal.stderr)
            trained = self._value(train_env, decide, few, "trained", held_out=False)
            metrics = found.beside | self.own_metrics(found, self._episodes(decide))
        with context.stage("benchmark"):
            known = self.optimum()
            exact = self.exact_value(partial(self._orders, decide)) if known.name else None
        learner = bool(learned.policy.tensors()) or learned.is_rule
        tolerance = TOLERANCE * abs(known.value) if learner else math.inf
        notes = []
        if exact is not None:
            self._confirm(found, exact)
            metrics["shortfall"] = known.value - exact
            notes += self._shortfall_notes(known, exact, tolerance)
        value = self.sign * found.mean or 0.0  # and never -0
        half = critical_t(found.paths - 1) * found.stderr
        metrics |= {
            "training_value": self.sign * trained.mean,
            "training_value_stderr": trained.stderr,
        }
        if self.record:
            notes.append(
                "Valued on the history's later part, whose overlapping episodes count as "
                f"about {found.paths}. "
                "The training value is on the earlier part, which the policy was fitted to."
            )
        return self.result(
            known,
            tolerance if exact is None else math.inf,
            value=value,
            stderr=found.stderr,
            interval=(value - half, value + half),
            metrics=metrics | {"paths": found.paths},
            notes=notes,
            caption=f"{env.steps} step{'s' * (env.steps > 1)}"
            + f", shaping {'on' if env.shaping else 'off'}" * learner,
            unit=100 * max(abs(value), found.stderr, 1e-4),
            same_paths=bool(self.record),
        )

    def _lead(self, learned: TrainedSequential, rule: TrainedSequential) -> tuple[float, float]:
        """By how much the rule beats the learned policy in the training market, and the error."""
        ours, theirs = (each.env.following(each.policy) for each in (learned, rule))
        goal, stream = SampleSize(PAIRED, PAIRED), partial(self.context.stream, "rule")
        lead = estimate(Returns(self.train_env, theirs, rival=ours), goal, stream())
        if not lead.mean > DEVIATIONS * lead.stderr:
            return float(lead.mean), float(lead.stderr)
        value = estimate(Returns(self.train_env, theirs), goal, stream()).mean
        return float(lead.mean), float(max(lead.stderr, CLEAR_LEAD * abs(value) / DEVIATIONS))

    def _confirm(self, found: Estimate, exact: float) -> None:
        """Fail if the policy's exact value shows the estimate's error to be wrong."""
        if self.interpolates:
            return
        start = self.env.draw(1, self.context.stream("start"), False)[0]
        rounding = ROUNDING * (abs(exact) + float(self.env.scale(0, start)))
        deviations = CONTRADICTION * critical_t(found.paths - 1) / 1.96
        if abs(found.mean - exact) > deviations * found.stderr + rounding:
            raise RunFailed(
                f"{found.paths:,} paths give {found.mean:.6g} +- {found.stderr:.2g}, "
                f"but the policy's exact value is {exact:.6g}. They missed rare events: "
                "raise eval.paths, or use less extreme penalties or chances."
            )

    def _shortfall_notes(self, known: Reference, exact: float, tolerance: float) -> list[str]:
        shortfall = known.value - exact
        allowed = known.error + ROUNDING * abs(known.value) + self.env.negligible
        if shortfall > tolerance + allowed:
            return [f"This policy falls {shortfall:.3g} short of the benchmark."]
        if shortfall < -allowed - 1e-12:
            return [
                f"The policy's exact value beats its optimum, the benchmark, by {-shortfall:.3g}."
            ]
        return []

    def _value(
        self,
        env: Sequential,
        decide: Decide,
        goal: SampleSize,
        purpose: str,
        held_out: bool = True,
        progress: Any = lambda done: None,
    ) -> Estimate:
        if record := env.recorded():
            return over_record(env, env.roll(decide, *record[held_out]))
        return estimate(Returns(env, decide), goal, self.context.stream(purpose), progress)

    def _orders(self, decide: Decide, t: int, grid: np.ndarray) -> np.ndarray:
        """In states whose first numbers are the grid's, and whose others are zero."""
        leading = torch.tensor(grid, dtype=torch.float32, device=self.env.device).flatten(0, -2)
        state = torch.nn.functional.pad(leading, (0, self.numbers - grid.shape[-1]))
        orders = as_array(decide(t, state))
        return orders.reshape(*grid.shape[:-1], *orders.shape[1:])

    def _episodes(self, decide: Decide) -> Rollout:
        if self.record:
            return self.env.roll(decide, *self.record[1])
        return Returns(self.env, decide).play(
            min(SHOWN, 10**6 // self.env.steps), self.context.stream("shown")
        )

    def figures(self, learned: TrainedSequential) -> dict[str, "Figure"]:
        from qrl.reports import plots

        played, agent = (
            self._episodes(learned.env.following(learned.policy)),
            learned.spec.agent.name,
        )
        before = played.rewards.profit
        profits = {
            "before costs": before.sum(0),
            "after costs": (before - played.rewards.costs).sum(0),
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
