"""The accuracy of books, Greeks, cash dividends and implied vols."""

import random
from collections.abc import Iterator

from qrl import Result
from studies import contracts
from studies.harness import Finding, price, price_book, seconds
from tests.expected import cases, covers, holds, last_digit


def _strike(run: Result) -> float:
    return run.config["env"]["strike"]


def books(seed: int) -> Iterator[Finding]:
    """300 contracts drawn at random, from a day to five years, to 0.0001 of the strike"""
    text = contracts.book(random.Random(seed), 300)
    for exercise in ("dates", "continuous"):
        total, rows = price_book(text, f"env.exercise={exercise} seed={seed}")
        worst = max(abs(row.value - row.benchmark.value) / _strike(row) for row in rows)
        slack = [row.benchmark.error for row in rows]
        hits = sum(
            row.interval[0] - error <= row.benchmark.value <= row.interval[1] + error
            for row, error in zip(rows, slack, strict=True)
        )
        figures = f"worst {worst:.1e}, {hits}/{len(rows)} intervals hold, {seconds(total):.1f} s"
        yield Finding(f"exercise={exercise}", figures, worst <= 1e-4 and covers(hits, len(rows)))


def allowed(run: Result, name: str) -> float:
    """The tolerance on a Greek, with its floor."""
    contract, market = run.config["env"], run.config["simulator"]
    strike, years, size = contract["strike"], contract["maturity"], abs(run.benchmark.metrics[name])
    width = max(market.get("vol", 0.2) * years**0.5, 0.02)
    return {
        "delta": 0.005,
        "gamma": max(0.05 * size, 0.02 * strike / (width * market["spot"] ** 2)),
        "vega": max(0.02 * size, 0.002 * strike * years**0.5),
        "rho": max(0.02 * size, 0.002 * strike * years),
    }[name]


def _greeks(subject: str, runs: list[Result], spent: float) -> Finding:
    """Errors are shown as shares of their tolerances. Each may have three standard errors more."""
    worst, met = {}, True
    for name in {"delta", "gamma", "vega", "rho"} & runs[0].metrics.keys():
        errors = [
            (
                abs(run.metrics[name] - run.benchmark.metrics[name]),
                run.metrics[f"{name}_stderr"],
                allowed(run, name),
            )
            for run in runs
        ]
        worst[name] = max(error / limit for error, _, limit in errors)
        met &= all(error <= limit + 3 * min(stderr, limit / 3) for error, stderr, limit in errors)
    figures = ", ".join(f"{name} {share:.2f}" for name, share in sorted(worst.items()))
    return Finding(subject, f"{figures}; {spent:.2f} s", met)


def greeks(seed: int) -> Iterator[Finding]:
    """the worst error of each Greek, as a share of its tolerance"""
    draw = random.Random(seed)
    vanillas = [cases("desk")[0]["overrides"], *(contracts.vanilla(draw) for _ in range(9))]
    groups = {
        "lsm": [f"{overrides} agent=lsm" for overrides in vanillas],
        "dqn": vanillas,
        "cash dividends": [f"{case['overrides']} agent=lsm" for case in cases("desk")[1:3]],
        "heston and sabr": [model(draw) for model in (contracts.heston, contracts.sabr) * 2],
    }
    for subject, group in groups.items():
        runs = [price(f"{overrides} greeks=true seed={seed}") for overrides in group]
        yield _greeks(subject, runs, sum(run.seconds["greeks"] for run in runs) / len(runs))
    total, rows = price_book(contracts.book(draw, 200), f"greeks=true seed={seed}")
    yield _greeks("a book of 200", rows, total.seconds["greeks"])


def dividends(seed: int) -> Iterator[Finding]:
    """cash dividends, on the references and at random against QuantLib, to 0.0001 of the strike"""
    draw, rows = (
        random.Random(seed),
        [(case["overrides"], case["value"]) for case in cases("desk")[1:3]],
    )
    for _ in range(6):
        first, cash = draw.uniform(0.02, 0.25), draw.uniform(0.1, 1)
        schedule = ",".join(f"[{first + n / 4:.3f},{cash:.2f}]" for n in range(12))
        rows.append((f"{contracts.vanilla(draw)} simulator.cash_dividends=[{schedule}]", None))
    for setting in ("agent=lsm", "agent=dqn", "agent=lsm env.exercise=continuous"):
        worst, held = 0.0, 0
        for overrides, value in rows:
            run = price(f"{overrides} {setting} seed={seed}")
            worst = max(worst, abs(run.value - run.benchmark.value) / _strike(run))
            precision = 0.05 if value == 124.3 else last_digit(value or 0) * 10
            stated = value is None or "continuous" in setting or holds(run, value, precision)
            held += stated and holds(run, run.benchmark.value, run.benchmark.error)
        yield Finding(
            setting,
            f"worst {worst:.1e}, {held}/{len(rows)} hold",
            worst <= 1e-4 and held == len(rows),
        )


STUDIES = [books, greeks, dividends]
