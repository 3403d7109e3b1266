"""The accuracy of hedges."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from qrl import Result
from studies import contracts
from studies.harness import Finding, price, seconds
from tests.expected import cases

# Of the ask, as a share; of the first hedge; and of the deviation, as a share.
TOLERANCES = {"qlbs_dp": (0.001, 0.005, 0.02), "qlbs_fqi": (0.003, 0.01, 0.05)}
LOGGED = (0.01, 0.02, 0.05)  # each step then shows one action's outcome, and not every action's


def agrees(run: Result, value: float, tolerance: float) -> bool:
    """A tolerance allows three standard errors, each at most a third of it."""
    return abs(run.value - value) <= tolerance + 3 * run.stderr and 3 * run.stderr <= tolerance


def against(
    subject: str, run: Result, expected: dict, tolerances: tuple[float, ...] = ()
) -> Finding:
    ask, hedge, spread = tolerances or TOLERANCES[run.agent]
    value, metrics = expected["value"], run.metrics
    errors = {
        "ask": run.value / value - 1,
        "q_price": metrics.get("q_price", value) / value - 1,
        "first hedge": metrics["initial_hedge"] - expected["initial_hedge"],
        "deviation": metrics["std_cost"] / expected["std_cost"] - 1,
    }
    limits = zip(list(errors.values())[1:], (ask, hedge, spread), strict=True)
    figures = ", ".join(f"{name} {error:+.4f}" for name, error in errors.items() if error)
    met = agrees(run, value, ask * value) and all(abs(error) <= limit for error, limit in limits)
    return Finding(subject, f"{figures}, {seconds(run):.1f} s", met)


def qlbs(seed: int) -> Iterator[Finding]:
    """errors against the quadrature references"""
    rows = cases("hedging")[:6]
    for agent in TOLERANCES:
        for index, case in enumerate(rows, 1):
            run = price(f"{case['overrides']} agent={agent} seed={seed}")
            yield against(f"{agent}, reference {index}", run, case)
    for actions in ("noise=0.15", "noise=0.25", "noise=0.35", "noise=0.5", "actions=random"):
        run = price(f"{rows[0]['overrides']} agent=qlbs_fqi agent.{actions} seed={seed + 1}")
        yield against(f"qlbs_fqi, {actions}", run, rows[0])
    for noise in (0.15, 0.25, 0.35, 0.5):
        logged = f"agent=qlbs_fqi agent.actions=logged agent.noise={noise}"
        run = price(f"{rows[0]['overrides']} {logged} seed={seed + 1}")
        yield against(f"qlbs_fqi, logged actions, noise={noise}", run, rows[0], LOGGED)


def random_qlbs(seed: int) -> Iterator[Finding]:
    """the same on parameters drawn at random"""
    draw = random.Random(seed)
    for index in range(10):
        overrides = contracts.qlbs(draw)
        for agent in TOLERANCES:
            run = price(f"{overrides} agent={agent} seed={seed}")
            expected = run.benchmark.metrics | {"value": run.benchmark.value}
            yield against(f"{agent}, contract {index}", run, expected)


def chain(seed: int) -> Iterator[Finding]:
    """tabular Q-learning against value iteration on its chain, to 1%"""
    draw, rows = random.Random(seed), cases("hedging")
    named = [rows[index]["overrides"].replace("simulator=gbm", "") for index in (0, 1, 3)]
    for index, overrides in enumerate([*named, *(contracts.qlbs(draw) for _ in range(5))]):
        run = price(f"{overrides} simulator=markov_chain agent=q_learning seed={seed}")
        value = run.benchmark.value
        figures = f"{run.value / value - 1:+.2%}, {seconds(run):.1f} s"
        yield Finding(f"contract {index}", figures, agrees(run, value, 0.01 * value))


def costs(seed: int) -> Iterator[Finding]:
    """deep hedging against the entropic optimum, in units of the strike"""
    for case, tolerance in zip(cases("hedging")[6:], (3e-5, 1e-4), strict=True):
        runs = [
            price(f"{case['overrides']} agent=deep_hedging seed={5 * seed + n}") for n in range(5)
        ]
        worst = max(runs, key=lambda run: run.value)
        yield Finding(
            f"cost {worst.config['env']['cost']}, five seeds",
            f"worst {worst.value:.6f}; optimum {case['value']}, pfhedge {case['pfhedge_band_net']}",
            agrees(worst, case["value"], tolerance) and worst.value < case["pfhedge_band_net"],
        )
    draw = random.Random(seed)
    for index in range(8):
        run = price(f"{contracts.entropic(draw)} eval.stderr=0.0008 seed={seed}")
        strike, cost = run.config["env"]["strike"], run.config["env"]["cost"]
        figures = f"{(run.value - run.benchmark.value) / strike:+.6f}, {seconds(run):.1f} s"
        met = agrees(run, run.benchmark.value, (3e-5 if cost <= 0.001 else 1e-4) * strike)
        yield Finding(f"contract {index}, cost {cost}", figures, met)


def american_hedges(seed: int) -> Iterator[Finding]:
    """the references and random contracts, bought and sold, to 0.0001 of the strike"""
    draw = random.Random(seed)
    rows = [(case["overrides"], case["value"]) for case in cases("american_hedge")]
    for _ in range(10):
        side = draw.choice(["sold", "bought"])
        rows.append((f"{contracts.entropic(draw)} env.exercise=dates env.side={side}", None))
    for index, (overrides, best) in enumerate(rows):
        run = price(f"{overrides} seed={seed}")
        best, strike = best or run.benchmark.value, run.config["env"]["strike"]
        figures = f"{(run.value - best) / strike:+.6f}, {seconds(run):.1f} s"
        yield Finding(f"contract {index}", figures, agrees(run, best, 1e-4 * strike))


def hedged_books(seed: int) -> Iterator[Finding]:
    """under cvar, a random book hedged whole, against its rows hedged apart"""
    draw = random.Random(seed)
    for index in range(4):
        keys = (
            f"env=hedging env.objective=cvar env.cost={draw.choice([0, 0.002, 0.01])} "
            f"simulator.spot=100 simulator.rate=0.04 simulator.dividend=0.01 "
            f"simulator.vol={draw.uniform(0.15, 0.4):.2f} seed={seed}"
        )
        rows = [
            f"{draw.choice(['put', 'call'])},{draw.randint(90, 110)},{draw.choice([0.25, 0.5, 1])},"
            f"{draw.choice([-5, -2, -1, 3])}"
            for _ in range(2 + index % 2)
        ]
        whole, *apart = (
            _hedged("\n".join(["type,strike,maturity,qty", *each]), keys).value
            for each in (rows, *([row] for row in rows))
        )
        yield Finding(f"book {index}", f"{whole:.3f} against {sum(apart):.3f}", whole <= sum(apart))


def _hedged(text: str, overrides: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "book.csv").write_text(text)
        return price(f"book={folder}/book.csv {overrides}")


STUDIES = [qlbs, random_qlbs, chain, costs, american_hedges, hedged_books]
