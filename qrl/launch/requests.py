"""From what Hydra composed to the values that a job is asked to run with."""

import importlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qrl.config.catalogue import SIMULATORS
from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import parse, plain
from qrl.config.files import FilesConfig
from qrl.config.job import BOOK_KEYS, JobConfig
from qrl.errors import BadInput, one_line
from qrl.launch.arguments import key_of
from qrl.launch.sheet_keys import REPLACED, not_with_a_sheet
from qrl.results.folder import CONFIG, PRICES, read_config, read_result, reading

Values = dict[str, Any]  # a config as plain dicts and lists, before it is checked

GROUPS = ("env", "simulator", "agent", "device")
NOT_INHERITED = (
    "now",
    "plots",
    "tensorboard",
    "report",
    "checkpoint",
    "run",
    "preview",
)  # from a saved run
# What a saved run's market keeps under another model of it.
MARKET_KEYS = {"spot", "rate", "dividend", "drift", "zero_rates", "dividend_yields"}
REFUSED = "refused"  # the key under which a job's values say why they could not be worked out


def as_typed(overrides: Any) -> list[str]:
    """One of the lists in `hydra.overrides`. Reading it item by item would interpolate them."""
    words: Any = OmegaConf.to_container(overrides, resolve=False)
    return list(words)


def values_of(composed: DictConfig, overrides: list[str]) -> Values:
    """What the job is asked to run with. It does not raise: a fault is put under REFUSED."""
    keys = [str(key) for key in composed if key != "hydra"]
    own = OmegaConf.masked_copy(composed, keys) if "hydra" in composed else composed
    unresolved: Any = OmegaConf.to_container(own)
    values: Any = unresolved
    typed = [key_of(word) for word in overrides]
    try:
        values = OmegaConf.to_container(own, resolve=True)
        values.pop("plugins", None)  # a run folder never names code
        load_plugins(plugins_of(own))
        if isinstance(values.get("simulator"), dict):
            _settle_curves(values["simulator"], unresolved["simulator"], typed)
        return _requested(values, typed)
    except (BadInput, OmegaConfBaseException) as error:
        return values | {REFUSED: one_line(error)}


def _settle_curves(market: Values, unresolved: Values, typed: Collection[str]) -> None:
    """A flat key that is typed replaces a config file's curve. Both cannot be typed."""
    for curve, flat in FLAT_KEYS.items():
        if market.get(curve) is None or market.get(flat) is None:
            continue
        if f"simulator.{flat}" in typed:
            if f"simulator.{curve}" in typed:
                raise BadInput(
                    f"give simulator.{curve} or simulator.{flat}, not both: "
                    "the curve replaces the flat value."
                )
            market[curve] = None
    # An option on a future, as under sabr: its yield is the rate, be that flat or a curve.
    future = isinstance(unresolved, dict) and unresolved.get("dividend") == "${.rate}"
    if future and market.get("zero_rates") and not market.get("dividend_yields"):
        market["dividend_yields"] = market["zero_rates"]


def _requested(composed: Values, typed: Collection[str]) -> Values:
    """`typed` are the keys that the user overrode."""
    if composed.get("book"):
        columns = {key: name for name, key in BOOK_KEYS.items()} | {"agent": "agent"}
        columns |= {"env.steps": "steps", "env.exercise": "exercise"}
        composed["given"] = [name for key, name in columns.items() if key in typed]
    values = _over_saved_run(composed, typed) if composed.get("run") else composed
    if isinstance(market := values.get("simulator"), dict) and market.get("quotes"):
        _leave_to_the_fit(market, typed)
    return values


def _leave_to_the_fit(market: Values, typed: Collection[str]) -> None:
    """What was not typed is null, for the chain to settle. A saved fit stands."""
    entry = SIMULATORS.get(market.get("name", ""))
    parameters = getattr(entry and entry.schema, "parameters", ())
    if market.get("chain") and "simulator.quotes" not in typed:
        if any(f"simulator.{key}" in typed for key in parameters):
            market |= {"quotes": None, "chain": None}
        return
    keys = ("spot", "rate", "dividend", "chain", *parameters)
    market |= {key: None for key in keys if f"simulator.{key}" not in typed}


def plugins_of(config: DictConfig) -> list[str]:
    """The modules that a composed config names: a list of them, or just one."""
    if not (named := config.get("plugins")):
        return []
    return [str(module) for module in (named if isinstance(named, ListConfig) else [named])]


def load_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise BadInput(f"plugins: cannot import {module}: {one_line(error)}") from None


def saved_config(folder: Path) -> Values:
    """The checked config of a run that left a policy."""
    if not (result := read_result(folder)).ok:
        raise BadInput(f"the run in {folder} failed, so it has no policy: {result.error}")
    if (saved := read_config(folder)).get("book") and not result.hedges:
        raise BadInput(f"the run in {folder} priced a book, which keeps no policy.")
    if result.agent == "outside":
        raise BadInput(f"the run in {folder} scored an outside policy, which it does not keep.")
    with reading(folder / CONFIG):
        saved = plain(parse(JobConfig, saved))
    if "file" in saved["simulator"]:
        saved["simulator"] |= {"file": str(folder / PRICES), "column": None, "since": None}
        saved["simulator"]["allow_jumps"] = True  # that run has accepted these prices
        saved["files"] = plain(parse(FilesConfig, {}))
    return saved


def _over_saved_run(composed: Values, typed: Collection[str]) -> Values:
    """The saved config, with the values of `composed` at the keys that the user typed."""
    for key in ("experiment", "case", "book", "contract"):
        if key in typed:
            raise BadInput(f"run= evaluates a saved policy, so it cannot be given with {key}=.")
    saved = saved_config(Path(str(composed["run"])))
    if saved["contract"] and (keys := [key for key in REPLACED if f"env.{key}" in typed]):
        raise not_with_a_sheet(f"env.{keys[0]}")
    config = {
        key: dict(value) if isinstance(value, dict) else value for key, value in saved.items()
    }
    config |= {key: composed[key] for key in NOT_INHERITED}
    config["eval"]["max_gap"] = None
    for group in GROUPS:
        if group in typed and composed[group]["name"] != saved[group]["name"]:
            kept = MARKET_KEYS & saved[group].keys() & composed[group].keys()
            config[group] = composed[group] | {key: saved[group][key] for key in kept}
    if {"eval.paths", "eval.stderr"} & set(typed):
        config["eval"] |= {"paths": None, "stderr": None}
    if "simulator.file" in typed:
        config["simulator"] |= {"spot": None, "vol": None, "allow_jumps": False}
    for curve, flat in FLAT_KEYS.items():
        if f"simulator.{flat}" in typed and curve in config["simulator"]:
            config["simulator"][curve] = None
    for key in typed:
        section, _, name = key.partition(".")
        if section in NOT_INHERITED:
            continue
        if name and isinstance(config.get(section), dict):
            name = name.partition(".")[0]
            config[section][name] = composed[section].get(name)
        elif key in composed and not isinstance(composed[key], dict):
            config[key] = composed[key]
        elif section not in config and section in composed:
            config[section] = composed[section]
    return config
