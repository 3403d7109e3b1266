"""The table of a book, a row for each contract, and its total."""

import math
from collections import Counter, defaultdict
from typing import Any

from qrl.config.fields import flatten
from qrl.config.job import BOOK_KEYS
from qrl.reports.table import Cell, Column, Table
from qrl.results.record import Benchmark, Result

GREEKS = ("delta", "gamma", "vega", "theta", "rho")
PRICE, PLAIN = ",.4f", ".6g"
COLUMNS = [
    Column("id"),
    Column("payoff", rank=4),
    *(Column(name, PLAIN, 8) for name in ("spot", "strike", "maturity", "rate", "dividend", "vol")),
    Column("quantity", PLAIN, 5),
    Column("dates", ".0f"),
    Column("value", PRICE),
    Column("stderr", PRICE, 6),
    Column("low", PRICE, 3),
    Column("high", PRICE, 3),
    Column("benchmark", PRICE),
    Column("continuous_exercise", PRICE, 4),
    Column("quote", PLAIN, 7),
    Column("implied_vol", ".4f", 1),
    Column("check_price", PLAIN, 7),
    Column("check"),
    *(
        column
        for name in GREEKS
        for column in (
            Column(name, ".4g", 2),
            Column(f"{name}_stderr", ".2g", 10),
            Column(f"benchmark_{name}", ".4g", 9),
        )
    ),
    Column("early_exercise_probability", ".3f", 9),
    Column("mean_exercise_time", ".4g", 9),
    Column("error", rank=11),
]


class BookTotals:
    """Keeps a line of each row, and the sums that the total needs."""

    def __init__(self) -> None:
        self.rows: list[list[Cell]] = []
        self.sums: defaultdict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        cells: dict[str, Any] = {"id": result.id, "error": result.error or result.breach}
        self.counts.update(
            ["priced" if result.ok else "failed", *["breached"] * bool(result.breach)]
        )
        if result.value is not None and result.stderr is not None:
            config, benchmark, quantity = (
                flatten(result.config),
                result.benchmark,
                result.metrics["quantity"],
            )
            cells |= {name: config[key] for name, key in BOOK_KEYS.items()} | result.metrics
            cells |= {"value": result.value, "stderr": result.stderr}
            if "check_passed" in cells:
                cells["check"] = "pass" if cells["check_passed"] else "fail"
            if benchmark:
                cells["benchmark"] = benchmark.value
                cells |= {f"benchmark_{name}": value for name, value in benchmark.metrics.items()}
                cells["benchmark_error"] = math.copysign(benchmark.error, quantity)
            bias = result.metrics.get("extrapolation_error", 0.0)
            self.sums["bias"] += abs(quantity) * bias
            if result.interval:
                cells["low"], cells["high"] = result.interval
                # Sampling errors are independent among rows; the rest of an interval is not.
                errors = result.stderr, result.upper_stderr or 0.0
                sides = ("below", "above") if quantity > 0 else ("above", "below")
                for side, edge, error in zip(sides, result.interval, errors, strict=True):
                    beyond = max(abs(edge - result.value) - 1.96 * error, bias)
                    self.sums[side] += abs(quantity) * beyond
                    self.sums[f"variance {side}"] += (quantity * error) ** 2
            self.sums["variance"] += (quantity * result.stderr) ** 2
            for name in ("value", "benchmark", "benchmark_error", "continuous_exercise", "low"):
                if name in cells:
                    self.sums[name] += quantity * cells[name]
                    self.counts[name] += 1
        self.rows.append([cells.get(column.name) for column in COLUMNS])

    def total(self) -> dict[str, Any]:
        """The fields of the book's own result. A figure that any priced row lacks is left out."""
        sums, counts = self.sums, self.counts
        whole = {name for name, count in counts.items() if count == counts["priced"]}
        metrics = {
            "rows": len(self.rows),
            "failed_rows": counts["failed"],
            "failed_checks": counts["breached"],
        }
        fields: dict[str, Any] = {
            "value": sums["value"],
            "stderr": math.hypot(math.sqrt(sums["variance"]), sums["bias"] / 3),
            "metrics": metrics,
        }
        if "low" in whole:
            below, above = (
                sums[side] + 1.96 * math.sqrt(sums[f"variance {side}"])
                for side in ("below", "above")
            )
            fields["interval"] = sums["value"] - below, sums["value"] + above
        if "benchmark" in whole:
            fields["benchmark"] = Benchmark(
                "sum of the rows", sums["benchmark"], sums["benchmark_error"]
            )
        if "continuous_exercise" in whole:
            fields["metrics"] = metrics | {"continuous_exercise": sums["continuous_exercise"]}
        if counts["failed"] or counts["breached"]:
            fields["breach"] = (
                f"of {len(self.rows):,} rows, {counts['failed']:,} have no price and "
                f"{counts['breached']:,} fail a check."
            )
        return fields | {"caption": f"total of {counts['priced']:,} rows"}

    def table(self, name: str, notes: list[str]) -> Table:
        total = self.total()
        cells = total | total["metrics"] | {"id": "total"}
        cells["low"], cells["high"] = total.get("interval", (None, None))
        cells["benchmark"] = total["benchmark"].value if "benchmark" in total else None
        if failed := self.counts["failed"]:
            cells["error"] = f"without the {failed:,} row(s) that have no price"
            notes = [*notes, f"The total is {cells['error']}."]
        notes = [
            "Prices are for one option, with its 95% interval; the total is times the quantities.",
            *notes,
        ]
        rows = [*self.rows, [cells.get(column.name) for column in COLUMNS]]
        return Table(f"The book {name}", COLUMNS, rows, notes).without_empty_columns()
