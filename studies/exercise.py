"""The accuracy of American prices."""

import math
import random
from collections.abc import Iterator

from qrl import Result
from studies import contracts
from studies.harness import Finding, price, seconds
from tests.expected import DEVIATIONS, cases, covers, holds, last_digit

SHORTFALL = {
    "dqn": 0.002,
    "reinforce": 0.001,
    "ppo": 0.002,
    "q_learning": 0.002,
    "sarsa": 0.002,
    "lsm": 0.001,
    "fqi": 0.001,
}
WIDTH = {"dqn": 0.005, "lsm": 0.005, "fqi": 0.005}
MANY_FACTOR_AGENTS = ("fqi", "lsm", "dqn", "reinforce", "ppo")


def width(result: Result) -> float:
    return result.interval[1] - result.interval[0]


def span(result: Result) -> str:
    return f"[{result.interval[0]:.6g}, {result.interval[1]:.6g}] in {seconds(result):.1f} s"


def on_contracts(rows: list[tuple[str, float | None]], seed: int) -> Iterator[Finding]:
    for agent, limit in SHORTFALL.items():
        runs = [
            price(f"{overrides} agent={agent} seed={100 * seed + index}")
            for index, (overrides, _) in enumerate(rows)
        ]
        held = sum(
            holds(run, value or run.benchmark.value, 1e-5)
            for run, (_, value) in zip(runs, rows, strict=True)
        )
        worst, widest = max(run.metrics["shortfall"] for run in runs), max(map(width, runs))
        yield Finding(
            agent,
            f"worst shortfall {worst:.6f}, widest {widest:.5f}, {held}/{len(runs)} hold, "
            f"{sum(map(seconds, runs)) / len(runs):.1f} s each",
            worst <= limit and widest <= WIDTH.get(agent, math.inf) and held == len(runs),
        )


def longstaff_schwartz(seed: int) -> Iterator[Finding]:
    """the paper's 20 puts, each with another seed"""
    yield from on_contracts(
        [(c["overrides"], c["value"]) for c in cases("longstaff_schwartz")], seed
    )


def random_contracts(seed: int) -> Iterator[Finding]:
    """16 puts and calls drawn at random, against the tree"""
    draw = random.Random(seed)
    yield from on_contracts([(contracts.vanilla(draw), None) for _ in range(16)], seed)


def unshaped(seed: int) -> Iterator[Finding]:
    """the first put with env.shaping=false, on five seeds"""
    for agent in SHORTFALL:
        overrides = f"{contracts.PUT_36} env.shaping=false agent={agent}"
        runs = [price(f"{overrides} seed={5 * seed + index}") for index in range(5)]
        worst = max(run.metrics["shortfall"] for run in runs)
        each = sum(map(seconds, runs)) / len(runs)
        yield Finding(agent, f"worst shortfall {worst:.4f}, {each:.1f} s each", worst <= 0.01)


def coverage(seed: int) -> Iterator[Finding]:
    """how often the interval itself holds the true price, over 200 seeds"""
    put = f"{contracts.PUT_36} env.steps=10"
    settings = {
        "lsm": f"{put} agent=lsm",
        "lsm, 500 paths": f"{put} agent=lsm eval.paths=500",
        "lsm, out of the money": f"{put} agent=lsm simulator.spot=56",
        "lsm on 8 paths, a bad policy": f"{put} agent=lsm agent.paths=8 eval.paths=500",
        "dqn untrained, a bad policy": f"{put} agent.transitions=40 eval.paths=500",
    }
    for subject, overrides in settings.items():
        runs = [price(f"{overrides} seed={200 * seed + index}") for index in range(200)]
        hits = sum(run.interval[0] <= run.benchmark.value <= run.interval[1] for run in runs)
        lost = sum(run.metrics["shortfall"] for run in runs) / len(runs)
        yield Finding(subject, f"{hits}/200, mean shortfall {lost:.4f}", covers(hits, 200))


def awkward(seed: int) -> Iterator[Finding]:
    """contracts that pricers commonly get wrong, to 0.0001 of the strike"""
    for case in cases("awkward_contracts"):
        runs = [price(f"{case['overrides']} agent={agent} seed={seed}") for agent in ("dqn", "lsm")]
        errors = [abs(run.value - case["value"]) / case["strike"] for run in runs]
        held = all(holds(run, case["value"], last_digit(case["value"])) for run in runs)
        figures = "error over strike: dqn {:.1e}, lsm {:.1e}".format(*errors)
        yield Finding(case["why"][:30], figures, max(errors) <= 1e-4 and held)


def schedules(seed: int) -> Iterator[Finding]:
    """listed dates, a lockout, European exercise and curves: each interval, to 0.2% of the price"""
    for agent in SHORTFALL:
        runs = {
            case["value"]: price(f"{case['overrides']} agent={agent} seed={seed}")
            for case in cases("schedules")
        }
        held = sum(holds(run, value, 2e-5) for value, run in runs.items())
        widest = max(width(run) / value for value, run in runs.items())
        figures = f"{held}/{len(runs)} hold, widest {widest:.3%}"
        yield Finding(agent, figures, held == len(runs) and widest <= 0.002)


def under_stochastic_vol(overrides: str, value: float | None, precision: float) -> Finding:
    run = price(overrides)
    contract, benchmark = run.config["env"], run.benchmark
    subject = f"{run.simulator} {contract['payoff']}, {contract['maturity']:g} years"
    if value is None and benchmark:
        value, precision = benchmark.value, benchmark.error
    allowed = max(
        (0.01 if contract["maturity"] >= 10 else 0.003) * run.value, 1e-4 * contract["strike"]
    )
    theirs = f"{benchmark.value:.6g}" if benchmark else "none"
    return Finding(
        subject,
        f"{span(run)}, {width(run) / run.value:.2%} wide; expected {value:.6g}, QuantLib {theirs}"
        if value
        else f"{span(run)}; no benchmark",
        width(run) <= allowed and (value is None or holds(run, value, precision)),
    )


def stochastic_vol(seed: int) -> Iterator[Finding]:
    """dqn on the Heston and SABR references"""
    for case in cases("stochastic_vol"):
        precision = 0.0005 if "good to 0.0005" in case.get("why", "") else last_digit(case["value"])
        yield under_stochastic_vol(f"{case['overrides']} seed={seed}", case["value"], precision)


def random_stochastic_vol(seed: int) -> Iterator[Finding]:
    """dqn on Heston and SABR parameters drawn at random, against QuantLib"""
    draw = random.Random(seed)
    for model in (contracts.heston, contracts.sabr) * 6:
        yield under_stochastic_vol(f"{model(draw)} seed={seed}", None, 0)


def max_call(seed: int) -> Iterator[Finding]:
    """the default agent against the intervals of Becker, Cheridito and Jentzen"""
    for case in cases("max_call"):
        run, (low, high) = price(f"{case['overrides']} seed={seed}"), case["interval"]
        assets, unequal = case["assets"], "vol=[" in case["overrides"]
        # Their interval is already 1.96 of their standard errors wide on each side.
        widening = DEVIATIONS / 1.96 - 1
        theirs = low - widening * (case["lower"] - low), high + widening * (high - case["upper"])
        agrees = holds(run, min(max(run.value, theirs[0]), theirs[1]))
        share = 1 if assets <= 10 else 1 / 5 if unequal else 1 / 3
        earns = assets != 50 or run.value >= (228.0 if unequal else 69.85)
        yield Finding(
            f"{assets} assets" + ", unequal vols" * unequal,
            f"{run.value:.3f} {span(run)}; {width(run) / (high - low):.2f} of [{low}, {high}]",
            agrees and earns and width(run) <= share * (high - low),
        )


def many_factors(seed: int) -> Iterator[Finding]:
    """every agent that can, on each kind of market"""
    max_calls, volatile = cases("max_call"), cases("stochastic_vol")
    markets = {
        "heston, strong skew": volatile[5]["overrides"],
        "sabr": volatile[7]["overrides"],
        "max_call, 5": max_calls[2]["overrides"],
        "max_call, 50 unequal": max_calls[11]["overrides"],
        "basket_put, 5": "env.payoff=basket_put simulator.vol=[0.1,0.2,0.3,0.3,0.4] "
        "simulator.correlation=0.3 env.steps=12",
        "geometric_put, 40": "env.payoff=geometric_put simulator.assets=40 "
        "simulator.correlation=0.4 simulator.vol=0.3",
    }
    for market, overrides in markets.items():
        runs = [price(f"{overrides} agent={agent} seed={seed}") for agent in MANY_FACTOR_AGENTS]
        for run in runs:
            # Without a benchmark, the default agent's value stands in for the true price.
            known, best = run.benchmark, runs[0]
            precision = known.error if known else DEVIATIONS * best.stderr + best.upper - best.value
            agrees = holds(run, known.value if known else best.value, precision)
            yield Finding(f"{market}: {run.agent}", f"{run.value:.6g} {span(run)}", agrees)


def textbook(seed: int) -> Iterator[Finding]:
    """the textbook forms on the default put, on five seeds: within 1% of the tree"""
    for case in ("textbook_dqn", "textbook_reinforce"):
        runs = [price(f"case={case} seed={5 * seed + n}") for n in range(5)]
        worst = max(run.metrics["shortfall"] / run.benchmark.value for run in runs)
        yield Finding(case, f"worst {worst:.2%}, {max(map(seconds, runs)):.0f} s", worst < 0.01)


STUDIES = [
    textbook,
    longstaff_schwartz,
    random_contracts,
    unshaped,
    coverage,
    awkward,
    schedules,
    stochastic_vol,
    random_stochastic_vol,
    max_call,
    many_factors,
]
