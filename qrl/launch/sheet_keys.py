"""Puts the term sheet that a job names into its env's keys, so that a run folder holds it."""

import re
from dataclasses import fields
from typing import Any

from qrl.config.fields import Day, Text
from qrl.config.files import FilesConfig
from qrl.config.job import NowConfig
from qrl.data.curves import years_to
from qrl.errors import BadInput
from qrl.term_sheets.source import text_of

TIME = re.compile(r"\d{4}-\d\d-\d\d|[\d.]+[dwmy]", re.IGNORECASE)
# The env's keys that a sheet takes the place of, and their defaults.
REPLACED = {"payoff": "put", "exercise": "dates"} | dict.fromkeys(
    ("strike", "maturity", "steps", "dates", "lockout")
)


def attach_sheet(values: dict[str, Any], files: FilesConfig) -> None:
    """Values that come from a run folder keep the text that it has, whatever became of the file."""
    env, contract = values.get("env"), Text().read("contract", values["contract"])
    if not isinstance(env, dict) or env.get("name") not in ("american", "hedging"):
        raise BadInput("contract is for env=american or hedging.")
    if isinstance(saved := env.get("sheet"), dict):
        text = saved.get("text")
    else:
        for key, default in REPLACED.items():
            hedges_on = key == "steps" and env["name"] == "hedging"
            if env.get(key) not in (None, default) and not hedges_on:
                raise not_with_a_sheet(f"env.{key}")
        text, env["payoff"] = text_of(contract), None
    env["sheet"] = {
        "contract": contract,
        "text": text,
        "terms": values["terms"],
        "as_of": values.get("as_of"),
        "dates": files.dates,
    }
    if isinstance(now := values.get("now"), dict) and isinstance(now.get("memory", {}), dict):
        own = {each.name for each in fields(NowConfig)}
        short = {name: now.pop(name) for name in list(now) if name not in own}
        now["memory"] = now.get("memory", {}) | short


def in_years(terms: object, as_of: object) -> object:
    """With any term that was typed as a tenor or a date in years."""
    if not isinstance(terms, dict):
        return terms
    today = None if as_of is None else Day().read("as_of", as_of)
    timed = {name: text for name, text in terms.items() if TIME.fullmatch(str(text))}
    return terms | {name: years_to(f"terms.{name}", text, today) for name, text in timed.items()}


def not_with_a_sheet(key: str) -> BadInput:
    return BadInput(
        f"{key} cannot be given with contract=: the term sheet says what is paid, and when. "
        "Override its own terms as terms.NAME=VALUE."
    )
