"""From what Hydra composed to the values that a job is asked to run with."""

import importlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from qrl.config.fields import parse, plain
from qrl.config.job import BOOK_KEYS, JobConfig
from qrl.errors import BadInput, one_line
from qrl.results.folder import CONFIG, PRICES, read_config, read_result, reading

GROUPS = ("env", "simulator", "agent", "device")
# These are about one occasion, so a saved run does not hand them on.
PASSING = ("now", "plots", "report", "checkpoint", "run")
LOADED: dict[str, Any] = {}  # the user's modules, for workers to import too


def requested(composed: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """`typed` are the keys that the user overrode. Only `composed` can name code to import."""
    load_plugins(composed.pop("plugins", []))
    if composed.get("book"):
        columns = {key: name for name, key in BOOK_KEYS.items()} | {"env.steps": "steps"}
        composed["given"] = [name for key, name in columns.items() if key in typed]
    return _over_saved_run(composed, typed) if composed.get("run") else composed


def load_plugins(modules: Any) -> None:
    for module in modules if isinstance(modules, list) else [modules]:
        try:
            LOADED[str(module)] = importlib.import_module(str(module))
        except Exception as error:
            raise BadInput(f"plugins: cannot import {module}: {one_line(error)}") from None


def saved_config(folder: Path) -> dict[str, Any]:
    """The checked config of a run that left a policy."""
    if not (result := read_result(folder)).ok:
        raise BadInput(f"the run in {folder} failed, so it has no policy: {result.error}")
    if (saved := read_config(folder)).get("book"):
        raise BadInput(f"the run in {folder} priced a book, which keeps no policy.")
    with reading(folder / CONFIG):
        saved = plain(parse(JobConfig, saved))
    if "file" in saved["simulator"]:
        saved["simulator"] |= {"file": str(folder / PRICES), "column": None, "since": None}
    return saved


def _over_saved_run(composed: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """The saved config, with the values of `composed` at the keys that the user typed."""
    for key in ("experiment", "case", "book"):
        if key in typed:
            raise BadInput(f"run= evaluates a saved policy, so it cannot be given with {key}=.")
    saved = saved_config(Path(str(composed["run"])))
    config = {
        key: dict(value) if isinstance(value, dict) else value for key, value in saved.items()
    }
    config |= {key: composed[key] for key in PASSING}
    config["eval"]["max_gap"] = None
    for group in GROUPS:
        if group in typed and composed[group]["name"] != saved[group]["name"]:
            # Another model of the same market keeps its spot and its rates.
            market = {"spot", "rate", "dividend", "drift", "zero_rates", "dividend_yields"}
            kept = market & saved[group].keys() & composed[group].keys()
            config[group] = composed[group] | {key: saved[group][key] for key in kept}
    if {"eval.paths", "eval.stderr"} & set(typed):
        config["eval"] |= {"paths": None, "stderr": None}
    if "simulator.file" in typed:
        config["simulator"] |= {"spot": None, "vol": None}
    for key in typed:
        section, _, name = key.partition(".")
        if name and isinstance(config.get(section), dict):
            config[section][name] = composed[section].get(name)
        elif key in composed and not isinstance(composed[key], dict):
            config[key] = composed[key]
        elif section not in config and section in composed:
            config[section] = composed[section]
    return config
