"""Ways to draw a parameter, and to say how far a figure is from where it must be."""

import math
import random
from dataclasses import dataclass

from qrl import Result
from qrl.config.fields import spell
from qrl.launch.launch import configured
from studies.harness import price

Keys = dict[str, object]


class Contradiction(Exception):
    """The run exited with 1, since its value and its benchmark disagree."""


def spelled(keys: Keys) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in keys.items() if value is not None)


def run(keys: Keys) -> Result:
    result = price(spelled(keys))
    if result.breach:
        raise Contradiction(result.breach)
    return result


def affordable(keys: Keys) -> Keys:
    """A model that takes many time steps gets less effort, and so a wider interval."""
    problem = configured(spelled(keys).split()).problem
    if (parts := problem.simulator.parts(problem.env.maturity)) <= 75:
        return keys
    return keys | {"effort": max(round((50 / parts) ** 2, 3), 0.002), "eval.paths": 128}


def spread(draw: random.Random, usual: tuple, whole: tuple, *edges: float) -> float:
    """Mostly from the usual range, and otherwise from the whole one or from its edges.

    A range above zero is drawn evenly in the log.
    """
    chance = draw.random()
    if chance < 0.12:
        return draw.choice([*whole, *edges])
    low, high = whole if chance < 0.4 else usual
    if low > 0:
        return float(f"{math.exp(draw.uniform(math.log(low), math.log(high))):.4g}")
    return float(f"{draw.uniform(low, high):.4g}")


@dataclass(frozen=True)
class Check:
    name: str
    ours: float
    theirs: float
    deviations: float  # how many standard errors lie between them, on the wrong side


@dataclass(frozen=True)
class Range:
    """Where a figure is said to lie: between two ends, each with a standard error."""

    low: float
    high: float
    stderr: float = 0.0

    @classmethod
    def of(cls, result: Result) -> "Range":
        """The interval, less the part of it that is from sampling."""
        low, high = result.interval
        stderr = result.upper_stderr or result.stderr
        low, high = min(low + 1.96 * stderr, result.value), max(high - 1.96 * stderr, result.value)
        return cls(low, high, stderr)

    @classmethod
    def around(cls, value: float, error: float = 0.0, stderr: float = 0.0) -> "Range":
        return cls(value - error, value + error, stderr)

    def times(self, factor: float) -> "Range":
        return Range(self.low * factor, self.high * factor, self.stderr * factor)

    def less(self, other: "Range") -> "Range":
        stderr = math.hypot(self.stderr, other.stderr)
        return Range(self.low - other.high, self.high - other.low, stderr)


def at_most(name: str, ours: Range, theirs: Range) -> Check:
    rounding = 1e-12 * (abs(ours.low) + abs(theirs.high)) + 1e-300
    error = math.hypot(ours.stderr, theirs.stderr) + rounding
    return Check(name, ours.low, theirs.high, (ours.low - theirs.high) / error)


def at_least(name: str, ours: Range, theirs: Range) -> Check:
    return Check(name, ours.high, theirs.low, at_most(name, theirs, ours).deviations)


def agrees(name: str, ours: Range, theirs: Range) -> Check:
    sides = at_most(name, ours, theirs), at_least(name, ours, theirs)
    return max(sides, key=lambda check: check.deviations)
