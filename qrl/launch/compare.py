"""Setting runs side by side: those of a new sweep, or finished ones."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from qrl.config.fields import Choice, Number
from qrl.config.job import PLOT_FORMATS
from qrl.errors import BadInput
from qrl.launch.arguments import Arguments, key_of
from qrl.reports.comparison import comparison_table
from qrl.reports.curves import curves_table
from qrl.reports.drawing import noting_failure
from qrl.reports.pools import pooled
from qrl.reports.summary import summary_table
from qrl.reports.table import Table
from qrl.results.folder import find_results, new_name, write
from qrl.results.plan import Plan
from qrl.results.record import Result
from qrl.results.watching import Watcher


@dataclass(frozen=True)
class Comparison:
    results: list[Result]
    table: Table
    folder: Path  # where the table and the report were written


def tabulate(results: list[Result], folder: Path, notes: list[str]) -> Comparison:
    table = comparison_table(pools := pooled(results))
    table = replace(table, notes=notes + table.notes)
    folder.mkdir(parents=True, exist_ok=True)
    table.save(folder, "comparison")
    write(folder / "summary.tex", summary_table(pools).latex())
    with noting_failure("the learning curves", table.notes):
        write(folder / "learning_curves.csv", curves_table(pools).csv())
    return Comparison(results, table, folder)


def write_page(
    comparison: Comparison, commands: list[list[str]], draw: bool, kind: str | None
) -> list[str]:
    """With `draw`, the policies that the page features are plotted first, which needs torch.

    Returns a note on any plot that cannot be drawn. The page has those too.
    """
    from qrl.reports.page import featured, write_comparison

    pools, notes = pooled(comparison.results), list[str]()
    if draw:
        from qrl.launch.redraw import redraw

        for result in featured(pools):
            with noting_failure(f"the policy in {result.run_dir}", notes):
                notes += [f"{result.run_dir}: {note}" for note in redraw(result, kind)]
    table = replace(comparison.table, notes=comparison.table.notes + notes)
    return notes + write_comparison(comparison.folder, table, pools, commands, kind)


def with_page(
    comparison: Comparison, commands: list[list[str]], draw: bool, kind: str | None
) -> Comparison:
    """Whatever of the page fails, the table is kept, and says so."""
    notes: list[str] = []
    with noting_failure("the page", notes):
        notes += write_page(comparison, commands, draw, kind)
    if not notes:
        return comparison
    table = replace(comparison.table, notes=comparison.table.notes + notes)
    table.save(comparison.folder, "comparison")
    return replace(comparison, table=table)


def plot_format(arguments: Arguments) -> str | None:
    """Any that was asked for beside PNG."""
    typed = arguments.value("plots")
    if typed is None or typed.lower() in ("true", "false", "null"):
        return None
    return str(Choice(PLOT_FORMATS).read("plots", typed))


def command_of(folder: Path) -> list[list[str]]:
    """The command of the sweep in a folder, if there is one. It would write to a new folder."""
    words = [
        word
        for word in Plan.read(folder).words
        if word not in ("-m", "--multirun") and key_of(word) != "hydra.sweep.dir"
    ]
    return [["compare", *words]] if words else []


def compare(arguments: Arguments, watcher: Watcher) -> Comparison | None:
    """There is none if a flag only asked for something to be shown."""
    if not arguments.folders:
        from qrl.launch.launch import launch

        launched = launch(replace(arguments, flags=[*arguments.flags, "-m"]), watcher)
        if not launched.results:
            return None
        folder = launched.sweep or Path("outputs", new_name())
        return with_page(
            tabulate(launched.results, folder, launched.notes),
            command_of(folder),
            watcher.plots,
            plot_format(arguments),
        )
    if extra := [
        word
        for word in arguments.overrides + arguments.flags
        if key_of(word) not in ("eval.max_gap", "plots")
    ]:
        raise BadInput(
            f"compare takes finished runs or overrides, not both: {arguments.folders[0]} "
            f"and {extra[0]}."
        )
    results, notes = finished_in(arguments.folders)
    if typed := arguments.value("eval.max_gap"):
        max_gap: str | float = typed
        with suppress(ValueError):
            max_gap = float(typed)
        limit = Number(0, 1e15).read("eval.max_gap", max_gap)
        results = [replace(result, breach=None).within(limit) for result in results]
    for result in results:
        watcher.finished(result, [], True)
    commands = [
        ["compare", *arguments.words],
        *(words for folder in arguments.folders[:20] for words in command_of(folder)),
    ]
    return with_page(
        tabulate(results, Path("outputs", new_name()), notes),
        commands,
        False,
        plot_format(arguments),
    )


def finished_in(folders: list[Path]) -> tuple[list[Result], list[str]]:
    """The results, and a note of any jobs that have none."""
    results, unfinished = find_results(folders)
    planned = {folder / place for folder in folders for place in Plan.read(folder).jobs}
    missing = sorted({*unfinished, *planned} - {Path(result.run_dir or "") for result in results})
    note = (
        f"{len(missing):,} job(s) never finished, and are left out. resume=FOLDER runs them. "
        "The first is "
    )
    return results, [f"{note}{run}." for run in missing[:1]]
