"""The options that a user need not choose, because they follow from the rest of the request."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import parse
from qrl.config.job import Problem
from qrl.launch.arguments import Arguments
from qrl.launch.requests import GROUPS, Values, load_plugins, plugins_of
from qrl.results.folder import read_config, read_result
from qrl.term_sheets.source import SHEET_AGENT


def implied_choices(arguments: Arguments) -> list[str]:
    """Overrides that choose the files whose keys were typed, so that Hydra knows those keys."""
    choices = {}
    if runs := arguments.paths("run"):
        read_result(Path(runs[0]))
        saved = read_config(Path(runs[0]))
        choices = {group: saved[group]["name"] for group in GROUPS}
    else:
        if arguments.paths("simulator.file"):
            choices["simulator"] = "history"
        if arguments.paths("agent.log"):
            choices["env"] = "hedging"
    return [f"{key}={name}" for key, name in choices.items() if arguments.value(key) is None]


def default_agent(config: DictConfig) -> str:
    """The agent for a config that was composed without one. Raises BadInput if it is invalid."""
    unresolved: Any = OmegaConf.to_container(config)
    agent = unresolved["agent"] if isinstance(unresolved.get("agent"), dict) else {}
    if agent.get("name"):
        return str(agent["name"])
    hedged = isinstance(env := unresolved.get("env"), dict) and env.get("name") == "hedging"
    if hedged and (unresolved.get("book") or unresolved.get("contract")):
        return "deep_hedging"
    if unresolved.get("book"):
        return "lsm"
    if unresolved.get("contract"):
        return SHEET_AGENT
    if agent.get("log"):
        return "qlbs_fqi"
    load_plugins(plugins_of(config))
    problem = problem_without_files(_resolved(config, "env"), _resolved(config, "simulator"))
    return problem.env.default_agent(problem.simulator)


def _resolved(config: DictConfig, group: str) -> Values:
    """A group's values. One that interpolates Hydra's own, as a path may, is not known yet."""
    keys = config.get(group)
    if not isinstance(keys, DictConfig):
        return {}
    values: Values = {}
    for key in map(str, keys):
        value = OmegaConf.select(keys, key, throw_on_resolution_failure=False)
        values[key] = OmegaConf.to_object(value) if OmegaConf.is_config(value) else value
    return values


def problem_without_files(env: Values, market: Values) -> Problem:
    """The problem with no curves or list of dates, and with stand-ins for a history's figures.

    Those may need files to be read, and do not change which agents suit it. Raises BadInput.
    """
    env = env | {key: None for key in ("dates", "lockout") if key in env}
    market = market | {key: None for key in FLAT_KEYS if key in market}
    if market.get("name") == "history":
        stand_ins = {"spot": env.get("strike") or 100, "vol": 0.2, "days_a_year": 365}
        market |= {key: value for key, value in stand_ins.items() if market.get(key) is None}
    return parse(Problem, {"env": env, "simulator": market})
