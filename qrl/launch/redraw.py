"""Plots and reports of runs that are already finished."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from qrl.launch.compare import command_of, finished_in, tabulate, write_page
from qrl.launch.inputs import checked
from qrl.launch.requests import saved_config
from qrl.reports.run import result_table
from qrl.results.folder import RESULT, read_curve, read_result
from qrl.results.record import Result
from qrl.results.watching import Watcher


def redraw(result: Result) -> list[str]:
    """Adds a run's plots to its folder, from its saved policy, unless they are there.

    Returns a note on any that cannot be drawn.
    """
    folder = Path(result.run_dir or "")
    if any(folder.glob("*.png")) or result.config.get("book"):
        return []
    cpu = {"name": "cpu", "threads": None}
    config = checked(saved_config(folder) | {"run": str(folder), "device": cpu, "now": {}})
    from qrl.runs.job import Job

    job = Job(config, folder, Watcher())
    assert job.runner.saved
    return job.draw(job.runner.saved, read_curve(folder), result)


def report(folder: Path, say: Callable[[str], None] = lambda note: None) -> Path:
    """Writes the page of a run or a sweep into its folder, and returns where.

    A plot that fails is a note on the page, and `say` is told of it too.
    """
    from qrl.reports.page import REPORT, write_run

    if (folder / RESULT).exists():
        notes = redraw(result := read_result(folder))
        noted = replace(result, notes=list(dict.fromkeys([*result.notes, *notes])))
        write_run(folder, result_table(noted), result)
    else:
        results, unfinished = finished_in([folder])
        commands = command_of(folder) or [["compare", str(folder)]]
        notes = write_page(tabulate(results, folder, unfinished), commands, draw=True)
    for note in notes:
        say(note)
    return folder / REPORT
