"""Learning curves that are pooled over seeds, as a table and as plots."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from qrl.reports.comparison import labels
from qrl.reports.pools import Pool
from qrl.reports.table import Cell, Column, Table
from qrl.results.folder import read_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SEEDS = 30


@dataclass(frozen=True)
class PooledPoint:
    transitions: float
    seconds: float  # of training alone
    values: list[float]  # one for each seed


def pooled_curve(pool: Pool) -> list[PooledPoint]:
    """Its last point is the final valuation, which is all that backward induction has."""
    runs = []
    for run in pool.runs[:MOST_SEEDS]:
        curve = read_curve(Path(run.run_dir or ""))
        valued = [(p.transitions, p.seconds, p.value) for p in curve if p.value is not None]
        final = run.metrics.get("transitions", 0), run.seconds.get("train", 0), run.value or 0.0
        runs.append([*valued[:-1], final])
    count = min(map(len, runs))
    return [
        PooledPoint(fmean(transitions), fmean(seconds), list(values))
        for points in zip(*(run[-count:] for run in runs), strict=True)
        for transitions, seconds, values in [zip(*points, strict=True)]
    ]


def curves_table(pools: list[Pool]) -> Table:
    done = [pool for pool in pools if pool.first.ok and pool.first.metrics.get("transitions")]
    rows: list[list[Cell]] = [
        [
            label,
            len(p.values),
            p.transitions,
            p.seconds,
            fmean(p.values),
            min(p.values),
            max(p.values),
        ]
        for label, pool in zip(labels(done), done, strict=True)
        for p in pooled_curve(pool)
    ]
    names = "run", "seeds", "transitions", "seconds", "value", "lowest", "highest"
    return Table("Learning curves", [*map(Column, names)], rows)


def curve_figures(named: list[tuple[str, Pool]]) -> dict[str, "Figure"]:
    """The mean over seeds, in a band from the lowest to the highest. The pools share a problem."""
    import numpy as np

    from qrl.reports import plots

    curves = [pooled_curve(pool) for _, pool in named]
    if max(map(len, curves)) < 2:
        return {}
    figures, benchmark = {}, named[0][1].first.benchmark

    def line(shade: int, x: list[float], values: np.ndarray) -> plots.Line:
        band = values.min(1), values.max(1)
        return plots.Line(named[shade][0], x, values.mean(1), shade, band=band)

    values = [np.array([point.values for point in curve]) for curve in curves]
    for name, axis in (("transitions", "transitions"), ("seconds", "seconds of training")):
        steps = [[getattr(point, name) for point in curve] for curve in curves]
        lines = list(map(line, range(len(named)), steps, values))
        if benchmark:
            ends = [0, max(x[-1] for x in steps)]
            lines.append(plots.Line("benchmark", ends, [benchmark.value] * 2, 0, known=True))
        figures[f"value_by_{name}"] = plots.lines(
            lines, (axis, "value on fresh paths"), "Learning curves"
        )
    if benchmark:
        errors = [
            line(
                shade,
                [x + 1e-4 for x in steps[shade]],
                np.maximum(abs(own - benchmark.value), least),
            )
            for shade, (own, (_, pool)) in enumerate(zip(values, named, strict=True))
            for least in [max(pool.stderr / 10, 1e-12)]
            if curves[shade][-1].transitions
        ]
        names = "seconds of training", "distance from the benchmark"
        figures["error_by_seconds"] = plots.lines(errors, names, "Error against time", log=True)
    return figures
