"""Runs a book: its contracts are learned and valued in batches, and each distinct one once."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qrl.agents.protocol import Batching
from qrl.config.agents import CRITIC, AgentConfig
from qrl.config.fields import plain
from qrl.config.price_models import GbmConfig
from qrl.contracts.term_sheet import SheetContract
from qrl.data.book_rows import BookRow
from qrl.errors import BadInput, RunFailed
from qrl.problems.exercise.benchmark.selection import references
from qrl.problems.exercise.books.quick_passes import LONG_BOOK, QuickPass, fine_enough, quick_pass
from qrl.problems.exercise.books.rows import RowProblem, in_columns_terms, problem_of
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.pricer import Priced, Pricer, TrainedExerciser
from qrl.problems.exercise.runner import bound_fields, described, with_greeks
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.exercise.sheets.plain import priced_without_right
from qrl.reports.book import BookReport
from qrl.reports.book_totals import Holding
from qrl.results.agreement import beside_benchmark
from qrl.results.folder import ROWS, writing
from qrl.results.record import Benchmark, Result
from qrl.results.reference import Reference
from qrl.results.watching import Watcher
from qrl.runs.build import build_agent
from qrl.runs.hyperparameters import with_hyperparameters
from qrl.runs.runner import Runner, plain_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WINDOW = 1000  # rows that are sorted into batches together
# Of each row's tree, in a short book and a long one. They are out by 2e-6 and 1e-5 strikes.
LEVELS, FEWER_LEVELS, GREEKS_LEVELS = 16_000, 3_000, 4_000
CHECK_TOLERANCE = 5e-4  # of the strike

Outcome = Result | str  # of one contract, or why it has none
Valued = tuple[ExerciseProblem, Outcome]


class BookRunner(Runner[TrainedExerciser]):
    problem: ExerciseProblem

    def run(self) -> Result:
        book, context, self.keys = self.config.contracts, self.context, plain(self.config)
        self.levels = FEWER_LEVELS if len(book.entries) >= LONG_BOOK else LEVELS
        report = BookReport(self.config.greeks)
        watcher, context.watcher, self.batches = context.watcher, Watcher(), 0
        with writing(context.folder / ROWS) as file:
            for first in range(0, len(book.entries), WINDOW):
                entries, outcomes = book.entries[first : first + WINDOW], {}
                with context.stage("benchmark"):
                    posed = [self._posed(entry) for entry in entries]
                problems = {each.problem: None for each in posed if isinstance(each, RowProblem)}
                for problem, outcome in self._price(list(problems)):
                    outcomes[problem] = outcome
                    done = first + len(entries) * len(outcomes) / len(problems)
                    watcher.progress("book", done / len(book.entries))
                holdings = []
                for entry, each in zip(entries, posed, strict=True):
                    outcome = outcomes[each.problem] if isinstance(each, RowProblem) else each
                    result = self._row(entry, each, outcome)
                    holdings.append(Holding(result, id(outcome), entry.underlying))
                    file.write(result.to_json().encode() + b"\n")
                    watcher.priced(result)
                report.add(holdings)
        tables = report.save(context.folder, self.config.book or "", book.notes)
        watcher.tabulated(tables)
        total = report.total()
        total["metrics"]["transitions"] = context.transitions
        return Result.of(self.keys, status="ok", notes=report.notes(book.notes), **total)

    def figures(self, learned: TrainedExerciser) -> dict[str, "Figure"]:
        return {}

    def _posed(self, entry: BookRow) -> RowProblem | Outcome:
        if entry.shares:
            return self._shares(entry)
        env = self.keys["env"] | ({} if "steps" in self.config.typed else {"steps": None})
        try:
            return problem_of(entry, self.config.contracts, env, self.keys["simulator"])
        except BadInput as why:
            return str(why)

    def _shares(self, entry: BookRow) -> Outcome:
        if not isinstance(spot := entry.market["spot"], float) or spot <= 0:
            return f"the spot of shares must be one number above 0, not {spot}."
        metrics: dict[str, float] = {"shares": True}
        if self.config.greeks:
            for name in GbmConfig.greeks:
                metrics |= {name: float(name == "delta"), f"{name}_stderr": 0.0}
        env = self.keys["env"] | dict.fromkeys(("payoff", "strike", "maturity", "steps"))
        return Result.of(
            self.keys | {"env": env, "simulator": self.keys["simulator"] | {"spot": spot}},
            status="ok",
            value=spot,
            stderr=0.0,
            interval=(spot, spot),
            benchmark=Benchmark("spot", spot, 0.0),
            metrics=metrics | {"continuous_exercise": spot},
            caption="one share",
            unit=spot,
        )

    def _price(self, problems: list[ExerciseProblem], tries: int = 0) -> Iterator[Valued]:
        alike, unfinished = defaultdict(list), dict.fromkeys(problems)
        for problem in problems:
            contract, market = problem.env, problem.simulator
            if (
                contract.sheet
                or type(market) is not GbmConfig
                or market.curves
                or market.assets > 1
            ):
                del unfinished[problem]
                yield from self._batch([problem])
                continue
            # Contracts share a batch if padding their dates to the longest's wastes little.
            dates, cash, _ = contract.schedule(market)
            length = math.ceil(math.log(len(dates) / 51, 5 if tries else 1.59) - 1e-9)
            quick = quick_pass(self.config, problem, tries)
            alike[quick, contract.payoff, contract.exercise, any(cash), length].append(problem)
        for (quick, *_), group in alike.items():
            agent = build_agent(quick.agent(self.config.agent) if quick else self.config.agent)
            group.sort(key=_size)
            size = 1
            if isinstance(agent, Batching):
                size = agent.together(ExerciseEnv.build(group[-1], self.context.device))
            count = math.ceil(len(group) / size)
            for index in range(count):
                part = group[len(group) * index // count : len(group) * (index + 1) // count]
                for problem, outcome in self._batch(part, quick):
                    del unfinished[problem]
                    yield problem, outcome
        if unfinished:
            yield from self._price(list(unfinished), tries + 1)

    def _agent(self, problem: ExerciseProblem) -> AgentConfig:
        """Unless one was chosen, fqi takes the rows that are not lognormal puts and calls."""
        plain_option = not problem.env.sheet and problem.simulator.one_factor
        default = "agent" not in self.config.typed and self.config.agent.name == "lsm"
        return CRITIC if default and not plain_option else self.config.agent

    def _batch(
        self, problems: list[ExerciseProblem], quick: QuickPass | None = None
    ) -> Iterator[Valued]:
        """A quick pass leaves out the contracts that it does not price finely enough."""
        self.batches, asked = self.batches + 1, self._agent(problems[0])
        agent, paths = (quick.agent(asked), quick.paths) if quick else (asked, 0)
        try:
            pricer = Pricer(self.context, problems, f"batch{self.batches}", agent, paths)
            contract = pricer.env.contract
            undecided = isinstance(contract, SheetContract) and not contract.sheet.decisions.any()
            priced = priced_without_right(pricer) if undecided else pricer.price()
        except (BadInput, RunFailed) as why:
            if quick:
                return
            if len(problems) == 1:
                yield problems[0], str(why)
            else:
                for problem in problems:
                    yield from self._batch([problem])
            return
        fine = fine_enough(priced.bounds, problems) if quick else [True] * len(problems)
        kept = {index: problem for index, problem in enumerate(problems) if fine[index]}
        with self.context.stage("benchmark"):
            known = iter(() if problems[0].env.sheet else references([*kept.values()], self.levels))
        for index, problem in kept.items():
            own = priced
            if len(problems) > 1:
                bounds, metrics = (
                    {name: each.reshape(-1)[index] for name, each in group.items()}
                    for group in (priced.bounds, priced.metrics)
                )
                own = replace(priced, bounds=bounds, metrics=metrics)
            result = (
                self._of_sheet(pricer, own)
                if problem.env.sheet
                else self._of_option(problem, own, next(known))
            )
            result = with_hyperparameters(result, asked, priced.policies[""].spec.agent)
            yield problem, result.within(self.config.eval.max_gap)

    def _result(self, problem: ExerciseProblem, **fields: Any) -> Result:
        config = self.keys | plain(problem) | {"agent": plain(self._agent(problem))}
        return Result.of(config, status="ok", **plain_numbers(fields))

    def _of_option(self, problem: ExerciseProblem, priced: Priced, known: Reference) -> Result:
        if self.config.greeks:
            with self.context.stage("benchmark"):
                known = with_greeks(known, problem, GREEKS_LEVELS)
        metrics = known.beside | priced.metrics | {"paths": priced.paths}
        found = Benchmark(known.name, known.value, known.error, known.own) if known.name else None
        result = self._result(
            problem, benchmark=found, **described(problem, priced.bounds, metrics)
        )
        return beside_benchmark(result, 1e-4 * problem.env.strike, optimal=True)

    def _of_sheet(self, pricer: Pricer, priced: Priced) -> Result:
        metrics = priced.metrics | {"paths": priced.paths, "dates": pricer.env.steps}
        fields = bound_fields(priced.bounds, metrics, float(pricer.env.unit))
        return self._result(pricer.problems[0], minimise=pricer.env.contract.side < 0, **fields)

    def _row(self, entry: BookRow, posed: RowProblem | Outcome, outcome: Outcome) -> Result:
        place: dict[str, Any] = {
            "id": entry.id,
            "row": entry.row,
            "run_dir": str(self.context.folder),
        }
        if isinstance(outcome, str):
            error = f"row {entry.row}: {in_columns_terms(outcome)}"
            return Result.of(self.keys, status="failed", error=error, **place)
        metrics = outcome.metrics | {"quantity": entry.quantity, "multiplier": entry.multiplier}
        if not isinstance(posed, RowProblem):
            return replace(outcome, metrics=metrics, **place)
        notes = [*outcome.notes, *posed.notes]
        result = replace(outcome, metrics=metrics | posed.metrics, notes=notes, **place)
        return self._checked(result, posed.problem) if "check_price" in posed.metrics else result

    def _checked(self, result: Result, problem: ExerciseProblem) -> Result:
        theirs, tolerance = result.metrics["check_price"], self.config.tolerance
        tolerance = CHECK_TOLERANCE * result.unit if tolerance is None else tolerance
        kind, ours = "continuous-exercise value", result.metrics.get("continuous_exercise")
        if problem.env.sheet:
            low, high = result.interval or (result.value or 0.0,) * 2
            kind, ours = "nearer end of the interval,", min(max(theirs, low), high)
        elif problem.env.exercise == "european":
            kind, ours = "European value", result.metrics.get("european")
        passed = ours is not None and abs(theirs - ours) <= tolerance
        breach = (
            f"check_price {theirs:g} is further than {tolerance:g} from the {kind} {ours:.6g}."
            if ours is not None
            else f"there is no {kind} to check against."
        )
        return replace(
            result,
            metrics=result.metrics | {"check_passed": passed},
            breach=result.breach if passed else breach,
        )


def _size(problem: ExerciseProblem) -> tuple[int, float]:
    """Its dates and its total variance: contracts that are alike in these batch well."""
    maturity = problem.env.maturity
    return problem.env.steps, problem.simulator.typical_vol(maturity) ** 2 * maturity
