"""Means over fresh paths, drawn in chunks until they are as precise as was asked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import Generator, Tensor

from qrl.config.job import MOST_PATHS, EvalConfig
from qrl.errors import BadInput

Array = Any  # a number, or a numpy array with one for each contract
Progress = Callable[[float], None]

FEWEST_PATHS = 1024


@dataclass(frozen=True)
class Estimate:
    mean: Array
    stderr: Array
    paths: int
    beside: dict[str, Any] = field(default_factory=dict)  # other figures from the same paths


class Estimator(Protocol):
    @property
    def chunk(self) -> int:
        """The most paths to hold in memory at once."""

    def sample(self, paths: int, rng: Generator) -> Tensor:
        """Some terms, each summed over this many new paths, in double precision."""

    def summarise(self, sums: Array, paths: int) -> Estimate:
        """The estimate, from each term's sum over all the paths so far."""


@dataclass(frozen=True)
class SampleSize:
    """Draw from `fewest` to `most` paths, until the standard error is what the mean calls for."""

    fewest: int
    most: int
    stderr: Callable[[Array], Array] = lambda mean: math.inf
    binding: bool = False  # whether it is bad input for that to take more than `most`
    each: int = 1  # the paths that one draw stands for

    @classmethod
    def of(cls, config: EvalConfig, unit: Array, default: "SampleSize") -> "SampleSize":
        """What the user asked for, in a currency of which the estimates count `unit`."""
        if config.paths:
            return cls(config.paths, config.paths)
        if stderr := config.stderr:
            return cls(default.fewest, MOST_PATHS, lambda mean: stderr / unit, binding=True)
        return default

    def paths_for(self, found: Estimate) -> int:
        excess = float(np.max(found.stderr / np.maximum(self.stderr(found.mean), 1e-150)))
        if not excess > 1:
            return found.paths
        # A margin makes another look, and so a stop that depends on luck, unlikely.
        wanted = 1.2 * found.paths * min(excess, 1e9) ** 2
        # While few paths have counted, the error falls faster than this, so wait for more.
        if self.binding and wanted > self.most and found.paths * self.each > 50_000:
            raise BadInput(
                f"that eval.stderr would take about {wanted * self.each:.1e} paths, "
                f"and the limit is {MOST_PATHS:,}."
            )
        return math.ceil(min(wanted, 8 * found.paths, self.most))


def estimate(
    estimator: Estimator, goal: SampleSize, rng: Generator, progress: Progress = lambda done: None
) -> Estimate:
    """Memory holds one chunk, however many paths are drawn.

    The chunks' sizes do not depend on what was found, so under one seed all policies meet the same
    paths, as far as each goes.
    """
    sums: Tensor | None = None
    drawn, wanted, most = 0, goal.fewest, max(goal.most, goal.fewest)
    while True:
        while drawn < wanted:
            paths = min(max(goal.fewest, drawn // 3), max(estimator.chunk, 1), most - drawn)
            terms = estimator.sample(paths, rng)
            sums, drawn = terms if sums is None else sums + terms, drawn + paths
            progress(drawn / wanted)
        assert sums is not None
        found = estimator.summarise(as_array(sums), drawn)
        wanted = goal.paths_for(found)
        if wanted <= drawn:
            return found


def as_array(tensor: Tensor) -> Array:
    return tensor.double().cpu().numpy()


def mean_and_error(sums: Array, count: Array) -> tuple[Array, Array]:
    """From the sum of some terms, and the sum of their squares."""
    total, squares = sums
    variance = np.maximum(squares - total**2 / count, 0) / np.maximum(count - 1, 1)
    return total / count, np.sqrt(variance / count)


def over_windows(values: Array, span: int) -> Estimate:
    """The mean over windows that start a day apart and last `span` days.

    Its `paths` is the number of independent windows that they amount to. The error is the larger
    of two: that which the overlap alone implies, and Newey and West's.
    """
    count, deviations = len(values), values - values.mean()
    lags = np.arange(1, min(2 * span, count))
    shared = (1 + 2 * ((1 - lags / count) * np.maximum(1 - lags / span, 0)).sum()) / count
    covariances = np.array([deviations[lag:] @ deviations[:-lag] for lag in lags]) / count
    measured = (deviations.var() + 2 * (1 - lags / (2 * span)) @ covariances) / count
    variance = max(deviations.var() * shared, measured) / max(1 - shared, 1e-9)
    return Estimate(float(values.mean()), math.sqrt(variance), max(round(1 / shared), 2))
