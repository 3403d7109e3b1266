"""A comparison as a paper would print it: each run's mean, with a 95% interval."""

import math

from qrl.reports.comparison import labels
from qrl.reports.pools import Pool
from qrl.reports.table import Cell, Column, Table


def summary_table(pools: list[Pool]) -> Table:
    done, rows = [pool for pool in pools if pool.first.ok], list[list[Cell]]()
    for label, pool in zip(labels(done), done, strict=True):
        # Seeds that all agree, as a fixed rule's may, still share the evaluation's own error.
        half = max(pool.half_width or 0.0, 1.96 * pool.stderr)
        low, high = pool.mean - half, pool.mean + half
        if len(pool.runs) == 1 and pool.first.interval:
            low, high = pool.first.interval
        # Two digits of the interval's width.
        style = f".{min(max(1 - math.floor(math.log10(max(high - low, 1e-12))), 0), 8)}f"
        known = pool.first.benchmark
        figures = f"{pool.mean:{style}}", f"[{low:{style}}, {high:{style}}]"
        rows.append([label, len(pool.runs), *figures, f"{known.value:{style}}" if known else None])
    columns = [
        Column("run"),
        *(Column(x, ".0f") for x in ("seeds", "mean", "95% interval", "benchmark")),
    ]
    title = "Mean values on fresh paths. An interval is over the seeds, or is a single run's own."
    return Table(title, columns, rows).without_empty_columns()
