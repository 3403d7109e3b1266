"""Every env, simulator and agent that fit together, with default training."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from qrl import BadInput, Result
from qrl.config.catalogue import AGENTS, ENVS
from qrl.config.job import simulators_for
from studies import contracts
from studies.harness import Finding, price, seconds

SHARES = {"american": 0.002, "hedging": 0.02}  # that a learner may lose; elsewhere 3%
VARIANTS = {
    "american": ["", "env.payoff=max_call simulator.assets=3 simulator.dividend=0.1 env.steps=9"],
    "hedging": [
        "",
        "env.objective=entropic env.risk_aversion=0.1 env.cost=0.005",
        "env.objective=cvar env.cost=0.005",
    ],
}


def problems(folder: str, draw: random.Random | None = None) -> Iterator[tuple[str, str]]:
    """Each by its name and its overrides: the defaults, or else parameters drawn at random.

    The history is the S&P 500 that comes with arch.
    """
    from arch.data import sp500

    sp500.load().to_csv(Path(folder, "sp500.csv"))
    for env in ENVS:
        for simulator in simulators_for(env):
            market = f"env={env} simulator={simulator}"
            if simulator == "history":
                market += f" simulator.file={folder}/sp500.csv simulator.spot=100"
                market += " env.maturity=0.1" * (env != "trading")
            for variant in VARIANTS.get(env, [""]):
                kind = variant.partition(" ")[0].partition("=")[2]
                drawn = contracts.elsewhere(env, simulator, draw) if draw else ""
                yield f"{env} {kind} {simulator}".replace("  ", " "), f"{market} {drawn} {variant}"


def on_each_agent(overrides: str) -> Iterator[Result]:
    for agent in AGENTS:
        try:
            yield price(f"{overrides} agent={agent}")
        except BadInput:
            continue


def judged(subject: str, runs: list[Result]) -> Finding:
    """Each learner's loss against the benchmark, or else against the best of the agents."""
    best = (min if runs[0].minimise else max)(runs, key=lambda run: run.value)
    known = best.benchmark.value if best.benchmark else best.value
    figures, met = [], True
    for run in runs:
        lost = (run.value - known) * (1 if run.minimise else -1)
        figures.append(f"{run.agent} {lost / (abs(known) or 1):+.2%} {seconds(run):.1f}s")
        noise = 3 * (run.stderr + (0 if best.benchmark else best.stderr))
        allowed = SHARES.get(best.env, 0.03) * abs(known) + noise + 1e-9
        met &= not run.metrics["transitions"] or lost <= allowed
    return Finding(subject, ", ".join(figures), met)


def combinations(seed: int) -> Iterator[Finding]:
    """each learner's loss against the benchmark, or else against the best of the agents"""
    with tempfile.TemporaryDirectory() as folder:
        for subject, overrides in problems(folder):
            # Far fewer paths than the default resolve these tolerances.
            paths = "" if subject.startswith("american") else "eval.paths=40000"
            if runs := list(on_each_agent(f"{overrides} {paths} seed={seed}")):
                yield judged(subject, runs)


def sizes(seed: int) -> Iterator[Finding]:
    """every combination on random parameters, and then with ten times the steps"""
    with tempfile.TemporaryDirectory() as folder:
        for subject, overrides in problems(folder, random.Random(seed)):
            if runs := list(on_each_agent(f"{overrides} seed={seed}")):
                yield judged(subject, runs)
                contract = runs[0].config["env"]
                larger = f"env.steps={10 * contract['steps']}"
                if runs[0].data and "maturity" in contract:
                    larger += " env.maturity=1"  # a history's step is at least a day
                yield judged("  tenfold", list(on_each_agent(f"{overrides} {larger} seed={seed}")))


STUDIES = [combinations]
