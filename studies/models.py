"""The accuracy and the speed of fitted models, rough volatility and models of interest rates."""

import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from qrl.launch.launch import configured
from studies.chains import KNOWN, as_csv, heston_chain
from studies.harness import Finding, price, seconds
from studies.peers import apart
from studies.term_sheets import span, width
from studies.timing import fastest, ratio
from tests.expected import cases, holds

RANGES = {
    "v0": (0.02, 0.12),
    "kappa": (0.5, 4),
    "theta": (0.03, 0.1),
    "xi": (0.2, 0.9),
    "rho": (-0.85, 0),
}


def fits(seed: int) -> Iterator[Finding]:
    """200 quotes from known Heston parameters: to 0.1 vol points, and an American put to 0.5%"""
    draw, put = random.Random(seed), "env.strike=100 agent=lsm effort=0.02 eval.paths=64"
    drawn = [{key: round(draw.uniform(*ends), 3) for key, ends in RANGES.items()} for _ in range(2)]
    for known in (KNOWN, *drawn):
        typed = " ".join(f"simulator.{key}={value}" for key, value in known.items())
        true = price(f"simulator=heston {typed} simulator.rate=0.03 simulator.dividend=0.01 {put}")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "chain.csv")).write_text(as_csv(heston_chain(known)))
            for model in ("heston", "local_vol"):
                words, start = f"simulator={model} simulator.quotes={path}", time.perf_counter()
                configured(words.split())
                spent, run = time.perf_counter() - start, price(f"{words} {put}")
                off, worst = run.benchmark.value / true.benchmark.value - 1, run.data["fit_worst"]
                figures = f"{run.data['quotes']} quotes in {spent:.1f} s, at worst {worst:.3f} off"
                # Local vol is another model, whose early exercise is worth less.
                met = worst < 0.1 and (model == "local_vol" or abs(off) < 0.005)
                yield Finding(f"{model}, xi {known['xi']}", f"{figures}; the put {off:+.2%}", met)


def swaptions(seed: int) -> Iterator[Finding]:
    """Hull-White against a grid, to 0.2%; the LIBOR model against Andersen's policy, to 0.3%"""
    largest = cases("swaptions")[-1]
    for case in [*cases("swaptions"), {"overrides": f"{largest['overrides']} simulator.factors=3"}]:
        run = price(f"{case['overrides']} seed={seed}")
        share, known = width(run) / run.value, case.get("value", case.get("earns"))
        if "value" in case:
            met = share <= 0.002 and holds(run, known, 0.02)
        else:
            met = share <= 0.003 and (not known or run.value >= known - case["stderr"])
        figures = f"{span(run)}, {share:.3%} wide; theirs {known}"
        yield Finding(f"{run.simulator} to {run.config['terms']['end']} years", figures, met)


def rough_bergomi(seed: int) -> Iterator[Finding]:
    """a put, inside Bayer, Pelizzari and Schoenmakers' 13.184 to 13.760 and a fifth as wide"""
    market = "simulator=rough_bergomi simulator.variance=0.09"
    run = price(f"{market} env.strike=110 env.steps=12 seed={seed}")
    inside = run.interval[0] > 13.184 and run.interval[1] < 13.760
    yield Finding("12 dates", span(run), inside and width(run) <= (13.760 - 13.184) / 5)


def swaption_speed(seed: int) -> Iterator[Finding]:
    """a Hull-White swaption, against the smallest of FinancePy's trees that is as close"""
    case = cases("swaptions")[0]
    run = fastest(f"{case['overrides']} seed={seed}")
    sizes = [100 * 2**power for power in range(6)]
    trees = apart("financepy", "financepy_swaption.py", sizes, [0.04, 0.05, 0.01, 0.04, 1, 10])
    close = (tree for tree in trees if abs(tree["value"] - case["value"]) <= width(run) / 2)
    tree = next(close, trees[-1])
    more = f"{span(run)}; {tree['steps']} steps give {tree['value']:.3f}, with no interval"
    yield ratio("1 into 10 years", seconds(run), tree["seconds"], None, more)


STUDIES = [fits, swaptions, rough_bergomi]
TIMINGS = [swaption_speed]
