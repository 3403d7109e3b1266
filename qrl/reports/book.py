"""The tables of a book: a line for each row, and one for each underlying."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import spell
from qrl.config.job import BOOK_KEYS
from qrl.reports.book_totals import GREEKS, Holding, Positions, Sums, netted
from qrl.reports.table import Cell, Column, Table
from qrl.results.record import Benchmark, Result

PRICE, PLAIN, GREEK = ",.4f", ".6g", ".4g"
COLUMNS = [
    Column("id"),
    Column("underlying"),
    Column("payoff"),
    Column("exercise"),
    *(Column(name, PLAIN) for name in ("spot", "strike", "maturity", "rate", "dividend", "vol")),
    Column("quantity", PLAIN),
    Column("multiplier", PLAIN),
    Column("dates", ".0f"),
    *(Column(name, PRICE) for name in ("value", "stderr", "low", "high", "benchmark")),
    Column("continuous_exercise", PRICE),
    Column("quote", PLAIN),
    Column("implied_vol", ".4f"),
    Column("check_price", PLAIN),
    Column("check"),
    *(
        column
        for name in GREEKS
        for column in (
            Column(name, GREEK),
            Column(f"{name}_stderr", ".2g"),
            Column(f"benchmark_{name}", GREEK),
        )
    ),
    Column("early_exercise_probability", ".3f"),
    Column("mean_exercise_time", GREEK),
    Column("error"),
]
POSITIONS = [
    Column("underlying"),
    Column("value", ",.2f"),
    *(Column(name, ",.2f") for name in (*GREEKS, "shares_to_trade")),
    *(Column(f"{name}_stderr", ".2g") for name in ("value", *GREEKS)),
    Column("error"),
]
# The columns on a screen, and how soon a narrow one drops each.
ON_SCREEN = {"id": 0, "underlying": 10, "payoff": 5, "strike": 6, "maturity": 8, "quantity": 4}
ON_SCREEN |= {"value": 0, "stderr": 7, "low": 12, "high": 12, "benchmark": 9, "implied_vol": 11}
ON_SCREEN |= {"check": 0, "delta": 0, "gamma": 3, "vega": 1, "theta": 2}
POSITIONS_ON_SCREEN = {"underlying": 0, "value": 0, "value_stderr": 5, "delta": 0, "gamma": 3}
POSITIONS_ON_SCREEN |= {"vega": 1, "theta": 2, "rho": 4, "shares_to_trade": 0}
# A screen shows these as a trader quotes them. Files have them for each unit and each year.
AS_TRADED = {"vega": ("vega/pt", 0.01), "theta": ("theta/day", 1 / 365), "rho": ("rho/pt", 0.01)}
SCREEN_WIDTH, LONGEST_NAME, MOST_POSITIONS = 100, 21, 30
CURVE_OF = {flat: curve for curve, flat in FLAT_KEYS.items()}


class BookReport:
    """Keeps a line of each row, and the sums that the totals need."""

    def __init__(self, greeks: bool) -> None:
        self.greeks, self.lines = greeks, list[list[Cell]]()
        self.sums, self.positions, self.failed, self.breached = Sums(), Positions(), 0, 0

    def add(self, holdings: list[Holding]) -> None:
        for each in holdings:
            cells = _cells(each.result) | {"underlying": each.underlying or None}
            self.lines.append([cells.get(column.name) for column in COLUMNS])
            self.failed += not each.result.ok
            self.breached += bool(each.result.breach)
        self.positions.add(holdings)
        for result, units in netted(each for each in holdings if each.result.ok):
            known, metrics = result.benchmark, result.metrics
            self.sums.add_value(result, units)
            self.sums.add("benchmark", known.value if known else None, units)
            self.sums.add("benchmark_error", known.error if known else None, abs(units))
            european = result.config["env"].get("exercise") == "european"
            any_time = metrics.get("european" if european else "continuous_exercise")
            self.sums.add("continuous_exercise", any_time, units)

    def total(self) -> dict[str, Any]:
        """The fields of the book's own result."""
        sums, rows = self.sums, len(self.lines)
        metrics: dict[str, float] = {"rows": rows, "failed_rows": self.failed}
        metrics["failed_checks"] = self.breached
        fields: dict[str, Any] = {
            "value": sums["value"],
            "stderr": sums.stderr("value"),
            "metrics": metrics,
        }
        if rows > self.failed:
            if (any_time := sums["continuous_exercise"]) is not None:
                metrics["continuous_exercise"] = any_time
            known, error = sums["benchmark"], sums["benchmark_error"] or 0.0
            fields["benchmark"] = (
                None if known is None else Benchmark("sum of the rows", known, error)
            )
            fields["interval"] = sums.interval
            if len(self.positions.sums) == 1 and not self.failed:
                (own,) = self.positions.sums.values()
                for name in (name for name in GREEKS if own[name] is not None):
                    metrics |= {name: own.sums[name], f"{name}_stderr": own.stderr(name) or 0.0}
        if self.failed or self.breached:
            fields["breach"] = (
                f"of {rows:,} rows, {self.failed:,} have no price and "
                f"{self.breached:,} fail a check."
            )
        return fields | {"caption": f"total of {rows - self.failed:,} rows"}

    def notes(self, of_the_file: list[str]) -> list[str]:
        return [
            "Each row is for one unit; the total is times the quantities and the multipliers.",
            *of_the_file,
            *([f"The total is {self._lacking()}."] if self.failed else []),
        ]

    def _lacking(self) -> str:
        return f"without the {self.failed:,} row(s) that have no price"

    def save(self, folder: Path, name: str, of_the_file: list[str]) -> list[Table]:
        """Writes book.* and positions.*, and returns what a screen shows of each."""
        total = self.total()
        cells = total | total["metrics"] | {"id": "total", "benchmark": self.sums["benchmark"]}
        cells["low"], cells["high"] = total.get("interval") or (None, None)
        cells["error"] = self._lacking() if self.failed else None
        lines = [*self.lines, [cells.get(column.name) for column in COLUMNS]]
        rows = Table(f"The book {name}", COLUMNS, lines, self.notes(of_the_file))
        rows.without_empty_columns().save(folder, "book")
        positions = Table(
            "By underlying", POSITIONS, list(map(self._position, self.positions.names))
        )
        positions.save(folder, "positions")

        notes = [
            "delta is in shares, and shares_to_trade makes it zero. A point (pt) is 0.01 of the "
            "vol or of the rate."
        ]
        if not self.greeks:
            notes = ["greeks=true adds the Greeks, and the shares to trade to be flat."]
        if len(positions.rows) > MOST_POSITIONS:
            notes.append(f"These are the largest of {len(positions.rows):,}, all in positions.csv.")
        largest = sorted(positions.rows, key=lambda line: -abs(float(line[1] or 0)))
        shown = positions.rows if len(largest) <= MOST_POSITIONS else largest[:MOST_POSITIONS]
        return [
            _for_screen(rows, ON_SCREEN),
            _for_screen(replace(positions, rows=shown, notes=notes), POSITIONS_ON_SCREEN),
        ]

    def _position(self, key: str) -> list[Cell]:
        """A line that lacks some of its rows has no figures, lest it be traded on."""
        sums, name = self.positions.sums[key], self.positions.names[key]
        if failed := self.positions.failed.get(key, 0) + self.positions.failed.get("", 0):
            cells: dict[str, Cell] = {"error": f"{failed:,} row(s) have no price"}
        else:
            cells = {each: sums[each] for each in ("value", *GREEKS)}
            cells |= {f"{each}_stderr": sums.stderr(each) for each in ("value", *GREEKS)}
            cells["shares_to_trade"] = None if (delta := sums["delta"]) is None else 0.0 - delta
        return [name, *(cells.get(column.name) for column in POSITIONS[1:])]


def _cells(result: Result) -> dict[str, Any]:
    cells: dict[str, Any] = {"id": result.id, "error": result.error or result.breach}
    if not result.ok:
        return cells
    env, market, known = result.config["env"], result.config["simulator"], result.benchmark
    keys = {name: (env | market).get(name) for name in BOOK_KEYS}
    keys |= {flat: None for flat, curve in CURVE_OF.items() if market.get(curve)}
    if result.metrics.get("shares"):
        keys = {"payoff": "shares", "spot": market["spot"]}
    elif env["sheet"]:
        keys["payoff"] = env["sheet"]["contract"]
    elif env["exercise"] == "european":
        keys["exercise"] = "european"
    cells |= keys | result.metrics | {"value": result.value, "stderr": result.stderr}
    cells["low"], cells["high"] = result.interval or (None, None)
    if "check_passed" in cells:
        cells["check"] = "pass" if cells["check_passed"] else "fail"
    if known:
        cells |= {f"benchmark_{name}": value for name, value in known.metrics.items()}
        cells["benchmark"] = known.value
    return {name: spell(each) if isinstance(each, list) else each for name, each in cells.items()}


def _for_screen(table: Table, ranks: dict[str, int]) -> Table:
    places = {column.name: at for at, column in enumerate(table.columns)}

    def shown(line: list[Cell], name: str) -> Cell:
        cell = line[places[name]]
        if name == "value" and cell is None:
            return "failed"
        if isinstance(cell, str) and len(cell) > LONGEST_NAME:
            return cell[: LONGEST_NAME // 2] + "\u2026" + cell[-(LONGEST_NAME // 2) :]
        return cell * AS_TRADED[name][1] if name in AS_TRADED and isinstance(cell, float) else cell

    columns = [
        Column(AS_TRADED.get(name, [name])[0], table.columns[places[name]].style, rank)
        for name, rank in ranks.items()
    ]
    lines = [[shown(line, name) for name in ranks] for line in table.rows]
    return Table(table.title, columns, lines, table.notes, SCREEN_WIDTH).without_empty_columns()
