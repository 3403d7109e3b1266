"""Running what a command line describes, through Hydra. torch is imported only for a valid job."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.fields import parse, plain
from qrl.config.job import JobConfig
from qrl.errors import BadInput, one_line
from qrl.jobs.arguments import Arguments, key_of
from qrl.jobs.composing import run_hydra
from qrl.jobs.saved import over_saved_run
from qrl.jobs.watching import Watcher
from qrl.results.folder import RESULT, claim, write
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
            self.refused.append((folder, _failure(values, one_line(error), folder)))
            return float("inf")

        self.report_refusals()
        plots = self.watcher.plots and not self.sweep if config.plots is None else config.plots
        try:
            result = job.run(folder, plots)
        except (RuntimeError, MemoryError, BadInput) as error:
            result = _failure(plain(config), one_line(error), folder)
            write(folder / RESULT, result.to_json(indent=2))
            if isinstance(error, BadInput):
                self.refused.append((folder, result))
                return float("inf")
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
    try:
        run_hydra(arguments, launched.task)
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
