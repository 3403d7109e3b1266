"""One job as Hydra's launchers call it, in this process or in another."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, chdir, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from qrl.config.fields import flatten, plain
from qrl.config.job import JobConfig
from qrl.errors import BadInput, one_line
from qrl.launch.inputs import checked
from qrl.launch.requests import REFUSED, Values, as_typed, load_plugins, values_of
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

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
ONE_PREVIEW = "preview=true shows one contract, so it cannot be given to a sweep."


def config_of(values: Values) -> JobConfig:
    """The checked config. Raises BadInput."""
    if REFUSED in values:
        raise BadInput(values[REFUSED])
    return checked(values)


@dataclass
class Task:
    """Hydra's task function. A job that fails is a result that says why, so the others go on."""

    watcher: Watcher
    # The values of jobs that are not composed, such as resumed ones, by their absolute folders.
    saved_jobs: dict[str, Values] = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)  # the modules that such jobs need
    resumes: bool = False  # whether those jobs may have begun already
    results: dict[Path, Result] = field(default_factory=dict)  # of those run in this process
    threads: int | None = None  # each job's share, where a launcher does not share them out
    # Variables that a launcher overwrites, as they were before it; None is one that was not set.
    environment: dict[str, str | None] = field(default_factory=dict)
    # Under hydra.job.chdir, where the command was typed: relative paths are read from there.
    original_cwd: Path | None = None
    refusal: BadInput | None = None  # of a single run
    act: Callable[[Any], object] | None = None  # the policy of agent=outside

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"watcher": Watcher(), "results": {}}

    def __call__(self, composed: DictConfig) -> float:
        """Returns the value, for a tuner or a callback. A failure's is the worst there is."""
        hydra = HydraConfig.get()
        for name, value in self.environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.original_cwd = Path(hydra.runtime.cwd) if hydra.job.chdir else None
        folder, in_sweep = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
        with self._in_original_cwd():
            load_plugins(self.plugins)
            values = self.saved_jobs.get(str(folder))
            if values is None:
                values = values_of(composed, as_typed(hydra.overrides.task))
        if not hydra.job.chdir:
            folder = shortest(folder)
        try:
            result = self.run(folder, values, in_sweep, hydra.job.num if in_sweep else 0)
        except BadInput as refusal:
            self.refusal = refusal  # if it were raised, Hydra would print more than its one line
            return math.nan
        direction = OmegaConf.select(hydra, "sweeper.direction")  # type: ignore[arg-type]
        worst = -math.inf if "maximize" in str(direction) else math.inf
        return worst if result.value is None else result.value

    def run(self, folder: Path, values: Values, in_sweep: bool, number: int = 0) -> Result:
        """Checks the values, and runs the job in the folder. Outside a sweep, raises BadInput.

        A cluster starts a pre-empted job again from the top. So a sweep's job that finds itself in
        its folder goes on from its checkpoint, or gives the result if it had got that far.
        """
        curve, ours = [], self.resumes
        try:
            config = self._read_inputs(values)
            asked, values = values, plain(config)
            ours = ours or (in_sweep and _began_in(folder, asked, values))
            result = good_result(folder) if ours else None
            if result is None:
                from qrl.runs.job import Job

                threads = self.threads or int(os.environ.get("SLURM_CPUS_PER_TASK", 0))
                job = Job(config, folder, self.watcher, number, threads)
                folder.mkdir(parents=True, exist_ok=True)
                (write_config if ours else claim)(folder, values)
                (folder / RESULT).unlink(missing_ok=True)  # that of a failure
                ours, drawn = True, self.watcher.plots and not in_sweep
                result = job.run(drawn if config.plots is None else bool(config.plots))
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
        self.results[absolute(folder)] = result
        self.watcher.finished(result, curve, in_sweep)
        return result

    def _read_inputs(self, values: Values) -> JobConfig:
        with self._in_original_cwd():
            config = config_of(values)
        if config.preview:
            raise BadInput(ONE_PREVIEW)
        if config.agent.name == "outside":
            if not self.act:
                raise BadInput("agent=outside is a policy of your own. Score it with qrl.evaluate.")
            config = replace(config, agent=replace(config.agent, recorded=self.act))
        if config.run and self.original_cwd:  # the one input that is read while the job runs
            config = replace(config, run=str(self.original_cwd / config.run))
        return config

    def _in_original_cwd(self) -> AbstractContextManager[None]:
        return chdir(self.original_cwd) if self.original_cwd else nullcontext()


def _began_in(folder: Path, asked: Values, values: Values) -> bool:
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


def failure(values: Values, error: str, folder: Path) -> Result:
    """The result of a job that gave no value."""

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


def absolute(folder: Path) -> Path:
    """A folder as Hydra names a job's: with no `..` in it, and with links left as they are."""
    return Path(os.path.abspath(folder))  # noqa: PTH100


def shortest(folder: Path) -> Path:
    """The folder relative to the working directory if it is inside it, and otherwise absolute."""
    folder = folder.absolute()
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
