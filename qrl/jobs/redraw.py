"""Plots and reports of runs that are already finished."""

from pathlib import Path

from qrl.jobs.compare import finished_in, repeating, tabulate, with_page
from qrl.jobs.inputs import checked
from qrl.jobs.requests import saved_config
from qrl.reports.run import result_table
from qrl.results.folder import RESULT, read_curve, read_result
from qrl.results.record import Result
from qrl.results.watching import Watcher


def redraw(result: Result) -> None:
    """Adds a run's plots to its folder, from its saved policy, unless they are there."""
    folder = Path(result.run_dir or "")
    if any(folder.glob("*.png")) or result.config.get("book"):
        return
    cpu = {"name": "cpu", "threads": None}
    config = checked(saved_config(folder) | {"run": str(folder), "device": cpu})
    from qrl.jobs.run import Job

    job = Job(config, folder, Watcher())
    assert job.referee.saved
    job.draw(job.referee.saved, read_curve(folder), result)


def report(folder: Path) -> Path:
    """Writes the page of a run or a sweep into its folder, and returns where."""
    from qrl.reports.page import REPORT, write_run

    if (folder / RESULT).exists():
        redraw(result := read_result(folder))
        write_run(folder, result_table(result), result)
    else:
        results, notes = finished_in([folder])
        with_page(
            tabulate(results, folder, notes),
            repeating(folder) or [["compare", str(folder)]],
            draw=True,
        )
    return folder / REPORT
