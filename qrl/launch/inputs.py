"""From a job's values to its checked config, with what the files that it names hold."""

import json
import math
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from qrl.config.catalogue import AGENTS
from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import Day, Text, parse
from qrl.config.files import FilesConfig
from qrl.config.job import JobConfig
from qrl.errors import BadInput
from qrl.launch.saved_policy import SavedPolicy
from qrl.launch.sheet_keys import attach_sheet, in_years


def checked(values: dict[str, Any]) -> JobConfig:
    """A null key that a file can settle is filled in from it.

    Raises BadInput, or RunFailed if no model can be fitted to a price history.
    """
    values = {key: dict(item) if isinstance(item, dict) else item for key, item in values.items()}
    files, history, log = parse(FilesConfig, values.get("files"), "files"), None, None
    _read_dates_and_curves(values, files)
    values["terms"] = in_years(values.get("terms"), values.get("as_of"))
    if isinstance(quoted := values.get("simulator"), dict) and not quoted.get("chain"):
        if quoted.get("quotes") is not None:
            keys = json.dumps(values | {"seed": 0, "env": None, "agent": None}, sort_keys=True)
            values["simulator"] = dict(_fitted(keys, _stamped(quoted["quotes"])))
        elif quoted.get("name") == "local_vol":
            raise BadInput("simulator=local_vol needs simulator.quotes, a file of an option chain.")
    if values.get("contract") is not None and not values.get("book"):
        attach_sheet(values, files)
    if saved := SavedPolicy.read(Path(str(values["run"]))) if values.get("run") else None:
        saved.refuse_other_decisions(values)
    env, market, agent = (
        item if isinstance(item := values.get(key), dict) else {}
        for key in ("env", "simulator", "agent")
    )
    if values.get("book") and type(env.get("lockout")) in (int, float):
        _fill(env, maturity=max(env["lockout"], 1.0))  # each row is checked with its own
    if market.get("name") == "history":
        if market.get("file") is None:
            raise BadInput(
                "simulator=history needs simulator.file, a CSV or xlsx file of daily prices."
            )
        column, since = (
            market.get(key) and rule.read(f"simulator.{key}", market[key])
            for key, rule in (("column", Text()), ("since", Day()))
        )
        jumps = market.get("allow_jumps") is True
        history = _read("history", *_stamped(market["file"]), column, since, files, jumps)
        _fill(market, spot=history.prices[-1], days_a_year=history.days_a_year)
        if market.get("vol") is None and isinstance(market["days_a_year"], int):
            market["vol"] = math.sqrt(history.garch.variances[-1] * max(market["days_a_year"], 0))
    if agent.get("log") is not None and not values.get("run"):
        log = _read("log", *_stamped(agent["log"]), files)
        _from_log(log, env, market)
    if (
        agent.get("name") in AGENTS
        and "transitions" not in AGENTS[agent["name"]].schema.__dataclass_fields__
    ):
        agent.pop("transitions", None)  # a sweep's one budget, which a fixed rule does not spend
    config = parse(JobConfig, values)
    if history:
        config = replace(config, simulator=replace(config.simulator, history=history))
    if log:
        config = replace(config, agent=replace(config.agent, recorded=log))
    if saved and config.now:
        saved.refuse_other_problem(config)
    if config.book and getattr(config.env, "legs", None) is None:  # or a run folder holds it
        from qrl.launch.book_sheets import book_of

        config = replace(config, contracts=book_of(config))
        if config.env.name == "hedging":
            from qrl.problems.hedging.books import hedged_book

            config = hedged_book(config, config.contracts)
    return config


def _read_dates_and_curves(values: dict[str, Any], files: FilesConfig) -> None:
    """Turns tenors and dates into years, and a curve's file into its points."""
    keys = [("env", "dates"), ("env", "lockout")]
    keys += [(group, name) for group in ("simulator", "trained_on") for name in FLAT_KEYS]
    for group, name in keys:
        section = values.get(group)
        if not isinstance(section, dict) or section.get(name) is None:
            continue
        from qrl.data.curves import read_curve, years_to

        as_of = None if values.get("as_of") is None else Day().read("as_of", values["as_of"])
        given, years = section[name], partial(years_to, f"{group}.{name}", as_of=as_of)
        if name not in FLAT_KEYS:
            section[name] = list(map(years, given)) if isinstance(given, list) else years(given)
        elif isinstance(given, str):
            section[name] = read_curve(Path(given), name, files, as_of)
        elif isinstance(given, list):
            section[name] = [
                [years(pair[0]), *pair[1:]] if isinstance(pair, list) and pair else pair
                for pair in given
            ]


def _from_log(log: Any, env: dict[str, Any], market: dict[str, Any]) -> None:
    """The log is the market. The simulator's keys then only describe it."""
    if market.get("name") != "gbm":
        raise BadInput("with agent.log the prices come from the log, so leave simulator=gbm.")
    if market.get("term_vols"):
        raise BadInput("with agent.log the vol comes from the log, so leave simulator.term_vols.")
    _fill(env, steps=len(log.positions), maturity=1.0)
    if env["steps"] != len(log.positions):
        raise BadInput(
            f"env.steps is {env['steps']}, but each path of agent.log has "
            f"{len(log.positions)} steps."
        )
    maturity = env.get("maturity")
    if isinstance(maturity, int | float) and maturity > 0:
        drift, vol = log.moments(maturity)
        if abs(drift) > 1 or vol > 5:
            raise BadInput(
                f"over env.maturity={maturity:g} years, the prices in agent.log grow at "
                f"{drift:.0%} a year "
                f"with a vol of {vol:.0%}. Give the time that its paths span as env.maturity."
            )
        market |= {"spot": log.spot, "drift": drift, "vol": vol}


def _fill(section: dict[str, Any], **values: Any) -> None:
    section |= {key: value for key, value in values.items() if section.get(key) is None}


def _stamped(name: Any) -> tuple[Path, Any]:
    path = Path(str(name))
    return path, path.is_file() and (path.resolve(), path.stat().st_mtime_ns, path.stat().st_size)


@lru_cache(maxsize=16)
def _fitted(values: str, stamp: object) -> dict[str, Any]:
    """The jobs of a sweep share one fit."""
    from qrl.launch.quotes import fitted

    return fitted(json.loads(values))


@lru_cache(maxsize=4)
def _read(kind: str, path: Path, stamp: Any, *how: Any) -> Any:
    """The jobs of a sweep share one reading of a file, for as long as it does not change."""
    from qrl.data.logs import read_log
    from qrl.data.price_files import read_history

    return read_history(path, *how) if kind == "history" else read_log(path, *how)
