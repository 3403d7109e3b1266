"""Setting runs side by side: those of a new sweep, or finished ones."""

from dataclasses import dataclass, replace
from pathlib import Path

from qrl.errors import BadInput
from qrl.jobs.arguments import Arguments
from qrl.jobs.watching import Watcher
from qrl.reports.comparison import comparison_table
from qrl.reports.table import Table
from qrl.results.folder import find_results, new_name
from qrl.results.record import Result


@dataclass(frozen=True)
class Comparison:
    results: list[Result]
    table: Table
    folder: Path  # where the table was written


def tabulate(results: list[Result], folder: Path, notes: list[str]) -> Comparison:
    table = comparison_table(results)
    table = replace(table, notes=table.notes + notes)
    folder.mkdir(parents=True, exist_ok=True)
    table.save(folder, "comparison")
    return Comparison(results, table, folder)


def compare(arguments: Arguments, watcher: Watcher) -> Comparison:
    if not arguments.folders:
        from qrl.jobs.launch import launch

        launched = launch(replace(arguments, flags=[*arguments.flags, "-m"]), watcher)
        if launched.sweep is None:
            raise BadInput("nothing was run, so there is nothing to compare.")
        return tabulate(launched.results, launched.sweep, [])
    if extra := arguments.overrides + arguments.flags:
        raise BadInput(
            f"compare takes finished runs or overrides, not both: {arguments.folders[0]} and "
            f"{extra[0]}."
        )
    results, unfinished = find_results(arguments.folders)
    for result in results:
        watcher.finished(result, [], True)
    notes = [f"{run} never finished, and is left out." for run in unfinished]
    return tabulate(results, Path("outputs", new_name()), notes)
