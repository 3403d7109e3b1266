"""`resume=`: run the jobs of a folder that have no good result, each from its last checkpoint."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from qrl.errors import BadInput
from qrl.launch.arguments import Arguments, key_of
from qrl.launch.requests import Values, load_plugins, plugins_of
from qrl.launch.saved_jobs import saved_job_config
from qrl.launch.session import Session, session
from qrl.launch.sweeps import Outcome, Sweep
from qrl.launch.task import Task, absolute, shortest
from qrl.results.folder import (
    RESULT,
    find_runs,
    good_result,
    read_request,
    read_result,
)
from qrl.results.plan import Plan
from qrl.results.record import Result

# Overrides that say how the jobs are run, and not what they are or where their folders lie.
ALLOWED = (
    *("plugins", "hydra/launcher", "hydra.launcher", "hydra/callbacks", "hydra.callbacks"),
    *("hydra.job.", "hydra/job_logging", "hydra/hydra_logging", "hydra.verbose"),
    *("hydra.searchpath", "hydra.output_subdir"),
)
ON_THIS_MACHINE = (".BasicLauncher", ".JoblibLauncher", ".LocalLauncher")


def resume(arguments: Arguments, task: Task) -> Outcome:
    folder = shortest(Path(arguments.paths("resume")[0]))
    others = [_as_list(word) for word in arguments.overrides if key_of(word) != "resume"]
    if extra := [word for word in others if not key_of(word).startswith(ALLOWED)]:
        raise BadInput(f"resume= runs the jobs as they were asked for, so it takes no {extra[0]}.")
    plan = Plan.read(folder)
    jobs = dict(plan.jobs) or {str(run.relative_to(folder)): {} for run in find_runs(folder)}
    if not jobs:
        raise BadInput(f"there is no run or sweep to resume in {folder}.")
    task.resumes = True
    for place, planned in jobs.items():
        if (values := _unfinished(folder / place, planned)) is not None:
            task.saved_jobs[str(absolute(folder / place))] = values

    chosen = arguments.value("hydra/launcher")
    words = [*([] if chosen else plan.replayed), *others, f"hydra.sweep.dir={folder}"]
    with session(Arguments.split([*arguments.flags, *words])) as hydra:
        task.plugins = plugins_of(hydra.compose())  # the command's own: a folder names none
        load_plugins(task.plugins)
        if list(jobs) == ["."]:
            return [_resume_run(hydra, task, folder)], None, []
        sweep = Sweep(hydra, task, folder)
        if not chosen:
            # The folder may also hold several sweeps, each with a launcher of its own.
            above = {parent for place in task.saved_jobs for parent in Path(place).parents}
            typed = {key_of(word) for word in others}
            for parent in sorted(above):
                if parent.is_relative_to(absolute(folder)):
                    _refuse_other_launcher(shortest(parent), sweep.plan.launcher, typed)
        sweep.plan = replace(plan, jobs=jobs)
        for place in task.saved_jobs:
            Path(place, RESULT).unlink(missing_ok=True)  # that of a failure
        return sweep.resume()


def _as_list(word: str) -> str:
    """`plugins=a,b` names two modules: there is nothing to sweep over."""
    key, _, value = word.partition("=")
    return f"{key}=[{value.strip('[]')}]" if key == "plugins" else word


def _resume_run(hydra: Session, task: Task, folder: Path) -> Result:
    """The folder of a single run."""
    if not task.saved_jobs:
        task.watcher.finished(result := read_result(folder), [], False)
        return result
    ((place, values),) = task.saved_jobs.items()
    hydra.run(saved_job_config(hydra.compose(), place, values), task)
    if task.refusal:
        raise task.refusal
    return task.results[Path(place)]


def _refuse_other_launcher(folder: Path, launcher: dict[str, Any], typed: set[str]) -> None:
    """A cluster's jobs must not fall back on this machine, nor go there without their settings.

    `launcher` is what could safely be replayed from the folder, with the `typed` keys over it.
    """
    plan, target = Plan.read(folder), str(launcher["_target_"])
    was = str(plan.launcher.get("_target_", ""))
    named = [word for word in plan.words if key_of(word) == "hydra/launcher"]
    lost = [word for word in named[-1:] if word not in plan.replayed]
    if not lost and was not in ("", target) and not was.endswith(".BasicLauncher"):
        lost = [was.rpartition(".")[2]]
    if not lost and not target.endswith(ON_THIS_MACHINE):
        keys = {key_of(word) for word in plan.words if word not in plan.replayed}
        if was == target:
            keys |= {
                f"hydra.launcher.{name}"
                for name, value in plan.launcher.items()
                if launcher.get(name) != value
            }
        lost = sorted(key for key in keys - typed if key.startswith("hydra.launcher."))
    if lost:
        raise BadInput(
            f"the sweep in {folder} was launched with {', '.join(lost)}, which resume= does not "
            "take from a folder. Give hydra/launcher=NAME again, with its settings and any "
            "--config-dir. To run the jobs on this machine, give hydra/launcher=basic."
        )


def _unfinished(run: Path, planned: Values) -> Values | None:
    """The values to run a job with, unless it has a good result."""
    if good_result(run):
        return None
    # A job that began has a config with all that its files then filled in.
    with suppress(BadInput):
        return read_request(run)
    if planned:
        return planned
    return read_result(run).config if (run / RESULT).exists() else read_request(run)
