"""One job as Hydra's launchers call it, in this process or in another."""

import gc
import math
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.fields import flatten, plain
from qrl.config.job import JobConfig
from qrl.errors import BadInput, one_line
from qrl.launch.arguments import key_of
from qrl.launch.inputs import checked
from qrl.launch.requests import load_plugins, requested
from qrl.results.folder import (
    CONFIG,
    RESULT,
    claim,
    good_result,
    read_config,
    read_request,
    write,
    write_config,
)
from qrl.results.record import Result
from qrl.results.watching import Watcher

REFUSED = "refused"  # the key under which a job's values say why they could not be worked out
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def values_of(composed: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """What the job is asked to run with. It does not raise."""
    keys = [str(key) for key in composed if key != "hydra"]
    own = OmegaConf.masked_copy(composed, keys) if "hydra" in composed else composed
    values: Any = OmegaConf.to_container(own)
    try:
        values = OmegaConf.to_container(own, resolve=True)
        return requested(values, [key_of(word) for word in overrides])
    except (BadInput, OmegaConfBaseException) as error:
        return values | {REFUSED: one_line(error)}


def config_of(values: dict[str, Any]) -> JobConfig:
    if REFUSED in values:
        raise BadInput(values[REFUSED])
    return checked(values)


@dataclass
class Task:
    """A job that fails is a result that says why, so that the others go on."""

    watcher: Watcher
    config_dir: str | None = None
    queue: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # folders and values
    plugins: list[str] = field(default_factory=list)  # those that the queue's jobs need
    resumes: bool = False  # whether the queue's jobs may have begun already
    claims: str | None = None  # a folder, if each call takes jobs from the queue until it is empty
    results: dict[Path, Result] = field(default_factory=dict)  # of those run in this process
    threads: int | None = None  # each job's share, where a launcher does not share them out
    # Variables that a launcher overwrites, as they were before it; None is one that was not set.
    environment: dict[str, str | None] = field(default_factory=dict)
    parent: int = field(default_factory=os.getpid)
    refusal: BadInput | None = None  # of a single run

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"watcher": Watcher(), "results": {}}

    def __call__(self, composed: DictConfig) -> float:
        """Returns the value, for a tuner. That of a job that failed is the worst there is."""
        about = HydraConfig.get()
        for name, value in self.environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.find_plugins()
        in_sweep = about.mode == RunMode.MULTIRUN
        if self.queue:
            load_plugins(self.plugins)
        if self.claims:
            gc.set_threshold(200_000)  # as the command line does, and for the same reason
            for index, (place, values) in enumerate(self.queue):
                if self.parent not in (os.getpid(), os.getppid()):
                    break  # the sweep was killed
                try:
                    Path(self.claims, str(index)).mkdir()
                except FileExistsError:
                    continue
                self.run(shortest(Path(place)), values, in_sweep, about.job.num)
            return math.nan
        if self.queue:
            place, values = self.queue[composed.job]
        else:
            place, values = (
                about.runtime.output_dir,
                values_of(composed, list(about.overrides.task)),
            )
        try:
            result = self.run(
                shortest(Path(place)), values, in_sweep, about.job.num if in_sweep else 0
            )
        except BadInput as refusal:
            # Hydra would print a traceback. It has also made a folder, which is still empty.
            self.refusal = refusal
            with suppress(OSError):
                Path(place).rmdir()
            return math.nan
        direction = OmegaConf.select(about, "sweeper.direction")  # type: ignore[arg-type]
        worst = -math.inf if "maximize" in str(direction) else math.inf
        return worst if result.value is None else result.value

    def find_plugins(self) -> None:
        if self.config_dir and self.config_dir not in sys.path:
            sys.path.append(self.config_dir)

    def run(self, folder: Path, values: dict[str, Any], in_sweep: bool, turn: int = 0) -> Result:
        """Outside a sweep, raises BadInput.

        A cluster starts a pre-empted job again from the top. So a sweep's job that finds itself in
        its folder goes on from its checkpoint, or gives the result if it had got that far.
        """
        curve, ours = [], self.resumes
        try:
            config = config_of(values)
            asked, values = values, plain(config)
            ours = ours or (in_sweep and _began_in(folder, asked, values))
            result = good_result(folder) if ours else None
            if result is None:
                from qrl.runs.job import Job

                threads = self.threads or int(os.environ.get("SLURM_CPUS_PER_TASK", 0))
                job = Job(config, folder, self.watcher, turn, threads)
                folder.mkdir(parents=True, exist_ok=True)
                (write_config if ours else claim)(folder, values)
                (folder / RESULT).unlink(missing_ok=True)  # that of a failure
                ours, drawn = True, self.watcher.plots and not in_sweep
                result = job.run(drawn if config.plots is None else config.plots)
                curve = job.context.curve
        except BrokenPipeError:
            raise
        except Exception as error:  # a user's own env or agent may raise anything
            if not in_sweep and isinstance(error, BadInput):
                raise
            result = failure(values, one_line(error), folder)
            # On a full disk this is lost, and the job then counts as one that never finished.
            with suppress(OSError):
                if not (folder / RESULT).exists() and (ours or not (folder / CONFIG).exists()):
                    folder.mkdir(parents=True, exist_ok=True)
                    write(folder / RESULT, result.to_json(indent=2))
        self.results[folder.absolute()] = result
        self.watcher.finished(result, curve, in_sweep)
        return result


def _began_in(folder: Path, asked: dict[str, Any], values: dict[str, Any]) -> bool:
    """Whether the folder's config is this job's, or was claimed and never written.

    Keys that were left null do not count: a fit on another machine may round them otherwise.
    """
    if not (folder / CONFIG).exists():
        return False
    if not (folder / CONFIG).stat().st_size:
        return not (folder / RESULT).exists()
    given = flatten(asked)
    keys = {
        key: value
        for key, value in flatten(values).items()
        if value is None or given.get(key) is not None
    }
    return any(
        all(saved.get(key) == value for key, value in keys.items())
        for saved in (flatten(read_request(folder)), flatten(read_config(folder)))
    )


def failure(values: dict[str, Any], error: str, folder: Path) -> Result:
    # A refused config may hold anything, and JSON has no NaN.
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): finite(item) for key, item in value.items() if key != REFUSED}
        if isinstance(value, list):
            return [finite(item) for item in value]
        fits = (
            value is None
            or isinstance(value, int | str)
            or (isinstance(value, float) and math.isfinite(value))
        )
        return value if fits else str(value)

    return Result.of(finite(values), status="failed", error=error, run_dir=str(folder))


def shortest(folder: Path) -> Path:
    folder = folder.absolute()
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
