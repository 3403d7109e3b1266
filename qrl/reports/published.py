"""Figures from the literature, shown beside any run of exactly the published problem."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import flatten

# No published problem has any of these keys.
VARIATIONS = (
    "env.dates",
    "env.lockout",
    "simulator.cash_dividends",
    *(f"simulator.{key}" for key in FLAT_KEYS),
)


@dataclass(frozen=True)
class Published:
    source: str
    figures: dict[str, float]


def published(config: dict[str, Any]) -> Published | None:
    values = flatten(config)
    if values.get("env.exercise") == "european" or any(map(values.get, VARIATIONS)):
        return None
    for table in _tables():
        for row in table["rows"]:
            problem = table["common"] | row["case"]
            keys = {*problem, *(key for key in values if key.startswith("terms."))}
            if all(values.get(key) == problem.get(key) for key in keys):
                return Published(table["source"], row["figures"])
    return None


@cache
def _tables() -> list[dict[str, Any]]:
    return json.loads(files("qrl.reports").joinpath("published.json").read_bytes())
