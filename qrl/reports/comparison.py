"""One table of many runs: a row for each agent and case, with the seeds pooled."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from qrl.config.fields import spell
from qrl.reports.book_totals import GREEKS
from qrl.reports.footnotes import footnotes
from qrl.reports.pools import (
    CHAIN,
    HOW_SEEN,
    PROBLEM_KEYS,
    SHEET,
    Pool,
    Settings,
    beaten,
    by_problem,
)
from qrl.reports.published import published
from qrl.reports.run import describe, shortened
from qrl.reports.table import Cell, Column, Table, price_style
from qrl.results.record import Result

ALWAYS_SHOWN = ("agent", "env.shaping", "env.steps")
# Metrics that have a column wherever some run has them, and how soon a narrow terminal drops it.
METRICS = {
    "shortfall": 7,
    "european": 11,
    "without_right": 9,
    "expected_life": 11,
    "black_scholes": 8,
    "q_price": 8,
    "initial_hedge": 9,
    "std_cost": 7,
    "logged_std_cost": 10,
    "training_value": 7,
    "profit_after_costs": 10,
    "turnover": 10,
}
MOST_VERDICTS = 24
STRIKE, SPOT = "env.strike", "simulator.spot"


def comparison_table(pools: list[Pool]) -> Table:
    done = [pool for pool in pools if pool.first.ok]
    pools = done + [pool for pool in pools if not pool.first.ok]
    settings = [pool.settings for pool in pools]
    keys = _differing_keys(settings, [pool.settings for pool in done])
    money = price_style(min((pool.first.unit for pool in done), default=100))
    papers = [found for pool in done if (found := published(pool.first.config))]
    with_error = any("published error" in paper.figures for paper in papers)
    figures = [
        Column("agent"),
        Column("shaping", rank=not _varies(settings, "env.shaping")),
        Column("dates", ".0f", not _varies(settings, "env.steps")),
        Column("seeds", ".0f", 9),
        Column("value", money),
        Column("stderr", money, 4),
        Column("over seeds", money, 2),
        Column("worst", money, 5),
        Column("low", money, 3),
        Column("high", money, 3),
        Column("benchmark", money),
        Column("gap", money, 6),
        *(
            Column(name, ".4f" if name in ("initial_hedge", "expected_life") else money, rank)
            for name, rank in METRICS.items()
        ),
        *(Column(name, ".4g", 3) for name in GREEKS),
        *(Column(f"{name}_stderr", ".2g", 12) for name in GREEKS),
        Column("fit_rms", ".2f", 6),
        Column("cross_sectional_price", money, 4 if papers else 11),
        Column("published", ".6g", 4 if with_error else 8),
        Column("published error", ".6g", 4),
        Column("published low", ".6g", 10),
        Column("published high", ".6g", 10),
        Column("published fd", ".6g", 11),
        Column("transitions", ",.0f", 12),
        Column("train_seconds", ".2f", 6),
        Column("eval_seconds", ".2f", 10),
        Column("seconds", ".2f", 13),
        Column("notes"),
        Column("error", rank=13),
    ]
    short = [key.rpartition(".")[2] for key in keys]
    taken = short + [column.name for column in figures]
    columns = [
        Column(name if taken.count(name) == 1 else key, rank=0 if needed else 5)
        for (key, needed), name in zip(keys.items(), short, strict=True)
    ]
    rows: list[list[Cell]] = []
    marks, run_notes = footnotes(pools)
    for pool, mark in zip(pools, marks, strict=True):
        cells, row = _figures(pool) | {"notes": mark}, pool.settings
        case = [None if row.get(key) is None else shortened(spell(row[key])) for key in keys]
        rows.append([*case, *(cells.get(column.name) for column in figures)])

    notes = [*_verdicts(pools), *run_notes]
    if len(fits := [pool for pool in done if pool.settings.get("simulator.quotes")]) > 1:
        values = [pool.mean for pool in fits]
        notes.append(
            f"The values under these fitted models are {max(values) - min(values):.4g} apart."
        )
    if _strike_follows_spot(settings):
        notes.append(
            "The strike moves with the spot, as it does by default, so these are different "
            "contracts. Give env.strike to price one contract at each spot."
        )
    notes.append("low and high are a run's 95% interval; gap is value less benchmark.")
    if any(len(pool.runs) > 1 for pool in pools):
        notes.append(
            "Figures are means over seeds; 'over seeds' is half the width of that mean's "
            "95% interval."
        )
    notes += sorted({paper.source for paper in papers})
    runs = sum(len(pool.runs) for pool in pools)
    title = (
        describe(done[0].first) if len(by_problem(done)) == 1 else f"Comparison of {runs:,} runs"
    )
    return Table(title, columns + figures, rows, notes).without_empty_columns()


def labels(pools: list[Pool]) -> list[str]:
    """Each pool by its agent, and by whatever else tells it from the others."""
    settings = [pool.settings for pool in pools]
    keys = [key for key, needed in _differing_keys(settings, settings).items() if needed]
    keys += [key for key in ALWAYS_SHOWN[1:] if _varies(settings, key)]
    if _distinct(settings, ["agent"]) == len(pools) and all(
        x.first.config.get("label") for x in pools
    ):
        keys = []
    return [
        " ".join(
            [str(pool.settings.get("agent", pool.first.agent)), *_spelled(pool.settings, keys)]
        )
        for pool in pools
    ]


def case_names(groups: list[list[Pool]]) -> list[str]:
    """Each problem by what tells it from the others."""
    firsts = [
        {
            key: value
            for key, value in group[0].settings.items()
            if key.startswith(PROBLEM_KEYS) and key not in HOW_SEEN
        }
        | {"agent": ""}
        for group in groups
    ]
    keys = [key for key, needed in _differing_keys(firsts, firsts).items() if needed]
    if _distinct(firsts, keys) < len(groups):
        keys.append("env.steps")
    return [" ".join(_spelled(row, keys)) for row in firsts]


def _spelled(row: Settings, keys: list[str]) -> list[str]:
    return [
        f"{key.rpartition('.')[2]}={shortened(spell(row[key]))}"
        for key in keys
        if row.get(key) is not None
    ]


def _verdicts(pools: list[Pool]) -> list[str]:
    groups, verdicts = by_problem(pools), list[str]()
    for case, rivals in zip(case_names(groups) if len(groups) > 1 else [""], groups, strict=False):
        if len(rivals) < 2 or len(verdicts) == MOST_VERDICTS:
            continue
        if max(len(pool.runs) for pool in rivals) < 2:
            return ["With one seed each, the data cannot say which is better."]
        (best, worse), names = (
            beaten(rivals),
            dict(zip(map(id, rivals), labels(rivals), strict=True)),
        )
        level = [
            names[id(pool)]
            for pool in rivals
            if pool is not best and all(pool is not x for x in worse)
        ]
        said = [
            f"is better than {names[id(pool)]} by {abs(best.mean - pool.mean):.2g}"
            for pool in worse[:5]
        ]
        if len(worse) > 5:
            said.append(f"is better than {len(worse) - 5} more")
        if level:
            more = ", ..." if len(level) > 5 else ""
            said.append(f"cannot be told from {', '.join(level[:5])}{more}")
        prefix = f"{case}: " if case else ""
        verdicts.append(f"{prefix}{names[id(best)]} {'; '.join(said)}.")
    return verdicts


def _varies(settings: list[Settings], key: str) -> bool:
    return len({spell(row[key]) for row in settings if key in row}) > 1


def _differing_keys(settings: list[Settings], done: list[Settings]) -> dict[str, bool]:
    """The keys that differ among the rows, each with whether it is needed to tell them apart.

    An agent's keys are compared among runs of that agent alone.
    """
    keys: dict[str, bool] = {}
    known = ["agent", "env.shaping"]
    for key in dict.fromkeys(key for row in settings for key in row):
        if key in ALWAYS_SHOWN:
            continue
        # A refused job's null keys were never filled in, which is no difference.
        rows = done + [row for row in settings if row.get(key) is not None]
        by_agent = defaultdict(list)
        for row in rows:
            by_agent[spell(row.get("agent")) if key.startswith("agent.") else ""].append(row)
        if any(_varies(alike, key) for alike in by_agent.values()):
            # A problem is named even where its agent alone would tell it from the others.
            before = known[2:] if key.startswith(PROBLEM_KEYS) else known
            keys[key] = _distinct(settings, [*before, key]) > _distinct(settings, before)
            known.append(key)
    keys = {key: needed for key, needed in keys.items() if needed or key not in (SHEET, CHAIN)}
    if _strike_follows_spot(settings):
        keys |= {STRIKE: True, SPOT: True}
    return keys


def _strike_follows_spot(settings: list[Settings]) -> bool:
    """Whether several spots are each at the money, other than by chance in a grid of both keys."""
    spots = defaultdict[float, set[float]](set)  # by strike
    for row in settings:
        strike, spot = row.get(STRIKE), row.get(SPOT)
        level = _mean(spot if isinstance(spot, list) else [spot])
        if isinstance(strike, int | float) and level and not row.get("book"):
            spots[strike].add(strike if math.isclose(level, strike) else level)
    at_the_money = [levels for strike, levels in spots.items() if strike in levels]
    return len(at_the_money) > 1 and any(len(levels) == 1 for levels in at_the_money)


def _distinct(settings: list[Settings], keys: list[str]) -> int:
    return len({spell([row.get(key) for key in keys]) for row in settings})


def _figures(pool: Pool) -> dict[str, Cell]:
    first, runs, shaping = pool.first, pool.runs, pool.settings.get("env.shaping")
    dates = first.metrics.get("dates", pool.settings.get("env.steps"))
    cells: dict[str, Cell] = {
        "agent": spell(pool.settings.get("agent", first.agent)),
        "shaping": None if shaping is None else "on" if shaping else "off",
        "dates": dates if isinstance(dates, int) else None,
    }
    if not first.ok:
        return cells | {"value": "failed", "error": f"seed {first.seed}: {first.error}"}
    paper, stages = published(first.config), ("train", "evaluate", "bound")
    return cells | {
        "seeds": len(runs),
        "fit_rms": (first.data or {}).get("fit_rms"),
        "value": pool.mean,
        "stderr": pool.stderr,
        "over seeds": pool.half_width,
        "worst": (max if first.minimise else min)(pool.values.values()) if len(runs) > 1 else None,
        "low": _mean(run.interval[0] for run in runs if run.interval),
        "high": _mean(run.interval[1] for run in runs if run.interval),
        "benchmark": first.benchmark.value if first.benchmark else "none",
        "gap": pool.mean - first.benchmark.value if first.benchmark else None,
        "seconds": _mean(sum(run.seconds.get(stage, 0) for stage in stages) for run in runs),
        "train_seconds": _mean(run.seconds.get("train", 0) for run in runs),
        "eval_seconds": _mean(sum(run.seconds.get(x, 0) for x in stages[1:]) for run in runs),
        "error": next((f"seed {run.seed}: {run.breach}" for run in runs if run.breach), None),
        **{
            name: _mean(run.metrics.get(name) for run in runs)
            for name in (*METRICS, "cross_sectional_price", "transitions")
        },
        **(paper.figures if paper else {}),
        **(_greeks(runs) if first.config.get("greeks") else {}),
    }


def _greeks(runs: list[Result]) -> dict[str, Cell]:
    """Means over the seeds, with their errors. On several assets, a delta is a list."""
    cells: dict[str, Cell] = {}
    for name in (name for name in GREEKS if all(name in run.metrics for run in runs)):
        for key in (name, f"{name}_stderr"):
            each = [run.metrics.get(key) for run in runs]
            if isinstance(each[0], list):
                means = (f"{fmean(asset):.3g}" for asset in zip(*each, strict=False))
                cells[key] = shortened(f"[{','.join(means)}]")
            else:
                cells[key] = _mean(each)
    return cells


def _mean(values: Iterable[Any]) -> float | None:
    found = [value for value in values if isinstance(value, int | float)]
    return fmean(found) if found else None
