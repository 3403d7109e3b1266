"""`run=`: the user's overrides, laid over the config of a saved run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from qrl.config.fields import flatten, parse, plain, spell
from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.results.folder import read_config

# What a policy's dates, actions and observations depend on, and how it was learned.
FIXED = ("env", "env.payoff", "env.maturity", "env.steps", "env.shaping", "simulator", "agent")


def over_saved_run(composed: dict[str, Any], typed: Collection[str]) -> JobConfig:
    """The saved config, with the values of `composed` at the keys that the user typed."""
    for group in ("experiment", "case"):
        if group in typed:
            raise BadInput(f"run= evaluates a saved policy, so it cannot be given with {group}=.")
    saved = read_config(Path(str(composed["run"])))
    config = {
        key: dict(value) if isinstance(value, dict) else value for key, value in saved.items()
    }
    config["plots"] = None
    for group in ("env", "simulator", "agent", "device"):
        if group in typed and composed[group]["name"] != saved[group]["name"]:
            config[group] = composed[group]
    if {"eval.paths", "eval.stderr"} & set(typed):
        config["eval"] |= {"paths": None, "stderr": None}
    for key in typed:
        section, _, name = key.partition(".")
        if name and section in config:
            config[section][name] = composed[section].get(name)
        elif key in composed and not isinstance(composed[key], dict):
            config[key] = composed[key]
        elif section not in config and section in composed:
            config[section] = composed[section]

    job = parse(JobConfig, config)
    before, after = flatten(saved), flatten(plain(job))
    for key, value in before.items():
        fixed = key in FIXED or key.startswith("agent.") or key == "simulator.assets"
        if fixed and after.get(key) != value:
            raise BadInput(
                f"the policy in {job.run} was learned with {key}={spell(value)}, so it cannot run "
                f"with {key}={spell(after.get(key))}. With run=, change the simulator's values, "
                "env.strike, eval, seed or device."
            )
    return job
