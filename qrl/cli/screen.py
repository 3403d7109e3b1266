"""What the user sees. Results go to standard output, and all else to standard error."""

import json
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from qrl.launch.compare import Comparison
from qrl.reports.run import curve_table, result_table
from qrl.reports.table import Table, printable
from qrl.reports.terminal import show
from qrl.results.record import CurvePoint, Result
from qrl.results.watching import Watcher

STAGES = {
    "critic": "Fitting the control",
    "value": "Learning the value",
    "train": "Learning",
    "evaluate": "Valuing on fresh paths",
    "bound": "Finding the dual bound",
    "benchmark": "Solving the benchmark",
    "plots": "Drawing",
    "greeks": "Replaying for Greeks",
    "endings": "Counting how it ends",
    "log": "Writing a log",
    "book": "Pricing the book",
}
QUIET, QUIET_BOOK = 15.0, 2.0  # the fewest seconds between two lines of progress through a pipe


class Screen(Watcher):
    """Shows progress bars while jobs run, and each result as a table or a line of JSON."""

    def __init__(self, json: bool, training: bool) -> None:
        self.json, self.training, self.plots = json, training, not json
        self.out, self.err = (
            Console(file=sys.stdout, highlight=False),
            Console(stderr=True, highlight=False),
        )
        self.lists_jobs, self.jobs, self.rows, self.failures = True, 0, 0, 0
        self._bars: Progress | None = None
        self._stages: dict[str, TaskID] = {}
        self._began = self._reported = 0.0  # when the job did, and its seconds at the last line

    def say(self, message: str) -> None:
        self._clear()
        self.err.print(printable(message), markup=False, emoji=False, soft_wrap=True)

    def progress(self, stage: str, done: float, remark: str = "") -> None:
        if not self.err.is_terminal:
            self._report(stage, done)
            return
        if self._bars is None:
            columns = TextColumn("{task.description:22}"), BarColumn(24), TimeElapsedColumn()
            self._bars = Progress(
                *columns,
                TextColumn("{task.fields[remark]}"),
                console=self.err,
                transient=True,
                redirect_stdout=False,
            )
            self._bars.start()
        if stage not in self._stages:
            for earlier in self._stages.values():
                self._bars.update(earlier, completed=1)
            self._stages[stage] = self._bars.add_task(STAGES[stage], total=1, remark="")
        self._bars.update(self._stages[stage], completed=min(done, 0.999), remark=remark)

    def _report(self, stage: str, done: float) -> None:
        """With no terminal to redraw, a long job prints a line now and then, ever less often."""
        now = time.monotonic()
        self._began = self._began or now
        spent, least = now - self._began, QUIET_BOOK if stage == "book" else QUIET
        if spent - self._reported >= max(least, spent / 4) and 0 < done < 1:
            self._reported = spent
            self.say(f"{STAGES[stage]}: {done:.0%}, after {spent:.0f} s")

    def finished(self, result: Result, curve: list[CurvePoint], in_sweep: bool) -> None:
        self._clear()
        self.jobs, self._began, self._reported = self.jobs + 1, 0.0, 0.0
        self.failures += bool(result.breach or not result.ok)
        book = result.ok and bool(result.config.get("book")) and not result.hedges
        if self.json and not (book and self.rows):
            print(result.to_json(), file=self.out.file, flush=True)
        if not result.ok:
            self.say(f"error: {result.run_dir} failed: {result.error}")
        elif in_sweep and self.lists_jobs:
            self.say(f"{self.jobs:3}  {result.agent:12} {result.value:<12.6g} {result.run_dir}")
        elif not in_sweep and not self.json:
            if self.training and any(point.value is not None for point in curve):
                show(curve_table(curve).without_empty_columns(), self.out)
            if not (book and self.rows):
                show(result_table(result), self.out)
            self.say(f"Saved in {result.run_dir}")
        elif book:
            self.say(f"The book's total is {result.value:,.6g}. Saved in {result.run_dir}")
        if result.breach:
            self.say(f"error: {result.run_dir}: {result.breach}")
        self.rows = 0

    def priced(self, row: Result) -> None:
        self.rows += 1
        if self.json:
            print(row.to_json(), file=self.out.file)
        if fault := row.error or row.breach:
            self.say(f"error: {row.id}: {'' if row.error else f'row {row.row}: '}{fault}")

    def tabulated(self, tables: list[Table]) -> None:
        self._clear()
        if self.json:
            for note in tables[0].notes[1:]:
                self.say(note)
        else:
            for table in tables:
                show(table, self.out)

    def previewed(self, tables: list[Table]) -> None:
        if self.json:
            print(json.dumps({"preview": [table.record() for table in tables]}), file=self.out.file)
        else:
            for table in tables:
                show(table, self.out)

    def compared(self, comparison: Comparison) -> None:
        if not self.json:
            show(comparison.table, self.out)
        self.say(f"Saved in {comparison.folder}")

    def _clear(self) -> None:
        if self._bars:
            self._bars.stop()
        self._bars, self._stages = None, {}
