"""Hydra, driven from a list of words, with its errors put in one line.

hydra.main would read sys.argv, exit the process on an error, and compose every config twice.
"""

import re
from collections.abc import Callable
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.fields import unknown_key
from qrl.errors import BadInput, one_line
from qrl.jobs.arguments import Arguments
from qrl.results.folder import new_name


def run_hydra(arguments: Arguments, task: Callable[[DictConfig], float]) -> None:
    """Call `task` on each config that the arguments describe, or print what a flag asks for."""
    parser = get_args_parser()
    flags, overrides = parser.parse_args(arguments.flags), arguments.for_hydra()
    name, folder = flags.config_name or "config", new_name()
    OmegaConf.register_new_resolver("qrl_folder", lambda *_: folder, replace=True)
    search = create_config_search_path("pkg://qrl.conf")
    if flags.config_dir:
        if not Path(flags.config_dir).is_dir():
            raise BadInput(f"--config-dir {flags.config_dir} is not a folder.")
        place = f"file://{Path(flags.config_dir).absolute()}"
        search.prepend("command-line", place, SearchPathQuery(provider="schema"))

    outer = GlobalHydra.instance().hydra  # the caller may be a Hydra program itself
    GlobalHydra.instance().clear()
    version.setbase("1.3")
    try:
        hydra = Hydra.create_main_hydra2("qrl", search)
        may_sweep = (
            flags.config_name or arguments.value("experiment") or arguments.value("hydra.mode")
        )
        if flags.hydra_help:
            hydra.hydra_help(name, parser, flags)
        elif flags.cfg:
            hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, overrides)
        elif flags.multirun or (may_sweep and hydra.get_mode(name, overrides) == RunMode.MULTIRUN):
            hydra.multirun(name, task, [*overrides, "hydra.mode=MULTIRUN"])
        else:
            hydra.run(name, task, overrides)
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error) from None
    finally:
        GlobalHydra.instance().hydra = outer


def _explain(error: Exception) -> BadInput:
    message, cause = str(error), error.__cause__
    named = re.search(r"'([^']*)'", message)
    name = named[1] if named else ""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = name.rpartition("/")
        return BadInput(f"{group} must be one of {', '.join(error.options)}, not {option}.")
    if isinstance(error, OverrideParseException):
        return BadInput(f"cannot read the override {error.override}: {one_line(error)}")
    if message.startswith("Ambiguous value"):
        return BadInput(f"{name} is a sweep, so it needs -m. Write a list as [a,b].")
    parent = getattr(cause, "parent_node", None)
    if message.startswith("Could not override") and isinstance(parent, DictConfig):
        return unknown_key(name, (str(key) for key in parent if key != "hydra"))
    return BadInput(" ".join(one_line(fault) for fault in (error, cause) if fault))
