"""Runs a book of options: its contracts are learned and valued in batches."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qrl.agents.protocol import Batching
from qrl.config.fields import parse, plain
from qrl.config.job import BOOK_KEYS, Problem
from qrl.data.books import BookRow
from qrl.errors import BadInput, RunFailed
from qrl.problems.exercise.benchmark.selection import implied_vol
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.pricer import Pricer, TrainedExerciser
from qrl.problems.exercise.runner import benchmark, described
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.reports.book import BookTotals
from qrl.results.agreement import beside_benchmark
from qrl.results.folder import ROWS, writing
from qrl.results.record import Benchmark, Result
from qrl.results.watching import Watcher
from qrl.runs.build import build_agent
from qrl.runs.hyperparameters import with_hyperparameters
from qrl.runs.runner import Runner, plain_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WINDOW = 1000  # rows that are sorted into batches together
LEVELS = 16_000  # of each row's tree, whose error is then about a millionth of the strike
CHECK_TOLERANCE = 5e-4  # of the strike


class BookRunner(Runner[TrainedExerciser]):
    problem: ExerciseProblem

    def run(self) -> Result:
        book, context, totals = self.config.contracts, self.context, BookTotals()
        watcher, context.watcher = context.watcher, Watcher()
        with writing(context.folder / ROWS) as file:
            for first in range(0, len(book.entries), WINDOW):
                entries, results = book.entries[first : first + WINDOW], {}
                for result in self._price(entries):
                    results[result.row] = result
                    watcher.progress("book", (first + len(results)) / len(book.entries))
                for entry in entries:
                    file.write(results[entry.row].to_json().encode() + b"\n")
                    totals.add(results[entry.row])
                    watcher.priced(results[entry.row])
        table = totals.table(self.config.book or "", book.notes)
        table.save(context.folder, "book")
        watcher.tabulated(table)
        total = totals.total()
        total["metrics"]["transitions"] = context.transitions
        return Result.of(plain(self.config), status="ok", notes=table.notes, **total)

    def figures(self, learned: TrainedExerciser) -> dict[str, "Figure"]:
        return {}

    def _price(self, entries: list[BookRow]) -> Iterator[Result]:
        batches = defaultdict(list)
        for entry in entries:
            try:
                with self.context.stage("benchmark"):
                    problem, metrics = self._problem(entry)
            except BadInput as why:
                yield self._failure(entry, str(why))
                continue
            # Contracts share a batch if padding their dates to the longest's wastes little.
            dates, cash, _ = problem.env.schedule(problem.simulator)
            kind = problem.env.payoff, any(cash), math.ceil(4 * math.log2(len(dates) / 51) - 1e-9)
            batches[kind].append((entry, problem, metrics))
        agent = build_agent(self.config.agent)
        for rows in batches.values():
            rows.sort(key=lambda row: _size(row[1]))
            size = 1
            if isinstance(agent, Batching):
                size = agent.together(ExerciseEnv.build(rows[-1][1], self.context.device))
            count = math.ceil(len(rows) / size)
            for index in range(count):
                yield from self._batch(
                    rows[len(rows) * index // count : len(rows) * (index + 1) // count]
                )

    def _problem(self, entry: BookRow) -> tuple[ExerciseProblem, dict[str, Any]]:
        if entry.error:
            raise BadInput(entry.error)
        config, values = plain(self.problem), entry.values
        config["env"]["steps"] = (
            self.config.env.steps if "steps" in (self.config.given or ()) else None
        )
        for name, key in BOOK_KEYS.items():
            config[key.partition(".")[0]][name] = 0.2 if values[name] is None else values[name]
        if paid := [
            pair for pair in values["cash_dividends"] or () if pair[0] <= values["maturity"]
        ]:
            config["simulator"]["cash_dividends"] = paid
        problem = parse(Problem, config)
        metrics: dict[str, Any] = {
            name: values[name] for name in ("quantity", "quote", "check_price") if name in values
        }
        if "quote" in values:
            metrics["implied_vol"] = vol = implied_vol(problem, values["quote"])
            if values["vol"] is None:
                problem = Problem(problem.env, problem.simulator.at_vol(vol))
        return problem, metrics

    def _batch(
        self, rows: list[tuple[BookRow, ExerciseProblem, dict[str, Any]]]
    ) -> Iterator[Result]:
        try:
            priced = Pricer(
                self.context, [problem for _, problem, _ in rows], f"contract{rows[0][0].place}"
            ).price()
        except (BadInput, RunFailed) as why:
            if len(rows) == 1:
                yield self._failure(rows[0][0], str(why))
            else:
                for row in rows:
                    yield from self._batch([row])
            return
        for index, (entry, problem, metrics) in enumerate(rows):
            bounds, figures = (
                {name: each.reshape(-1)[index] for name, each in group.items()}
                for group in (priced.bounds, priced.metrics)
            )
            with self.context.stage("benchmark"):
                known = benchmark(problem, self.config.greeks, LEVELS)
            metrics |= known.beside | figures | {"paths": priced.paths}
            fields = plain_numbers(described(problem, bounds, metrics))
            found = (
                Benchmark(known.name, known.value, known.error, known.own) if known.name else None
            )
            result = self._row(entry, problem, status="ok", benchmark=found, **fields)
            result = with_hyperparameters(result, self.config.agent, priced.policies[""].spec.agent)
            result = beside_benchmark(result, 1e-4 * problem.env.strike, optimal=True)
            yield self._checked(result, problem).within(self.config.eval.max_gap)

    def _checked(self, result: Result, problem: ExerciseProblem) -> Result:
        if (theirs := result.metrics.get("check_price")) is None:
            return result
        tolerance = self.config.tolerance
        tolerance = CHECK_TOLERANCE * problem.env.strike if tolerance is None else tolerance
        kind = "European" if problem.env.exercise == "european" else "continuous-exercise"
        ours = result.metrics.get("european" if kind == "European" else "continuous_exercise")
        passed = ours is not None and abs(theirs - ours) <= tolerance
        breach = (
            f"check_price {theirs:g} is further than {tolerance:g} from the "
            f"{kind} value {ours:.6g}."
            if ours is not None
            else f"there is no {kind} value to check against."
        )
        return replace(
            result,
            metrics=result.metrics | {"check_passed": passed},
            breach=result.breach if passed else breach,
        )

    def _failure(self, entry: BookRow, reason: str) -> Result:
        for name, key in BOOK_KEYS.items():
            reason = reason.replace(key, name)
        return self._row(entry, self.problem, status="failed", error=f"row {entry.row}: {reason}")

    def _row(self, entry: BookRow, problem: ExerciseProblem, **fields: Any) -> Result:
        config = plain(self.config) | plain(problem)
        return Result.of(
            config, id=entry.id, row=entry.row, run_dir=str(self.context.folder), **fields
        )


def _size(problem: ExerciseProblem) -> tuple[int, float]:
    """Its dates and its total variance: contracts that are alike in these batch well."""
    maturity = problem.env.maturity
    return problem.env.steps, problem.simulator.typical_vol(maturity) ** 2 * maturity
