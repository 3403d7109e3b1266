"""Train a policy for one contract, bound its price, and set that beside a benchmark."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qrl.agents.protocol import Critic
from qrl.benchmarks.binomial import tree_value
from qrl.contracts.option import Option
from qrl.errors import BadInput
from qrl.problems.exercise.advice import exercise_now
from qrl.problems.exercise.benchmark import selection
from qrl.problems.exercise.pricer import Pricer, TrainedExerciser, exercises
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.now import state_now
from qrl.results.record import Result
from qrl.results.reference import Reference
from qrl.runs.context import RunContext
from qrl.runs.runner import Runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ExerciseRunner(Runner[TrainedExerciser]):
    problem: ExerciseProblem

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.pricer = Pricer(context, [self.problem])
        self.env = self.pricer.env
        if self.saved:
            self.refuse_other_observations(self.env, self.saved.env)
            if not torch.equal(self.env.times, self.saved.env.times):
                raise BadInput(f"the policy in {self.config.run} knows other ex-dividend dates.")
        if self.config.now.shares is not None or self.config.now.options is not None:
            raise BadInput("now.shares and now.options are for env=hedging.")
        self.now = state_now(self.config, self.problem, self.env) if self.config.now else None

    def run(self) -> Result:
        priced = self.pricer.price(self.saved, self.no_worse_than_rule)
        self.learned = priced.policies[""]
        for name, learned in priced.policies.items():
            self.context.keep(learned, name)
        with self.context.stage("benchmark"):
            known = selection.reference(self.problem, selection.LEVELS)
            if self.config.greeks:
                known = with_greeks(known, self.problem, selection.LEVELS // 4)
            metrics = priced.metrics | self._shortfall() | {"paths": priced.paths}
        fields = described(self.problem, priced.bounds, metrics)
        if self.now:
            fields["metrics"] |= self._advice(priced.critic, fields["notes"])
        result = self.result(known, 1e-4 * self.problem.env.strike, **fields)
        return replace(result, minimise=self.env.contract.side < 0)

    def _advice(self, critic: Critic | None, notes: list[str]) -> dict[str, float]:
        assert self.now and critic
        env, state, contract = self.pricer.evaluator.env, self.now[1], self.problem.env
        left = contract.maturity if self.config.now.time_left is None else self.config.now.time_left
        decide, rng = partial(exercises, self.learned), self.context.stream("now")
        exercise, source = exercise_now(env, decide, critic, state, left, rng)
        payoff = float(env.today(state.double())[0]) * contract.strike
        advice = f"exercise now, for {payoff:.6g}" if exercise else "hold"
        notes.append(f"With {left:.4g} years left, {source}: {advice}.")
        return {"exercise_now": exercise, "payoff_now": payoff}

    def _shortfall(self) -> dict[str, float]:
        """What the policy loses against the best one, with both played out on the same tree."""
        if not (option := selection.one_asset(self.problem)):
            return {}

        def rule(t: int, nodes: np.ndarray) -> np.ndarray:
            level = torch.tensor(nodes, dtype=torch.float32, device=self.env.device)
            state = level[:, None].expand(-1, self.env.factors)
            return exercises(self.learned, self.env.observe(t, state)).bool().cpu().numpy()

        lost = tree_value(option, levels=60_000) - tree_value(option, rule, levels=60_000)
        return {"shortfall": lost * self.problem.env.strike}

    def figures(self, learned: TrainedExerciser) -> dict[str, "Figure"]:
        from qrl.problems.exercise.plots import draw

        if not isinstance(self.env.contract, Option):
            return {}
        return draw(self.problem, self.pricer.evaluator.env, learned)


def with_greeks(known: Reference, problem: ExerciseProblem, levels: int) -> Reference:
    return replace(known, own=selection.greeks(problem, levels)) if known.name else known


def described(
    problem: ExerciseProblem, bounds: dict[str, Any], metrics: dict[str, Any]
) -> dict[str, Any]:
    """The fields of one option's result."""
    contract = problem.env
    dates = len(contract.schedule(problem.simulator).times) - 1
    grid = f"{dates} date{'s' * (dates > 1)}"
    if contract.exercise == "continuous":
        grid = f"continuous from {dates} dates"
    caption = f"{grid}, shaping {'on' if contract.shaping else 'off'}"
    return bound_fields(bounds, metrics | {"dates": dates}, contract.strike) | {"caption": caption}


def bound_fields(bounds: dict[str, Any], metrics: dict[str, Any], unit: float) -> dict[str, Any]:
    """The fields of a result that follow from its bounds."""
    fields, notes = dict(bounds), []
    if "low" in fields:
        fields["interval"] = fields.pop("low"), fields.pop("high")
        dual = fields["lower" if "lower" in fields else "upper"]
        metrics = metrics | {
            key: fields.pop(key) for key in ("lower", "lower_stderr") if key in fields
        }
        if (gap := abs(dual - fields["value"])) > max(0.005 * abs(dual), 1e-4 * unit):
            notes.append(
                f"The best policy may earn up to {gap:.3g} more than this one. "
                "The interval allows for that; the value alone does not."
            )
    return fields | {"metrics": metrics, "notes": notes, "unit": unit}
