"""Running what a command line describes, through Hydra. torch is imported only for a valid job."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.launch.arguments import Arguments
from qrl.launch.requests import values_of
from qrl.launch.resuming import resume
from qrl.launch.session import Session, session
from qrl.launch.sweeps import Sweep
from qrl.launch.task import Task, config_of
from qrl.reports.table import Table
from qrl.results.folder import refuse_if_used
from qrl.results.record import Result
from qrl.results.watching import Watcher


@dataclass(frozen=True)
class Launched:
    """There are no results if a flag only asked for something to be shown."""

    results: list[Result] = field(default_factory=list)
    sweep: Path | None = None  # its folder, if it was one
    notes: list[str] = field(default_factory=list)
    preview: list[Table] = field(default_factory=list)  # of a term sheet, in place of a result


def launch(
    arguments: Arguments, watcher: Watcher, act: Callable[[Any], object] | None = None
) -> Launched:
    """Raises BadInput if nothing could be run. A job that fails is a result that says why."""
    if arguments.folders:
        raise BadInput(
            f"{arguments.folders[0]} is not an override. Write key=value, or run=FOLDER for a run."
        )
    task = Task(watcher, act=act)
    try:
        if arguments.value("resume"):
            return Launched(*resume(arguments, task))
        with session(arguments) as hydra:
            if hydra.show():
                return Launched()
            if hydra.is_sweep():
                return Launched(*Sweep(hydra, task).run())
            if (config := hydra.compose()).get("preview") is True:
                return Launched(preview=previewed(config_of(values_of(config, hydra.overrides))))
            return Launched([_run_one(hydra, config, task)])
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise BadInput(
            f"cannot write a run folder at {error.filename}: {error.strerror}."
        ) from None


def previewed(config: JobConfig) -> list[Table]:
    from qrl.problems.exercise.sheets.preview import preview

    return preview(config)


def _run_one(hydra: Session, config: DictConfig, task: Task) -> Result:
    refuse_if_used(folder := hydra.run_dir(config))
    hydra.run(config, task)
    if task.refusal:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is still empty
        raise task.refusal
    (result,) = task.results.values()
    return result


def configured(overrides: Sequence[str]) -> JobConfig:
    """The config that the overrides describe, with nothing run."""
    with session(Arguments.split(overrides)) as hydra:
        return config_of(values_of(hydra.compose(), hydra.overrides))
