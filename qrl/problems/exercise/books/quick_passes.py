"""A long book's quick passes: so few paths for each option that only most come out fine enough.

What a policy can lose is at most the early-exercise premium, which for most options is tiny. Those
whose intervals are still too wide are priced again, on more and other paths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qrl.config.agents import AgentConfig, RegressionConfig
from qrl.config.job import JobConfig
from qrl.numerics.estimates import Array
from qrl.problems.exercise.schema import ExerciseProblem

LONG_BOOK = 50  # rows
MANY_DATES = 80  # options with more all take the finest pass, so that their batches are few
# Of the strike: how far the price may be from the value, by the gap and so many standard errors.
PROMISE, DEVIATIONS = 1e-4, 6


@dataclass(frozen=True)
class QuickPass:
    stake: float  # the largest that it is for
    training_paths: int
    cells: int
    draws: int
    paths: int

    def agent(self, config: AgentConfig) -> AgentConfig:
        return config.filled(paths=self.training_paths, cells=self.cells, draws=self.draws)


# More paths in a pass would leave fewer options to price again, and take longer over the others.
PASSES = (
    QuickPass(0.002, 32, 8, 4, 32),
    QuickPass(0.03, 56, 16, 6, 48),
    QuickPass(math.inf, 112, 28, 8, 128),
)
SECOND_PASS = QuickPass(math.inf, 208, 40, 8, 256)


def quick_pass(config: JobConfig, problem: ExerciseProblem, tries: int) -> QuickPass | None:
    """The pass after so many `tries`. None prices in full: as a last resort, in a short book,
    and where more than a price at the default precision is wanted."""
    agent, contract, market = config.agent, problem.env, problem.simulator
    usual = config.eval.upper and not (config.eval.paths or config.eval.stderr or config.greeks)
    if not (usual and config.effort <= 1 and len(config.contracts.entries) >= LONG_BOOK):
        return None
    if (
        not isinstance(agent, RegressionConfig)
        or agent.paths
        or agent.transitions
        or getattr(agent, "model", None)
    ):
        return None
    if market.payouts or contract.exercise == "continuous" or not contract.shaping:
        return None
    if tries:
        return SECOND_PASS if tries == 1 else None
    if contract.steps > MANY_DATES:
        return PASSES[-1]
    return next(each for each in PASSES if stake(problem) <= each.stake)


def stake(problem: ExerciseProblem) -> float:
    """About the most that early exercise can add: the carry that waiting to expiry gives up."""
    contract, market = problem.env, problem.simulator
    if contract.exercise == "european":
        return 0.0
    carry = max(contract.sign * market.dividend, 0) + max(-contract.sign * market.rate, 0)
    return carry * contract.maturity


def fine_enough(bounds: dict[str, Array], problems: Sequence[ExerciseProblem]) -> list[bool]:
    reach = bounds["upper"] - bounds["value"] + DEVIATIONS * bounds["upper_stderr"]
    return [
        bool(x <= PROMISE * each.env.strike)
        for x, each in zip(reach.reshape(-1), problems, strict=True)
    ]
