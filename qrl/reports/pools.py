"""Runs that differ in nothing but the seed, and what can be said of one pool against another."""

import json
import math
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev, variance
from typing import Any

from qrl.config.fields import flatten
from qrl.numerics.student import critical_t
from qrl.results.record import Result

# Keys that change no figure.
IMMATERIAL = {
    "seed",
    "plots",
    "tensorboard",
    "preview",
    "report",
    "checkpoint",
    "given",
    "eval.max_gap",
    "device.threads",
    "device.index",
}
SHEET, FROM_SHEET = "contract.text", ("env.maturity", "env.steps")
CHAIN = "simulator.fit"
PROBLEM_KEYS = ("env", "simulator", "contract", "terms.")
HOW_SEEN = ("env.shaping", "env.features")  # these change what a learner gets, not the problem
PROBLEM_FILES = ("book", "agent.log")
Settings = dict[str, Any]


def requested(result: Result) -> Settings:
    """The run's keys as they were asked for: those that its agent filled in are null."""
    return flatten(result.config) | dict.fromkeys(result.chosen)


def settings_of(result: Result) -> Settings:
    keys = {key: value for key, value in requested(result).items() if key not in IMMATERIAL}
    if chain := keys.pop("simulator.chain", None):
        keys[CHAIN] = f"{zlib.crc32(json.dumps(chain).encode()):08x}"
    if label := keys.pop("label", None):
        keys["agent"] = label
    if isinstance(sheet := keys.pop("env.sheet", None), dict):
        # Its terms settle the env's keys. One name may stand for two texts, which a digest tells.
        keys = {key: value for key, value in keys.items() if key not in FROM_SHEET}
        keys[SHEET] = f"{zlib.crc32(str(sheet.get('text')).encode(errors='replace')):08x}"
    return {key: value for key, value in keys.items() if value != {}}


def problem_of(result: Result) -> str:
    """All that a run was asked to solve, without how it went about it."""
    keys = {
        key: value
        for key, value in settings_of(result).items()
        if key.startswith((*PROBLEM_KEYS, *PROBLEM_FILES)) and value is not None
    }
    if SHEET in keys:  # its dates are counted from as_of
        keys["as_of"] = result.config.get("as_of")
    return json.dumps([keys | dict.fromkeys(HOW_SEEN), result.data], sort_keys=True)


@dataclass(frozen=True)
class Pool:
    """One run for each seed, or else one run that failed."""

    settings: Settings
    runs: list[Result]

    @property
    def first(self) -> Result:
        return self.runs[0]

    @cached_property
    def problem(self) -> str:
        """Pools may be set against each other if and only if they share this."""
        if any(map(self.settings.get, PROBLEM_FILES)):
            return json.dumps([self.settings, id(self)])
        return problem_of(self.first)

    @cached_property
    def values(self) -> dict[Any, float]:
        return {run.seed: run.value or 0.0 for run in self.runs}

    @property
    def mean(self) -> float:
        return fmean(self.values.values())

    @property
    def stderr(self) -> float:
        """Of the evaluation alone. More seeds do not shrink it where they all meet one record."""
        errors = [run.stderr or 0.0 for run in self.runs]
        return fmean(errors) if self.first.same_paths else math.hypot(*errors) / len(errors)

    @property
    def half_width(self) -> float | None:
        """Of the 95% interval of the mean over all seeds."""
        if (count := len(self.runs)) < 2:
            return None
        return critical_t(count - 1, 0.05) * stdev(self.values.values()) / math.sqrt(count)


def pooled(results: list[Result]) -> list[Pool]:
    """A repeat of a run is the same numbers again, and would overstate the evidence."""
    groups: dict[str, dict[str, Result]] = defaultdict(dict)
    for index, result in enumerate(results):
        # One name may stand for two files, which then differ in their data or their benchmark.
        book = result.config.get("book") and result.benchmark and result.benchmark.value
        alike = json.dumps([settings_of(result), result.data, book], sort_keys=True)
        groups[alike if result.ok else f"failed {index}"][str(result.seed)] = result
    return [
        Pool(settings_of(next(iter(runs.values()))), list(runs.values()))
        for runs in groups.values()
    ]


def by_problem(pools: list[Pool]) -> list[list[Pool]]:
    groups = defaultdict(list)
    for pool in pools:
        if pool.first.ok:
            groups[pool.problem].append(pool)
    return list(groups.values())


def differ(one: Pool, other: Pool, risk: float) -> bool:
    """By a t-test over the seeds. It is paired where they are the same, as their paths then are."""
    if min(len(one.runs), len(other.runs)) < 2:
        return False
    if one.values.keys() == other.values.keys():
        differences = [value - other.values[seed] for seed, value in one.values.items()]
        error, freedom = stdev(differences) / math.sqrt(len(differences)), len(differences) - 1
    else:
        error = math.sqrt(
            sum(variance(pool.values.values()) / len(pool.runs) for pool in (one, other))
        )
        freedom = min(len(one.runs), len(other.runs)) - 1
    gap = abs(one.mean - other.mean)
    # Seeds cannot show the error of a record that they share, nor one that is below rounding.
    floor = (
        2 * math.hypot(one.stderr, other.stderr) if one.first.same_paths else 1e-6 * abs(one.mean)
    )
    return gap > max(critical_t(freedom, risk) * error, floor)


def beaten(rivals: list[Pool]) -> tuple[Pool, list[Pool]]:
    """The pool with the best mean, and those that it beats at 5%, allowing for all the pairs."""
    best = (min if rivals[0].first.minimise else max)(rivals, key=lambda pool: pool.mean)
    risk = 0.05 / math.comb(len(rivals), 2)
    return best, [pool for pool in rivals if pool is not best and differ(best, pool, risk)]
