"""The exercise problem that a row of a book stands for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from qrl.config.fields import parse, plain
from qrl.config.job import BOOK_KEYS, Problem
from qrl.config.price_models import GbmConfig
from qrl.config.simulators import Market
from qrl.data.book_rows import BookRow
from qrl.data.books import Book
from qrl.errors import BadInput
from qrl.problems.exercise.benchmark.selection import implied_vol
from qrl.problems.exercise.schema import ExerciseConfig, ExerciseProblem

STAND_IN_VOL = 0.2  # while the row's own is yet to be implied, or cannot matter


@dataclass(frozen=True)
class RowProblem:
    problem: ExerciseProblem
    metrics: dict[str, float]
    notes: list[str]


def problem_of(
    entry: BookRow, book: Book, env: Mapping[str, object], market: Mapping[str, object]
) -> RowProblem:
    """`env` and `market` have the keys that the row does not. Raises BadInput."""
    if entry.error:
        raise BadInput(entry.error)
    keys, vol = {**market, **entry.market}, entry.market.get("vol")
    if payouts := book.payouts(entry):
        if "cash_dividends" not in keys:
            raise BadInput(f"it has cash dividends, and simulator={keys['name']} takes none.")
        last = entry.env["maturity"]
        keys["cash_dividends"] = [x for x in payouts if not isinstance(last, float) or x[0] <= last]
    if isinstance(entry.market.get("spot"), tuple) and "assets" not in entry.market:
        keys["assets"] = None
    # A vendor's vol may be past the limit that guards a typed one against a slip of its unit.
    if "vol" in entry.market and not isinstance(vol, tuple):
        keys["vol"] = STAND_IN_VOL
    problem: ExerciseProblem = parse(Problem, {"env": {**env, **entry.env}, "simulator": keys})
    if isinstance(vol, float):
        problem = _at_vol(problem, vol, {**env, **entry.env})
    metrics, notes = dict(entry.prices), []
    needed = "vol" in entry.market and vol is None and bool(problem.env.maturity)
    if "quote" in metrics and not problem.env.sheet:
        try:
            metrics["implied_vol"] = implied_vol(_lognormal(problem), metrics["quote"])
        except BadInput as why:
            if needed:
                raise
            notes.append(f"No implied vol: {why}")
    if needed:
        problem = _at_vol(problem, metrics["implied_vol"], {**env, **entry.env})
    return RowProblem(problem, metrics, notes)


def _at_vol(problem: ExerciseProblem, vol: float, env: Mapping[str, object]) -> ExerciseProblem:
    """At another vol, with the env's null keys filled in afresh."""
    return Problem(parse(ExerciseConfig, env, "env"), replace(problem.simulator, vol=vol))  # type: ignore[call-arg]


def _lognormal(problem: ExerciseProblem) -> ExerciseProblem:
    """In the Black-Scholes market with the same forwards, in which an implied vol is quoted."""
    own: Market = problem.simulator
    keys = plain(own) | {"name": "gbm", "vol": STAND_IN_VOL, "term_vols": None, "chain": None}
    shared = {key: value for key, value in keys.items() if key in GbmConfig.__dataclass_fields__}
    return Problem(problem.env, parse(GbmConfig, shared | {"correlation": 0.0}, "simulator"))


def in_columns_terms(reason: str) -> str:
    """A message about a problem's keys, with the names of a book's columns in their place."""
    for name, key in BOOK_KEYS.items():
        reason = re.sub(rf"(?<![\w.]){re.escape(key)}\b", name, reason)
    return reason
