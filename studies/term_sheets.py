"""The accuracy and the speed of term sheets."""

import random
from collections.abc import Iterator

from qrl import Result
from studies.harness import Finding, price, seconds
from studies.peers import apart
from studies.timing import fastest, process, ratio
from tests.expected import cases, covers, holds
from tests.term_sheets import grids
from tests.term_sheets.drawn import NAMES, SHEETS, drawn

NOTES = ("callable_note", "autocall")


def width(run: Result) -> float:
    return run.interval[1] - run.interval[0]


def span(run: Result) -> str:
    return f"[{run.interval[0]:.6g}, {run.interval[1]:.6g}] in {seconds(run):.1f} s"


def held(overrides: str, value: float, precision: float) -> Finding:
    run, name = price(overrides), overrides.split()[0].rpartition("/")[2].removeprefix("contract=")
    share = width(run) / value
    figures = f"{span(run)}, {share:.3%} wide; expected {value:.6g}"
    narrow = share <= (0.0005 if name in NOTES else 0.002)
    return Finding(name, figures, narrow and holds(run, value, precision))


def term_sheets(seed: int) -> Iterator[Finding]:
    """the references, and random parameters against a grid: to 0.2%, or 0.05% for a note"""
    for case in cases("term_sheets"):
        yield held(f"{case['overrides']} seed={seed}", case["value"], case.get("precision", 2e-4))
    draw = random.Random(seed)
    for name in NAMES * 3:
        overrides, value = drawn(name, draw)
        yield held(f"{overrides} seed={seed}", value, 3e-4)


def sheet_coverage(seed: int) -> Iterator[Finding]:
    """how often the interval itself holds the true price, over 200 seeds"""
    note = "contract=callable_note terms.maturity=0.25 terms.barrier=0.85 terms.coupon=0.1"
    of_note = grids.callable_note(grids.Market(), coupon=0.1, barrier=0.85, maturity=0.25)
    put, of_put = (
        "contract=knock_out_put terms.steps=8",
        grids.knock_out_put(grids.Market(), steps=8),
    )
    settings = {
        "a holder's right": (put, of_put),
        "an issuer's right": (f"{note} eval.paths=300", of_note),
        "an issuer's bad policy": (f"{note} agent=lsm agent.paths=8 eval.paths=300", of_note),
        "a holder's bad policy": (f"{put} agent=dqn agent.transitions=40 eval.paths=300", of_put),
        "no right": ("contract=autocall eval.paths=20000", grids.autocall(grids.Market())),
    }
    for subject, (overrides, value) in settings.items():
        runs = [price(f"{overrides} seed={200 * seed + index}") for index in range(200)]
        hits = sum(run.interval[0] <= value <= run.interval[1] for run in runs)
        yield Finding(subject, f"{hits} of 200", covers(hits, 200))


def knock_out_max_call(seed: int) -> Iterator[Finding]:
    """against what the best policy of Ciocan and Misic earns, with an interval of 0.2%"""
    for case in cases("knock_out_max_call"):
        run = price(f"{case['overrides']} seed={seed}")
        subject = " ".join(word.partition(".")[2] for word in case["overrides"].split()[1:])
        figures = f"{span(run)}, {width(run) / run.value:.3%} wide; theirs {case['earns']}"
        enough = run.value + 3.3 * run.stderr >= case["earns"] - 0.03
        yield Finding(subject, figures, enough and width(run) <= 0.002 * run.value)


def callable_note(seed: int) -> Iterator[Finding]:
    """against the intervals and the GPU seconds of Becker, Cheridito and Jentzen"""
    published = cases("callable_note")
    for case in published:
        run, (low, high) = price(f"{case['overrides']} seed={seed}"), case["interval"]
        subject = " ".join(word.partition(".")[2] for word in case["overrides"].split()[-2:])
        share = width(run) / (high - low)
        found = ratio(
            subject, seconds(run), case["seconds"], 5, f"{span(run)}, {share:.2f} of theirs"
        )
        agrees = run.interval[0] <= high and low <= run.interval[1]
        narrow = share <= (0.1 if case is published[-1] else 1)
        yield Finding(subject, found.figures, found.met and agrees and narrow)


def sheet_put(seed: int) -> Iterator[Finding]:
    """a put as a sheet, against env=american without its closed form, to an error of 0.001"""
    goal = f"eval.stderr=0.001 seed={seed}"
    ours = fastest(f"contract={SHEETS / 'put.yaml'} {goal}")
    plain = fastest(f"agent=fqi env.shaping=false {goal}")
    multiple = seconds(ours) / seconds(plain)
    agrees = holds(ours, plain.benchmark.value, plain.benchmark.error)
    figures = f"{multiple:.1f} times as long: {seconds(ours):.2f} s against {seconds(plain):.2f} s"
    yield Finding("fqi", figures, agrees and multiple <= 3)
    spent, memory = process(f"price contract=callable_note simulator.assets=3 seed={seed}")
    yield Finding("a note on 3 assets, whole", f"{spent:.1f} s, {memory:.0f} MB")


def ore(seed: int) -> Iterator[Finding]:
    """the callable note on one asset, against ORE's scripted Monte Carlo at equal error"""
    case, theirs = cases("term_sheets")[2], apart("ore", "ore_note.py", [16384, 24])
    more = f"ORE {theirs['value']:.4f} +- {theirs['stderr']:.4f}, true {case['value']}"
    for subject, words, target in (
        ("the price", "eval.upper=false", 10),
        ("with its bound", "", None),
    ):
        run = fastest(f"{case['overrides']} eval.stderr=0.003 {words} seed={seed}")
        equal = theirs["seconds"] * (theirs["stderr"] / run.stderr) ** 2
        yield ratio(subject, seconds(run), equal, target, more)


STUDIES = [term_sheets, sheet_coverage, knock_out_max_call]
TIMINGS = [callable_note, sheet_put, ore]
