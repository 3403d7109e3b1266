"""Figures from the literature, shown beside any run of exactly the published problem."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from qrl.config.fields import flatten


@dataclass(frozen=True)
class Published:
    source: str
    figures: dict[str, float]


def published(config: dict[str, Any]) -> Published | None:
    values = flatten(config)
    for table in _tables():
        for row in table["rows"]:
            problem = table["common"] | row["case"]
            if all(values.get(key) == value for key, value in problem.items()):
                return Published(table["source"], row["figures"])
    return None


@cache
def _tables() -> list[dict[str, Any]]:
    return json.loads(files("qrl.reports").joinpath("published.json").read_bytes())
