"""Draws from across all that the limits allow, checked for what must always hold.

A run may be refused or fail, and say why. What it may not do is give a wrong answer with exit
code 0. `python -m studies.limits FIRST LAST` shows each draw of a range.
"""

import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context

import torch
from scipy.stats import binom

from qrl import BadInput, RunFailed
from studies.harness import Finding
from studies.limits import exercise, hedging, markets
from studies.limits.checks import Check, Contradiction, spelled

DRAWS = 1000
CHANCE, NEVER = 3.3, 6.0  # standard errors that chance exceeds once in 1,000 checks, and never
# Each kind of problem, with its weight among the draws, and what checks it.
KINDS = {
    exercise.lognormal: (26, exercise.checks),
    exercise.schedules_and_curves: (8, exercise.checks),
    exercise.cash_dividends: (6, exercise.checks),
    exercise.chain: (3, exercise.checks),
    exercise.several_assets: (6, exercise.checks),
    exercise.heston: (7, exercise.checks),
    exercise.sabr: (6, exercise.checks),
    exercise.history: (2, exercise.checks),
    hedging.hedging: (16, hedging.checks),
    markets.trading: (8, markets.checks),
    markets.execution: (6, markets.checks),
    markets.market_making: (6, markets.checks),
}


@dataclass
class Outcome:
    kind: str
    overrides: str
    checks: list[Check] = field(default_factory=list)
    failure: str = ""  # of a run that exited with 1


def one_draw(number: int) -> Outcome:
    """Input that is refused is drawn again."""
    torch.set_num_threads(1)
    draw = random.Random(number)
    (make,) = draw.choices(list(KINDS), [weight for weight, _ in KINDS.values()])
    with tempfile.TemporaryDirectory() as folder:
        while True:
            keys = make(draw, folder) | {"seed": number}
            outcome = Outcome(make.__name__, spelled(keys))
            try:
                for check in KINDS[make][1](keys, draw):
                    outcome.checks.append(check)
            except BadInput:
                if not outcome.checks:
                    continue
            except (RunFailed, Contradiction) as why:
                outcome.failure = str(why)
            return outcome


def outcomes(numbers: range) -> Iterator[Outcome]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield from pool.map(one_draw, numbers)


def limits(seed: int) -> Iterator[Finding]:
    """1,000 draws across the limits: none is quietly wrong, beyond chance"""
    drawn, failed, checked, missed = Counter(), Counter(), Counter(), Counter()
    for outcome in outcomes(range(DRAWS * seed, DRAWS * (seed + 1))):
        drawn[outcome.kind] += 1
        failed[outcome.kind] += bool(outcome.failure)
        checked[outcome.kind] += len(outcome.checks)
        for check in outcome.checks:
            if check.deviations > CHANCE:
                missed[outcome.kind] += 1
                figures = f"{check.deviations:.1f} errors out: {outcome.overrides}"
                yield Finding(check.name, figures, None if check.deviations < NEVER else False)
    for kind in drawn:
        yield Finding(
            kind,
            f"{drawn[kind]} draws, {failed[kind]} exit 1; "
            f"{missed[kind]} of {checked[kind]} checks beyond {CHANCE} errors",
        )
    misses, checks = missed.total(), checked.total()
    yield Finding("in all", f"{misses} of {checks}", binom.sf(misses - 1, checks, 0.001) > 0.001)


STUDIES = [limits]
