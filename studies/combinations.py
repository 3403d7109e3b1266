"""Every env, simulator and agent that fit together, with default training."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from qrl import BadInput, Result
from qrl.config.catalogue import AGENTS, ENVS
from qrl.config.job import simulators_for
from studies.harness import Finding, price, seconds

VARIANTS = {
    "american": ["", "env.payoff=max_call simulator.assets=3 simulator.dividend=0.1 env.steps=9"],
    "hedging": [
        "",
        "env.objective=entropic env.risk_aversion=0.1 env.cost=0.005",
        "env.objective=cvar env.cost=0.005",
    ],
}


def problems(folder: str) -> Iterator[tuple[str, str]]:
    """Each by its name and its overrides. The history is the S&P 500 that comes with arch."""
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
                yield f"{env} {kind} {simulator}".replace("  ", " "), f"{market} {variant}"


def on_each_agent(overrides: str) -> Iterator[Result]:
    for agent in AGENTS:
        try:
            yield price(f"{overrides} agent={agent}")
        except BadInput:
            continue


def combinations(seed: int) -> Iterator[Finding]:
    """each learner's loss against the benchmark, or else against the best of the agents"""
    with tempfile.TemporaryDirectory() as folder:
        for subject, overrides in problems(folder):
            # Far fewer paths than the default resolve these tolerances.
            paths = "" if subject.startswith("american") else "eval.paths=40000"
            if not (runs := list(on_each_agent(f"{overrides} {paths} seed={seed}"))):
                continue
            best = (min if runs[0].minimise else max)(runs, key=lambda run: run.value)
            known = best.benchmark.value if best.benchmark else best.value
            share = {"american": 0.002, "hedging": 0.02}.get(best.env, 0.03)
            figures, met = [], True
            for run in runs:
                lost = (run.value - known) * (1 if run.minimise else -1)
                figures.append(f"{run.agent} {lost / (abs(known) or 1):+.2%} {seconds(run):.1f}s")
                noise = 3 * (run.stderr + (0 if best.benchmark else best.stderr))
                met &= not run.metrics["transitions"] or lost <= share * abs(known) + noise + 1e-9
            yield Finding(subject, ", ".join(figures), met)


STUDIES = [combinations]
