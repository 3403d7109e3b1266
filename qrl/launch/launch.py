"""Running what a command line describes, through Hydra. torch is imported only for a valid job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.launch.arguments import Arguments
from qrl.launch.composing import session
from qrl.launch.resuming import resume
from qrl.launch.sweeps import Sweep
from qrl.launch.task import Task, config_of, values_of
from qrl.results.record import Result
from qrl.results.watching import Watcher


@dataclass(frozen=True)
class Launched:
    """There are no results if a flag only asked for something to be shown."""

    results: list[Result] = field(default_factory=list)
    sweep: Path | None = None  # its folder, if it was one
    notes: list[str] = field(default_factory=list)


def launch(arguments: Arguments, watcher: Watcher) -> Launched:
    """Raises BadInput if nothing could be run. A job that fails is a result that says why."""
    if arguments.folders:
        raise BadInput(
            f"{arguments.folders[0]} is not an override. Write key=value, or run=FOLDER for a run."
        )
    task = Task(watcher, arguments.config_dir)
    task.find_plugins()
    try:
        if arguments.value("resume"):
            return Launched(*resume(arguments, task))
        with session(arguments) as hydra:
            if hydra.shows():
                return Launched()
            if hydra.sweeps():
                return Launched(*Sweep(hydra, task).run())
            hydra.run(task)
            if task.refusal:
                raise task.refusal
            return Launched(list(task.results.values()))
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise BadInput(
            f"cannot write a run folder at {error.filename}: {error.strerror}."
        ) from None


def configured(overrides: Sequence[str]) -> JobConfig:
    """The config that the overrides describe, with nothing run."""
    arguments = Arguments.split(overrides)
    Task(Watcher(), arguments.config_dir).find_plugins()
    with session(arguments) as hydra:
        return config_of(values_of(hydra.compose(), hydra.overrides))
