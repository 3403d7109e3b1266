"""One table of many runs: a row for each agent and case, with the seeds pooled."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean, stdev
from typing import Any

from qrl.config.fields import flatten, spell
from qrl.reports.published import published
from qrl.reports.run import describe, shortened
from qrl.reports.table import Cell, Column, Table, price_style
from qrl.results.record import Result

ALWAYS_SHOWN = ("agent", "env.shaping", "env.steps")
Settings = dict[str, Any]


def comparison_table(results: list[Result]) -> Table:
    """Only runs that differ in nothing but the seed share a row. A failed run has its own."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for index, result in enumerate(results):
        alike = json.dumps(_settings(result), sort_keys=True)
        groups[alike if result.ok else f"failed {index}"].append(result)
    pools = [_one_per_seed(runs) for runs in groups.values()]
    done = [runs[0] for runs in pools if runs[0].ok]
    settings = [_settings(runs[0]) for runs in pools]
    keys = _telling_keys(settings, [_settings(run) for run in done])
    money = price_style(min((run.config["env"]["strike"] for run in done), default=100))

    short = [key.rpartition(".")[2] for key in keys]
    columns = [
        Column(name if short.count(name) == 1 else key, rank=0 if needed else 5)
        for (key, needed), name in zip(keys.items(), short, strict=True)
    ]
    columns += [
        Column("agent"),
        Column("shaping", rank=_varies(settings, "env.shaping") is False),
        Column("dates", ".0f", _varies(settings, "env.steps") is False),
        Column("seeds", ".0f", 9),
        Column("value", money),
        Column("stderr", money, 2),
        Column("spread", money, 4),
        Column("low", money, 3),
        Column("high", money, 3),
        Column("benchmark", money),
        Column("gap", money, 6),
        Column("shortfall", money, 7),
        Column("european", money, 11),
        Column("published", ".6g", 8),
        Column("published low", ".6g", 10),
        Column("published high", ".6g", 10),
        Column("published fd", ".6g", 11),
        Column("transitions", ",.0f", 12),
        Column("seconds", ".2f", 8),
        Column("error"),
    ]
    rows: list[list[Cell]] = []
    for runs, chosen in zip(pools, settings, strict=True):
        cells = _figures(runs) | {
            "agent": runs[0].agent,
            "shaping": "on" if chosen.get("env.shaping") else "off",
            "dates": chosen.get("env.steps"),
        }
        case = [shortened(spell(chosen[key])) if key in chosen else None for key in keys]
        rows.append([*case, *(cells.get(column.name) for column in columns[len(keys) :])])
    used = [index for index in range(len(columns)) if any(row[index] is not None for row in rows)]

    notes = ["low and high are the 95% interval of the true price; gap is value less benchmark."]
    if any(len(runs) > 1 for runs in pools):
        notes.append("Figures are means over seeds; spread is the value's deviation among them.")
    notes += sorted({found.source for run in done if (found := published(run.config))})
    one_problem = done and not any(key.startswith(("env", "simulator")) for key in keys)
    return Table(
        describe(done[0]) if one_problem else f"Comparison of {len(results)} runs",
        [columns[index] for index in used],
        [[row[index] for index in used] for row in rows],
        notes,
    )


def _settings(result: Result) -> Settings:
    settings = flatten(result.config)
    return {key: value for key, value in settings.items() if key not in ("seed", "plots")}


def _one_per_seed(runs: list[Result]) -> list[Result]:
    """A repeat of a run is the same numbers again, and would overstate the evidence."""
    return list({str(run.seed): run for run in runs}.values())


def _varies(settings: list[Settings], key: str) -> bool:
    return len({spell(chosen[key]) for chosen in settings if key in chosen}) > 1


def _telling_keys(settings: list[Settings], done: list[Settings]) -> dict[str, bool]:
    """The keys that differ among the rows, each with whether those before it already tell as much.

    An agent's keys are compared among runs of that agent alone.
    """
    keys: dict[str, bool] = {}
    known = ["agent", "env.shaping"]
    for key in dict.fromkeys(key for chosen in settings for key in chosen):
        if key in ALWAYS_SHOWN:
            continue
        # A refused job's strike was never filled in, which is no difference.
        rows = done if key in ("env.strike", "simulator.assets") else settings
        by_agent = defaultdict(list)
        for chosen in rows:
            by_agent[chosen["agent"] if key.startswith("agent.") else ""].append(chosen)
        if any(_varies(alike, key) for alike in by_agent.values()):
            keys[key] = _distinct(settings, [*known, key]) > _distinct(settings, known)
            known.append(key)
    return keys


def _distinct(settings: list[Settings], keys: list[str]) -> int:
    return len({spell([chosen.get(key) for key in keys]) for chosen in settings})


def _figures(runs: list[Result]) -> dict[str, Cell]:
    first = runs[0]
    if not first.ok:
        return {"value": "failed", "error": f"seed {first.seed}: {first.error}"}
    values = [run.value or 0.0 for run in runs]
    value, paper = fmean(values), published(first.config)
    return {
        "seeds": len(runs),
        "value": value,
        "stderr": math.hypot(*(run.stderr or 0.0 for run in runs)) / len(runs),
        "spread": stdev(values) if len(runs) > 1 else None,
        "low": _mean(run.interval[0] for run in runs if run.interval),
        "high": _mean(run.interval[1] for run in runs if run.interval),
        "benchmark": first.benchmark.value if first.benchmark else "none",
        "gap": value - first.benchmark.value if first.benchmark else None,
        "seconds": _mean(
            sum(run.seconds.get(stage, 0) for stage in ("train", "evaluate", "bound"))
            for run in runs
        ),
        **{
            name: _mean(run.metrics[name] for run in runs if name in run.metrics)
            for name in ("shortfall", "european", "transitions")
        },
        **(paper.figures if paper else {}),
    }


def _mean(values: Iterable[float]) -> float | None:
    found = list(values)
    return fmean(found) if found else None
