"""What a benchmark gives."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reference:
    """In currency. With no `name` there is no benchmark, and `why` says why."""

    name: str | None = None
    value: float = math.nan
    error: float = 0.0
    beside: dict[str, Any] = field(default_factory=dict)  # other values that help to judge a result
    own: dict[str, Any] = field(default_factory=dict)  # its figures for the result's own metrics
    why: str = ""
    policy: Any = None  # the best decisions, to plot
    optimal: bool = True  # whether no policy can do better, or this is only some rule's value


class Unavailable(Exception):
    """No value can be trusted for this contract. The message says why."""
