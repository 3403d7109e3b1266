"""Means over fresh paths, drawn in chunks until they are as precise as was asked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Generator, Tensor


@dataclass(frozen=True)
class Estimate:
    mean: float
    stderr: float
    paths: int


class Estimator(Protocol):
    @property
    def chunk(self) -> int:
        """The most paths to hold in memory at once."""

    def sample(self, paths: int, rng: Generator) -> Tensor:
        """Terms for each of some new paths: (terms, paths)."""

    def summarise(self, sums: list[float], paths: int) -> Estimate:
        """The estimate, from each term's sum over all the paths so far."""


@dataclass(frozen=True)
class Goal:
    """Draw from `fewest` to `most` paths, until the standard error is what the mean calls for."""

    fewest: int
    most: int
    stderr: Callable[[float], float] = lambda mean: 0.0
    out_of_reach: Callable[[float], None] = lambda paths: None  # told if it would take more

    def paths_for(self, found: Estimate) -> int:
        target = self.stderr(found.mean)
        if not found.stderr > target:
            return found.paths
        # A margin makes another look, and so a stop that depends on luck, unlikely.
        wanted = 1.2 * found.paths * (found.stderr / target) ** 2 if target else self.most
        # While few paths have counted, the error falls faster than this, so wait for more.
        if wanted > self.most and (found.paths > 50_000 or found.paths >= self.most):
            self.out_of_reach(wanted)
        return math.ceil(min(wanted, 8 * found.paths, self.most))


def estimate(
    estimator: Estimator, goal: Goal, rng: Generator, progress: Callable[[float], None]
) -> Estimate:
    """Memory holds one chunk, however many paths are drawn."""
    sums: Tensor | None = None
    drawn, wanted = 0, goal.fewest
    while True:
        while drawn < wanted:
            paths = min(wanted - drawn, estimator.chunk)
            terms = estimator.sample(paths, rng).sum(-1)
            sums, drawn = terms if sums is None else sums + terms, drawn + paths
            progress(drawn / wanted)
        assert sums is not None
        found = estimator.summarise(sums.tolist(), drawn)
        wanted = goal.paths_for(found)
        if wanted <= drawn:
            return found
