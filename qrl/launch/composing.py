"""Hydra, driven from a list of words, with its errors put in one line.

hydra.main would read sys.argv, exit the process on an error, and compose every config twice.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.catalogue import ENVS
from qrl.config.fields import flatten, unknown_key
from qrl.errors import BadInput, one_line
from qrl.launch.arguments import Arguments
from qrl.launch.implied import implied_choices
from qrl.launch.loader import SweepLoader
from qrl.results.folder import new_name

Task = Callable[[DictConfig], Any]
EXTRAS = {"joblib": "joblib", "submitit": "slurm", "slurm": "slurm", "optuna": "optuna"}


class Session:
    def __init__(self, hydra: Hydra, arguments: Arguments) -> None:
        self.hydra, self.arguments, self.parser = hydra, arguments, get_args_parser()
        self.flags = self.parser.parse_args(arguments.flags)
        self.overrides = [*implied_choices(arguments), *arguments.for_hydra()]
        self.name = self.flags.config_name or "config"

    def shows(self) -> bool:
        """Prints what a flag asks for, if one does."""
        hydra, flags = self.hydra, self.flags
        if flags.hydra_help:
            hydra.hydra_help(self.name, self.parser, flags)
        elif flags.cfg:
            hydra.show_cfg(self.name, self.overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, self.name, self.overrides)
        return bool(flags.hydra_help or flags.cfg or flags.info)

    def sweeps(self) -> bool:
        if self.flags.multirun:
            return True
        may = self.flags.config_name or any(map(self.arguments.value, ("experiment", "hydra.mode")))
        return bool(may) and self.hydra.get_mode(self.name, self.overrides) == RunMode.MULTIRUN

    def compose(self) -> DictConfig:
        return self.hydra.compose_config(self.name, self.overrides, RunMode.RUN)

    def run(self, task: Task) -> None:
        with redirect_stdout(sys.stderr):
            self.hydra.run(self.name, task, self.overrides)

    def master(self) -> DictConfig:
        """The config of a sweep as a whole. A tuner is told which way is better."""
        overrides = [*self.overrides, "hydra.mode=MULTIRUN"]
        master = self.hydra.compose_config(self.name, overrides, RunMode.MULTIRUN)
        if "direction" in master.hydra.sweeper and not self.arguments.value(
            "hydra.sweeper.direction"
        ):
            option = ENVS.get(master.env.name)
            better = "minimize" if option and option.schema.minimise else "maximize"
            overrides.append(f"hydra.sweeper.direction={better}")
            master = self.hydra.compose_config(self.name, overrides, RunMode.MULTIRUN)
        return master

    def job(self, master: DictConfig, words: list[str], number: int) -> tuple[str, DictConfig]:
        """The folder and the config of one of a sweep's jobs."""
        loader: Any = self.hydra.config_loader
        naming: Any = OmegaConf.to_container(master.hydra.sweep)
        if naming["subdir"] == "${hydra.job.num}":
            return str(number), loader.load_task_config(master, words)
        composed = loader.load_sweep_config(master, words)
        composed.hydra.job.num = composed.hydra.job.id = number
        return str(composed.hydra.sweep.subdir), composed

    def sweep(self, master: DictConfig, task: Task, planner: Callable[[Any], None]) -> None:
        """`planner` is shown each batch of jobs where Hydra would only check that they compose."""
        callbacks = Callbacks(master)
        callbacks.on_multirun_start(config=master, config_name=self.name)
        context = HydraContext(self.hydra.config_loader, callbacks)
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=task, config=master
        )
        sweeper.validate_batch_is_legal = planner  # type: ignore[method-assign, assignment]
        # Standard output is for results, and some launchers log to it.
        with redirect_stdout(sys.stderr):
            sweeper.sweep(arguments=list(master.hydra.overrides.task))
        callbacks.on_multirun_end(config=master, config_name=self.name)


@contextmanager
def session(arguments: Arguments) -> Iterator[Session]:
    folder = new_name()
    OmegaConf.register_new_resolver("qrl_folder", lambda *_: folder, replace=True)
    search = create_config_search_path("pkg://qrl.conf")
    if arguments.config_dir:
        search.prepend(
            "command-line", f"file://{arguments.config_dir}", SearchPathQuery(provider="schema")
        )
    outer = GlobalHydra.instance().hydra  # the caller may be a Hydra program itself
    version.setbase("1.3")
    try:
        hydra = GlobalHydra.instance().hydra = Hydra("qrl", SweepLoader(search))
        yield Session(hydra, arguments)
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error) from None
    finally:
        GlobalHydra.instance().hydra = outer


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
