"""Prices a term sheet, and says what its right is worth and how it ends."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qrl.config.rate_models import HullWhiteConfig
from qrl.contracts.term_sheet import SheetContract
from qrl.errors import BadInput
from qrl.problems.exercise.evaluation.greeks import Figure, flattened
from qrl.problems.exercise.pricer import Priced, Pricer, TrainedExerciser, exercises
from qrl.problems.exercise.runner import bound_fields
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.exercise.sheets.advice import Advice
from qrl.problems.exercise.sheets.endings import ending_metrics
from qrl.problems.exercise.sheets.plain import holders, priced_without_right, unconditional_value
from qrl.reports.endings import endings_table
from qrl.results.folder import ENDINGS, SHEET, write
from qrl.results.record import Result
from qrl.results.reference import Reference
from qrl.runs.context import RunContext
from qrl.runs.runner import Runner

if TYPE_CHECKING:
    from matplotlib import figure

SIDE_SHARE = 0.02  # of an evaluation's work, for the value without the right
MOST_DELTAS = 100  # assets; each takes four more valuations


class SheetRunner(Runner[TrainedExerciser]):
    problem: ExerciseProblem

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        config = self.config
        if config.greeks and len(self.problem.simulator.spots) > MOST_DELTAS:
            raise BadInput(f"a term sheet's Greeks are for {MOST_DELTAS} assets at most.")
        if config.now.shares is not None or config.now.options is not None:
            raise BadInput("now.shares and now.options are for env=hedging.")
        self.pricer = Pricer(context, [self.problem])
        self.env = self.pricer.evaluator.env
        assert isinstance(self.env.contract, SheetContract)
        self.contract, self.sheet = self.env.contract, self.env.contract.sheet
        if self.saved:
            self._refuse_other_decisions(self.saved)
        self.advice = Advice(config, self.problem, self.contract) if config.now else None

    def _refuse_other_decisions(self, saved: TrainedExerciser) -> None:
        self.refuse_other_observations(self.env, saved.env)
        theirs = saved.env.contract
        assert isinstance(theirs, SheetContract)
        both = self.contract, theirs
        memory = [[formula.traits.width for formula in each.sheet.memory.values()] for each in both]
        if not self.env.times.equal(theirs.times) or memory[0] != memory[1]:
            raise BadInput(
                f"the policy in {self.config.run} decides on other dates, or with other memory, "
                "than these terms give. Learn a new one."
            )

    def run(self) -> Result:
        context, sheet = self.context, self.sheet
        write(context.folder / SHEET, sheet.source.text)
        priced = self._with_right() if sheet.decisions.any() else priced_without_right(self.pricer)
        self.learned = priced.policies[""]
        context.keep(self.learned)
        decide = partial(exercises, self.learned)
        with context.stage("evaluate", "endings"):
            rng = context.stream("endings")
            metrics = ending_metrics(self.env, decide, self.config.effort, rng)
        dates, decisions = len(sheet.times) - 1, int(sheet.decisions.sum())
        fields = bound_fields(
            priced.bounds,
            priced.metrics | metrics | {"paths": priced.paths, "dates": dates},
            float(self.env.unit),
        )
        if sheet.passed:
            fields["notes"].append(f"{sheet.passed} of its dates are before as_of, and left out.")
        if self.advice:
            advised, remark = self.advice.given_by(decide)
            fields["metrics"] |= advised
            fields["notes"].append(remark)
        dated = f"{dates} date" if dates == 1 else f"{dates} dates"
        fields["caption"] = f"Plain Monte Carlo on {dated}"
        if decisions:
            who = "holder" if sheet.side > 0 else "issuer"
            fields["caption"] = f"the {who}'s right on {decisions} of {dated}"
        known = Reference(why="no tree or formula is known for a term sheet")
        if isinstance(market := self.problem.simulator, HullWhiteConfig):
            with context.stage("benchmark"):
                from qrl.problems.exercise.benchmark.hull_white import reference

                known = reference(sheet, market)
        result = self.result(known, 1e-3 * abs(known.value), minimise=sheet.side < 0, **fields)
        write(context.folder / ENDINGS, endings_table(result).csv())
        return result

    def _with_right(self) -> Priced:
        priced = self.pricer.price(self.saved, self.no_worse_than_rule)
        evaluator, sheet, figures = self.pricer.evaluator, self.sheet, {}

        def side_figure(european: bool) -> Figure:
            holding, _ = unconditional_value(self.pricer, SIDE_SHARE, european)
            return holders(holding, evaluator)

        without = side_figure(False) if sheet.flows or sheet.ends else Figure(0.0, 0.0)
        if sheet.side > 0 and sheet.decisions[-1] and sheet.decisions[:-1].any():
            figures["european"] = side_figure(True)
        # The value itself may fall short of the best policy's by the gap.
        dual = priced.bounds.get("lower", priced.bounds.get("upper", priced.bounds["value"]))
        worth = Figure(
            self.sheet.side * (priced.bounds["value"] - without.value),
            np.hypot(priced.bounds["stderr"], without.stderr),
        ).with_bias(abs(dual - priced.bounds["value"]))
        figures |= {"without_right": without, "right": worth}
        return replace(priced, metrics=priced.metrics | flattened(figures))

    def figures(self, learned: TrainedExerciser) -> dict[str, "figure.Figure"]:
        from qrl.problems.exercise.sheets.plots import draw

        return draw(self.env, self.contract, partial(exercises, learned), learned.spec.agent.name)
