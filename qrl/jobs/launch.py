"""Running what a command line describes, through Hydra. torch is imported only for a valid job."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.fields import parse, plain, unknown_key
from qrl.config.job import JobConfig
from qrl.errors import BadInput, RunFailed
from qrl.jobs.arguments import Arguments, key_of
from qrl.jobs.saved import over_saved_run
from qrl.jobs.watching import Watcher
from qrl.results.folder import RESULT, claim, new_name, write
from qrl.results.record import Result


@dataclass
class Launched:
    """The results so far. `sweep` is the sweep's folder, if it is one."""

    watcher: Watcher
    results: list[Result] = field(default_factory=list)
    sweep: Path | None = None
    refused: list[tuple[Path, Result]] = field(default_factory=list)

    def task(self, composed: DictConfig) -> float:
        """One job, as Hydra calls it. In a sweep, one that fails does not stop the others."""
        about = HydraConfig.get()
        folder = _shortest(Path(about.runtime.output_dir))
        if about.mode == RunMode.MULTIRUN:
            self.sweep = _shortest(Path(about.sweep.dir).absolute())
        values: Any = OmegaConf.to_container(composed)
        try:
            values = OmegaConf.to_container(composed, resolve=True)
            typed = [key_of(word) for word in about.overrides.task]
            config = (
                over_saved_run(values, typed) if values.get("run") else parse(JobConfig, values)
            )
            from qrl.jobs.run import Job

            job = Job(config, self.watcher)
            claim(folder, plain(config))
        except (BadInput, OmegaConfBaseException) as error:
            if not self.sweep:
                _remove_if_empty(folder)
                raise
            self.refused.append((folder, _failure(values, _one_line(error), folder)))
            return float("inf")

        self.report_refusals()
        plots = self.watcher.plots and not self.sweep if config.plots is None else config.plots
        try:
            result = job.run(folder, plots)
        except (RuntimeError, MemoryError, BadInput) as error:
            result = _failure(plain(config), _one_line(error), folder)
            write(folder / RESULT, result.to_json(indent=2))
            if isinstance(error, BadInput) and not self.sweep:
                raise
        self.results.append(result)
        self.watcher.finished(result, job.curve, self.sweep is not None)
        return float("inf") if result.value is None else result.value

    def report_refusals(self) -> None:
        """They are held back until a job has run: if none does, the whole command was bad input."""
        for folder, result in self.refused:
            if not any(folder.iterdir()):
                write(folder / RESULT, result.to_json(indent=2))
            self.results.append(result)
            self.watcher.finished(result, [], True)
        self.refused.clear()


def launch(arguments: Arguments, watcher: Watcher) -> Launched:
    """Raises BadInput if nothing could be run. A job that fails is a result that says why."""
    if arguments.folders:
        raise BadInput(
            f"{arguments.folders[0]} is not an override. Write key=value, or run=FOLDER for a run."
        )
    launched = Launched(watcher)
    OmegaConf.register_new_resolver("qrl_folder", _constant(new_name()), replace=True)
    try:
        with _as_hydra_program(arguments.for_hydra()):
            hydra.main("pkg://qrl.conf", "config", "1.3")(_task_of(launched))()
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error) from None
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise BadInput(
            f"cannot write a run folder at {error.filename}: {error.strerror}."
        ) from None
    if launched.refused and not launched.results:
        for folder, _ in launched.refused:
            _remove_if_empty(folder)
        if launched.sweep and [path.name for path in launched.sweep.iterdir()] == ["multirun.yaml"]:
            (launched.sweep / "multirun.yaml").unlink()
            launched.sweep.rmdir()
        raise BadInput(launched.refused[0][1].error)
    launched.report_refusals()
    return launched


def _task_of(launched: Launched) -> Any:
    def task(composed: DictConfig) -> float:
        return launched.task(composed)

    return task


def _constant(name: str) -> Any:
    return lambda *_: name


@contextmanager
def _as_hydra_program(arguments: list[str]) -> Iterator[None]:
    """hydra.main reads sys.argv, and owns a global that a calling Hydra program may be using."""
    argv, outer, environment = sys.argv, GlobalHydra.instance().hydra, os.environ.copy()
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["qrl", *arguments], "1"
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        sys.argv, GlobalHydra.instance().hydra = argv, outer
        if "HYDRA_FULL_ERROR" not in environment:
            del os.environ["HYDRA_FULL_ERROR"]


def _explain(error: Exception) -> BadInput:
    """One line in place of Hydra's several."""
    message, cause = str(error), error.__cause__
    named = re.search(r"'([^']*)'", message)
    name = named[1] if named else ""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = name.rpartition("/")
        return BadInput(f"{group} must be one of {', '.join(error.options)}, not {option}.")
    if isinstance(error, OverrideParseException):
        return BadInput(f"cannot read the override {error.override}: {_one_line(error)}")
    if message.startswith("Ambiguous value"):
        return BadInput(f"{name} is a sweep, so it needs -m. Write a list as [a,b].")
    if message.startswith("Could not override"):
        parent = getattr(cause, "parent_node", None)
        return unknown_key(name, map(str, parent) if isinstance(parent, DictConfig) else [])
    return BadInput(" ".join(_one_line(fault) for fault in (error, cause) if fault))


def _one_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    key = getattr(error, "full_key", None)
    if isinstance(error, RuntimeError) and not isinstance(error, RunFailed):
        key = type(error).__name__
    return f"{key}: {line}" if key else line


def _failure(config: dict[str, Any], error: str, folder: Path) -> Result:
    # A refused config may hold anything, and JSON has no NaN.
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return [finite(item) for item in value]
        return str(value) if isinstance(value, float) and value - value != 0 else value

    return Result.of(finite(config), status="failed", error=error, run_dir=str(folder))


def _shortest(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
