"""All that qrl takes from `hydra._internal`, which is why Hydra is pinned below 1.4.

`hydra.main` reads sys.argv and exits the process on an error, and `hydra.compose` cannot sweep.
Neither can choose a group's option from the values of other groups, as the default agent needs.
"""

import os
import secrets
import sys
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.defaults_list import DefaultsList
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.errors import BadInput
from qrl.launch.arguments import Arguments
from qrl.launch.implied import default_agent
from qrl.launch.requests import Values, as_typed
from qrl.launch.saved_jobs import saved_job_config

PACKAGED = "pkg://qrl.conf"
CACHE_SIZE = 64  # sets of config files; more saves composing in a wide sweep, and costs memory
OPEN_KEYS = ("terms.", "now.", "files.columns.", "files.scale.")
FALLBACK_AGENT = "dqn"  # of a problem that is invalid, and will be refused whatever its agent


class Composed(NamedTuple):
    whole: DictConfig
    task: DictConfig  # without the `hydra` section, which is most of the work of copying it


# It is outside the loader, because a worker is sent a new copy of the loader with every job.
_cache: dict[tuple[str | None, ...], Composed] = {}


class Loader(ConfigLoaderImpl):
    """Hydra's config loader, which also chooses the default agent and caches composed files."""

    def __init__(self, arguments: Arguments) -> None:
        search = create_config_search_path(arguments.config_path or PACKAGED)
        last = SearchPathQuery(provider="schema")
        if arguments.config_path:
            search.prepend("qrl", PACKAGED, last)
        if arguments.config_dir:
            search.prepend("command-line", f"file://{arguments.config_dir}", last)
        super().__init__(search)
        self.identity = secrets.token_hex(8)
        self.is_group: dict[str, bool] = {}
        self.saved_jobs: dict[str, Values] = {}  # by folder, which is then a job's only override
        self.import_dirs, self.cwd = arguments.import_dirs, Path.cwd()
        self._extend_python_path()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a worker, which may be left over from an earlier sweep in another directory.

        The callbacks are unpickled next, and may come from the user's modules.
        """
        vars(self).update(state)
        with suppress(OSError):
            os.chdir(self.cwd)
        self._extend_python_path()

    def _extend_python_path(self) -> None:
        sys.path.extend(folder for folder in self.import_dirs if folder not in sys.path)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        parsed = _parse(overrides)
        agent = self._agent_choice(config_name, parsed, run_mode)
        if run_mode == RunMode.MULTIRUN:
            # A sweep's jobs may have other agents than this, and each checks the keys of its own.
            overrides = _adding_agent_keys(parsed)
        overrides = [*map(_adding_open_keys, overrides)]
        config = super().load_configuration(
            config_name, [*agent, *overrides], run_mode, from_shell, validate_sweep_overrides
        )
        _record_overrides(config, parsed)
        return config

    def compute_defaults_list(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode
    ) -> DefaultsList:
        agent = self._agent_choice(config_name, _parse(overrides), run_mode)
        return super().compute_defaults_list(config_name, [*agent, *overrides], run_mode)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        if self.saved_jobs:
            (folder,) = sweep_overrides
            return saved_job_config(master_config, folder, self.saved_jobs[folder])
        parsed = _parse(sweep_overrides)
        config = self._job_config(master_config, parsed, whole=True)
        _record_overrides(config, parsed)
        return config

    def load_task_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        """The config of a sweep's job, without the `hydra` section."""
        parsed = [each for each in _parse(overrides) if not each.is_hydra_override()]
        return self._job_config(master, parsed, whole=False)

    def _job_config(self, master: DictConfig, overrides: list[Override], whole: bool) -> DictConfig:
        name = master.hydra.job.config_name
        overrides = [*_parse(as_typed(master.hydra.overrides.hydra)), *overrides]
        files, values = self._split(name, overrides)
        agent = self._agent_choice(name, overrides, RunMode.RUN)
        composed = self._composed(name, [*agent, *files], RunMode.RUN)
        config = deepcopy(composed.whole if whole else composed.task)
        self._apply_overrides_to_config(values, config)
        OmegaConf.copy_cache(master, config)  # so that ${now:...} is the same in every job
        return config

    def _agent_choice(
        self, name: str | None, overrides: list[Override], mode: RunMode
    ) -> list[str]:
        """The override that picks the default agent, unless the user or a file has picked one."""
        files, values = self._split(name, overrides)
        if any(word.lstrip("+~").partition("=")[0] == "agent" for word in files):
            return []
        composed = self._composed(name, files, mode)
        if composed.whole.hydra.runtime.choices.get("agent", "no such group") is not None:
            return []
        # Where the overrides make the problem invalid, its failure is listed under the usual agent.
        for applied in (_parse(_adding_agent_keys(values)), []):
            with suppress(BadInput, HydraException, OmegaConfBaseException):
                self._apply_overrides_to_config(applied, config := deepcopy(composed.task))
                return [f"agent={default_agent(config)}"]
        return [f"agent={FALLBACK_AGENT}"]

    def _split(
        self, name: str | None, overrides: list[Override]
    ) -> tuple[list[str], list[Override]]:
        """The overrides that choose files or set up Hydra, and those that set a job's values."""
        single = [each for each in overrides if not each.is_sweep_override()]
        hydras = [each.input_line or "" for each in single if each.is_hydra_override()]
        files, values = list(hydras), []
        for each in single:
            if each.is_hydra_override():
                continue
            if (key := each.key_or_group) not in self.is_group:
                self.is_group[key] = "." not in key and bool(
                    self.get_group_options(key, None, name, hydras)
                )
            if not self.is_group[key] or isinstance(each.value(), dict):
                values.append(each)
            elif each.is_delete() or isinstance(each.value(), str | list):
                files.append(each.input_line or "")
            else:
                options = ", ".join(self.get_group_options(key, config_name=name, overrides=hydras))
                raise BadInput(f"{key} must be one of {options}, not {each.get_value_string()}.")
        return files, values

    def _composed(self, name: str | None, files: list[str], mode: RunMode) -> Composed:
        key = (self.identity, name, mode.name, *files)
        if key not in _cache:
            if len(_cache) >= CACHE_SIZE:
                _cache.clear()
            whole = super().load_configuration(name, files, mode)
            task = OmegaConf.masked_copy(whole, [str(key) for key in whole if key != "hydra"])
            OmegaConf.set_struct(task, True)
            _cache[key] = Composed(whole, task)
        return _cache[key]


def _parse(overrides: list[str]) -> list[Override]:
    return [_parse_one(word) for word in overrides]


@lru_cache(maxsize=256)
def _parse_one(word: str) -> Override:
    override = OverridesParser.create().parse_overrides([_adding_open_keys(word)])[0]
    override.input_line = word
    return override


def _adding_open_keys(word: str) -> str:
    """The keys that users name are in no config file, and yet need no + before them."""
    return f"++{word.lstrip('+')}" if word.lstrip("+").startswith(OPEN_KEYS) else word


def _adding_agent_keys(overrides: list[Override]) -> list[str]:
    """The overrides, in a form that sets the agent's keys even if the agent has no such keys."""
    words = []
    for each in overrides:
        word = each.input_line or ""
        if not _sets_agent_key(each):
            words.append(word)
        elif not each.is_delete():
            words.append(f"++{word.lstrip('+')}")
    return words


def _sets_agent_key(override: Override) -> bool:
    if override.key_or_group == "agent":
        return not override.is_sweep_override() and isinstance(override.value(), dict)
    return override.key_or_group.startswith("agent.")


def _record_overrides(config: DictConfig, overrides: list[Override]) -> None:
    """Hydra's record holds the overrides as they were given, and so not the default agent."""
    task, job = [each for each in overrides if not each.is_hydra_override()], config.hydra.job
    config.hydra.overrides.task = [each.input_line for each in task]
    naming = job.config.override_dirname
    job.override_dirname = get_overrides_dirname(
        task, naming.exclude_keys, naming.item_sep, naming.kv_sep
    )


def hydra_for(loader: Loader) -> Hydra:
    return Hydra("qrl", loader)


def context_for(loader: Loader, config: DictConfig) -> HydraContext:
    """What a launcher needs to start jobs: the loader, and the callbacks that `config` names."""
    return HydraContext(loader, Callbacks(config))


def show(hydra: Hydra, flags: list[str], name: str, overrides: list[str]) -> bool:
    """Prints what --cfg, --info or --hydra-help asks for. Returns whether one of them was given."""
    parser = get_args_parser()
    asked = parser.parse_args(flags)
    if asked.hydra_help:
        hydra.hydra_help(name, parser, asked)
    elif asked.cfg:
        hydra.show_cfg(name, overrides, asked.cfg, asked.package, asked.resolve)
    elif asked.info:
        hydra.show_info(asked.info, name, overrides)
    return bool(asked.hydra_help or asked.cfg or asked.info)
