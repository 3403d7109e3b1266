"""The accuracy of trading, execution and market making: the worst of five seeds."""

import random
from collections.abc import Iterator

from qrl import BadInput, Result
from studies import contracts
from studies.harness import Finding, price, seconds
from tests.expected import cases

OTHERS = ("dqn", "reinforce", "ppo", "sarsa")


def loss(run: Result) -> float:
    """How far short of the optimum, as a share of it: exactly, where the benchmark can say."""
    gap = (run.value - run.benchmark.value) * (1 if run.minimise else -1)
    return run.metrics.get("shortfall", gap) / abs(run.benchmark.value)


def worst_of(subject: str, overrides: str, tolerance: float, seeds: range) -> Finding:
    """The value on fresh paths must also agree with that exact figure."""
    runs = [price(f"{overrides} seed={seed}") for seed in seeds]
    worst, each = max(runs, key=loss), sum(map(seconds, runs)) / len(runs)
    allowed = tolerance * abs(worst.benchmark.value)
    agree = all(abs(run.value - run.benchmark.value) <= allowed + 3.3 * run.stderr for run in runs)
    figures = f"{loss(worst):.2%} short, {each:.1f} s each"
    return Finding(f"{subject}: {worst.agent}", figures, loss(worst) <= tolerance and agree)


def problems(seed: int) -> Iterator[tuple[str, str, float]]:
    """Each with its name, and the tolerance for its default agent."""
    for index, case in enumerate(cases("markets"), 1):
        yield f"reference {index}", case["overrides"], 0.01 if index == 8 else 0.005
    draw = random.Random(seed)
    for make in (contracts.trading, contracts.execution, contracts.market_making):
        for index in range(4):
            yield (
                f"{make.__name__} {index}",
                make(draw),
                0.01 if make is contracts.market_making else 0.005,
            )


def markets(seed: int) -> Iterator[Finding]:
    """each env's default agent, on the references and on random parameters"""
    for subject, overrides, tolerance in problems(seed):
        yield worst_of(subject, overrides, tolerance, range(5 * seed, 5 * seed + 5))


def other_traders(seed: int) -> Iterator[Finding]:
    """every learner that fits trading, to 3%"""
    for subject, overrides, _ in problems(seed):
        for agent in OTHERS * ("env=trading" in overrides):
            try:
                yield worst_of(
                    subject,
                    f"{overrides} agent={agent} eval.paths=10000",
                    0.03,
                    range(5 * seed, 5 * seed + 5),
                )
            except BadInput:
                yield Finding(f"{subject}: {agent}", "not offered")


STUDIES = [markets, other_traders]
