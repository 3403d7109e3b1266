"""The plots of a run that is already finished."""

from pathlib import Path

from qrl.launch.inputs import checked
from qrl.launch.requests import saved_config
from qrl.results.folder import read_curve
from qrl.results.record import Result
from qrl.results.watching import Watcher


def redraw(result: Result, kind: str | None = None) -> list[str]:
    """Adds a run's plots to its folder, from its saved policy, unless they are there.

    Returns a note on any that cannot be drawn.
    """
    folder = Path(result.run_dir or "")
    unsaved = result.agent == "outside" or (result.config.get("book") and not result.hedges)
    if any(folder.glob(f"*.{kind or 'png'}")) or unsaved:
        return []
    cpu = {"name": "cpu", "threads": None}
    config = checked(
        saved_config(folder)
        | {"run": str(folder), "device": cpu, "now": {}, "plots": kind, "tensorboard": None}
    )
    from qrl.runs.job import Job

    job = Job(config, folder, Watcher())
    assert job.runner.saved
    return job.draw(job.runner.saved, read_curve(folder), result)
