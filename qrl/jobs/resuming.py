"""`resume=`: run the jobs of a folder that have no good result, each from its last checkpoint."""

import shutil
from pathlib import Path
from typing import Any

from qrl.errors import BadInput
from qrl.jobs.arguments import Arguments, key_of
from qrl.jobs.composing import session
from qrl.jobs.requests import load_plugins
from qrl.jobs.sweeps import Outcome, Sweep
from qrl.jobs.task import Task, shortest
from qrl.results.folder import CONFIG, RESULT, find_runs, read_config, read_result
from qrl.results.plan import Plan

ALLOWED = ("plugins", "hydra/launcher", "hydra.launcher")
SCRATCH = ".resumed"  # where the launcher keeps its own files


def resume(arguments: Arguments, task: Task) -> Outcome:
    folder = shortest(Path(arguments.paths("resume")[0]))
    others = [word for word in arguments.overrides if key_of(word) != "resume"]
    if extra := [word for word in others if not key_of(word).startswith(ALLOWED)]:
        raise BadInput(f"resume= runs the jobs as they were asked for, so it takes no {extra[0]}.")
    plan = Plan.read(folder)
    jobs = dict(plan.jobs) or {str(run.relative_to(folder)): {} for run in find_runs(folder)}
    if not jobs:
        raise BadInput(f"there is no run or sweep to resume in {folder}.")
    task.plugins = (arguments.value("plugins") or "").strip("[]").replace(",", " ").split()
    load_plugins(task.plugins)
    task.resumes = True
    for place, planned in jobs.items():
        if (values := _unfinished(folder / place, planned)) is not None:
            task.queue.append((str((folder / place).absolute()), values))

    if list(jobs) == ["."]:
        if task.queue:
            return [task.run(folder, task.queue[0][1], in_sweep=False)], None, []
        task.watcher.finished(result := read_result(folder), [], False)
        return [result], None, []

    launcher = [] if arguments.value("hydra/launcher") else plan.launcher
    numbers = ",".join(map(str, range(len(task.queue)))) or "0"
    words = [*launcher, *others, f"+job={numbers}", f"hydra.sweep.dir={folder / SCRATCH}"]
    with session(Arguments.split([*arguments.flags, *words])) as hydra:
        sweep = Sweep(hydra, task, folder)
        sweep.plan = Plan(plan.words, jobs)
        for place, _ in task.queue:
            Path(place, RESULT).unlink(missing_ok=True)  # that of a failure
        results, notes = sweep.launch(sweep.share_out if task.queue else None)
    if not notes:
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
    return results, folder, notes


def _unfinished(run: Path, planned: dict[str, Any]) -> dict[str, Any] | None:
    """The values to run a job with, unless it has a good result."""
    result = read_result(run) if (run / RESULT).exists() else None
    if result and result.ok:
        return None
    # A job that began has a config with all that its files then filled in.
    if (run / CONFIG).exists() and (run / CONFIG).stat().st_size:
        return read_config(run)
    return planned or (result.config if result else read_config(run))
