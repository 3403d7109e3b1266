"""Hydra, driven from a list of words, with its errors put in one line."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra import version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.catalogue import ENVS
from qrl.config.fields import flatten, unknown_key
from qrl.errors import BadInput, one_line
from qrl.launch.arguments import Arguments
from qrl.launch.hydra_internals import Loader, context_for, hydra_for, show
from qrl.launch.implied import implied_choices
from qrl.launch.requests import Values, as_typed, plugins_of, values_of
from qrl.launch.saved_jobs import saved_job_config
from qrl.results.folder import new_name

TaskFunction = Callable[[DictConfig], float]
Batch = list[Sequence[str]]  # the overrides of each job
EXTRAS = {"joblib": "joblib", "submitit": "slurm", "slurm": "slurm", "optuna": "optuna"}


class Session:
    """What `hydra.main` does for one command line, a step at a time."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments, self.loader = arguments, Loader(arguments)
        self.hydra = hydra_for(self.loader)
        self.overrides = [*implied_choices(arguments), *arguments.for_hydra()]
        self.name = arguments.config_name or "config"
        self.plugins: dict[str, None] = {}  # the modules that the planned jobs name, in order

    def show(self) -> bool:
        """Prints what a flag such as --cfg asks for. Returns whether one did."""
        return show(self.hydra, self.arguments.flags, self.name, self.overrides)

    def is_sweep(self) -> bool:
        arguments = self.arguments
        if arguments.multirun:
            return True
        # Composing takes time, and of qrl's own files only an experiment sets the mode.
        users_files = arguments.config_name or arguments.config_path or arguments.config_dir
        if not (users_files or arguments.value("experiment") or arguments.value("hydra.mode")):
            return False
        return self.hydra.get_mode(self.name, self.overrides) == RunMode.MULTIRUN

    def compose(self) -> DictConfig:
        """The config of a single run."""
        return self.loader.load_configuration(self.name, self.overrides, RunMode.RUN)

    def run(self, config: DictConfig, task: TaskFunction) -> None:
        """Runs one job, between the callbacks of a single run."""
        config.hydra.mode = RunMode.RUN
        with _stdout_kept_for_results():
            context = context_for(self.loader, config)
            context.callbacks.on_run_start(config=config, config_name=self.name)
            returned = run_job(task, config, "hydra.run.dir", None, context)
            context.callbacks.on_run_end(config=config, config_name=self.name, job_return=returned)
            _ = returned.return_value  # raises whatever the task raised

    def run_dir(self, config: DictConfig) -> Path:
        """The folder in which `run` would put the job."""
        if "${hydra:" not in str(config.hydra.run):
            return Path(config.hydra.run.dir)
        with _as_current_job(deepcopy(config)):
            return Path(config.hydra.run.dir)

    def master(self) -> DictConfig:
        """The config of a sweep as a whole. A tuner is told whether to maximise or minimise."""
        overrides = [*self.overrides, "hydra.mode=MULTIRUN"]
        master = self.loader.load_configuration(self.name, overrides, RunMode.MULTIRUN)
        if "direction" in master.hydra.sweeper and not self.arguments.value(
            "hydra.sweeper.direction"
        ):
            env = ENVS.get(master.env.name)
            better = "minimize" if env and env.schema.minimise else "maximize"
            overrides.append(f"hydra.sweeper.direction={better}")
            master = self.loader.load_configuration(self.name, overrides, RunMode.MULTIRUN)
        return master

    def planned_job(self, master: DictConfig, words: list[str], number: int) -> tuple[str, Values]:
        """The subfolder and the values of one of a sweep's jobs."""
        naming: Any = OmegaConf.to_container(master.hydra.sweep)
        config = self.loader.load_task_config(master, words)
        with suppress(OmegaConfBaseException):  # which `values_of` reports
            self.plugins |= dict.fromkeys(plugins_of(config))
        if naming["subdir"] == "${hydra.job.num}" and "${hydra:" not in str(config):
            return str(number), values_of(config, words)
        config = self.loader.load_sweep_config(master, words)
        config.hydra.job.num = config.hydra.job.id = number
        with _as_current_job(config):
            return str(config.hydra.sweep.subdir), values_of(config, words)

    @contextmanager
    def multirun(self, master: DictConfig) -> Iterator["Multirun"]:
        """Jobs that are started inside it run between the callbacks of a sweep."""
        with _stdout_kept_for_results():
            context = context_for(self.loader, master)
            context.callbacks.on_multirun_start(config=master, config_name=self.name)
            yield Multirun(master, self.loader, context)
            context.callbacks.on_multirun_end(config=master, config_name=self.name)


class Multirun:
    """The ways to start a sweep's jobs. Hydra's callbacks see each one."""

    def __init__(self, master: DictConfig, loader: Loader, context: HydraContext) -> None:
        self.master, self.loader, self.context = master, loader, context

    def sweep(self, task: TaskFunction, plan: Callable[[Batch], None]) -> None:
        """`plan` is shown each batch of jobs, where Hydra would only check that they compose."""
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=self.context, task_function=task, config=self.master
        )
        sweeper.validate_batch_is_legal = plan  # type: ignore[method-assign, assignment]
        sweeper.sweep(arguments=as_typed(self.master.hydra.overrides.task))

    def launch_saved(self, task: TaskFunction, jobs: dict[str, Values]) -> None:
        """Sends jobs whose values are already known, by folder, through the launcher."""
        self.loader.saved_jobs = jobs
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self.context, task_function=task, config=self.master
        )
        for returned in launcher.launch([[folder] for folder in jobs], initial_job_idx=0):
            _ = returned.return_value  # raises whatever the task raised

    def run_saved(self, task: TaskFunction, folder: Path, values: Values, number: int) -> None:
        """Runs one such job in this process."""
        config = saved_job_config(self.master, str(folder.absolute()), values)
        config.hydra.job.num = config.hydra.job.id = number
        _ = run_job(task, config, "hydra.run.dir", None, self.context).return_value


@contextmanager
def session(arguments: Arguments) -> Iterator[Session]:
    """Inside it, Hydra's errors become BadInput."""
    folder = new_name()
    OmegaConf.register_new_resolver("qrl_folder", lambda *_: folder, replace=True)
    # The caller may be a Hydra program itself.
    outer = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    version.setbase("1.3")
    try:
        opened = Session(arguments)
        GlobalHydra.instance().hydra = opened.hydra
        yield opened
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error) from None
    except RecursionError:
        if not (arguments.config_path or arguments.config_dir):
            raise
        raise BadInput(
            "a config includes itself in its defaults. To extend qrl's with `defaults: [config]`, "
            "give yours another name than config.yaml, and choose it with --config-name."
        ) from None
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer


def _stdout_kept_for_results() -> redirect_stdout[Any]:
    """Some launchers and callbacks log to standard output."""
    return redirect_stdout(sys.stderr)


@contextmanager
def _as_current_job(config: DictConfig) -> Iterator[None]:
    """Inside it, ${hydra:...} reads from this config."""
    current = HydraConfig.instance()
    outer = current.cfg
    current.set_config(config)
    try:
        yield
    finally:
        current.cfg = outer


def _explain(error: Exception) -> BadInput:
    message, cause = str(error), error.__cause__
    named = re.search(r"'([^']*)'", message)
    name = named[1] if named else ""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and (extra := EXTRAS.get(option.partition("_")[0])):
            return BadInput(f"{group}={option} needs a plugin: pip install 'qrl-finance[{extra}]'.")
        return BadInput(f"{group} must be one of {', '.join(error.options)}, not {option}.")
    if isinstance(error, OverrideParseException):
        return BadInput(f"cannot read the override {error.override}: {one_line(error)}")
    if message.startswith("Ambiguous value"):
        return BadInput(f"{name} is a sweep, so it needs -m. Write a list as [a,b].")
    parent = getattr(cause, "parent_node", None)
    if message.startswith("Could not override") and isinstance(parent, DictConfig):
        values: Any = OmegaConf.to_container(parent)
        values.pop("hydra", None)
        if inside := [key for key in flatten(values) if key.endswith(f".{name}")]:
            return BadInput(f"unknown key {name}. Did you mean {' or '.join(inside)}?")
        return unknown_key(name, values)
    return BadInput(" ".join(one_line(fault) for fault in (error, cause) if fault))
