"""Reads a curve of rates, yields or vols from a file, and times that are typed as dates."""

from datetime import date
from pathlib import Path

from qrl.config.curves import FLAT_KEYS, MOST_POINTS, SAME_TIME
from qrl.config.files import FilesConfig
from qrl.data.book_columns import MATURITY, NAMES
from qrl.data.cells import TENOR, TENORS, Cells, rows_of
from qrl.data.headers import Header
from qrl.data.numbers import is_number
from qrl.data.sheets import Row
from qrl.errors import BadInput

TIME_NAMES = f"maturity term date pillar pillardate enddate year months {MATURITY}"
VALUE_NAMES = {
    "rate": "zerorate zerorates zero zeroyield zerocouponrate spotrate rates yield",
    "dividend": "dividendyields",
    "vol": "termvol termvols vols atmvol atmiv atmvolatility",
}
# Under a % heading, a curve that stays below this could as well hold fractions.
SMALLEST_PERCENTAGE = 0.2
# Under a heading with no unit, whole numbers that go beyond this are more likely days or months.
MOST_BARE_YEARS = 50


def years_to(key: str, time: object, as_of: str | None) -> object:
    """A tenor such as 6M, or a date (actual/365), in years. Anything else is left as it is."""
    if not isinstance(time, str):
        return time
    try:
        if tenor := TENOR.fullmatch(time.casefold()):
            return float(tenor[1]) * TENORS[tenor[2]]
        day = date.fromisoformat(time)
    except ValueError:
        raise BadInput(
            f"a time in {key} must be years, a tenor such as 6M, or a date such as 2024-03-31, "
            f"not {time[:40]}."
        ) from None
    if as_of is None:
        raise BadInput(f"{key} has the date {time}, so give today's as as_of=YYYY-MM-DD.")
    if (days := (day - date.fromisoformat(as_of)).days) < 0:
        raise BadInput(f"{key} has the date {time}, which is in the past at as_of={as_of}.")
    return days / 365


def read_curve(path: Path, key: str, files: FilesConfig, as_of: str | None) -> list[list[float]]:
    """The [years, value] pairs in the file that `key`, such as zero_rates, names."""
    name = FLAT_KEYS[key]
    names = {"time": TIME_NAMES, name: f"{VALUE_NAMES[name]} {NAMES[name]} | value"}
    table = Header.find(path, files, names)
    cells = Cells(table, rows_of(table), table.required(names, files), files, names)
    today = date.fromisoformat(as_of) if as_of else None
    rows = [row for row in cells.rows if not _is_remark(cells, row, name)]
    if not 0 < len(rows) <= MOST_POINTS:
        raise table.sheet.refusal(f"a curve has 1 to {MOST_POINTS:,} points, not {len(rows):,}.")
    points: list[list[float]] = []
    for row in rows:
        try:
            if table.overflows(row[1]):
                raise ValueError("it has more cells than the header")
            time, value = cells.years(row, "time", today), cells.number(row, name)
            if time <= (points[-1][0] if points else 0) + SAME_TIME:
                before = "the time above it: the curve is out of order" if points else "today"
                raise ValueError(f"'{cells.text(row, 'time')}' is not after {before}")
        except BadInput:
            raise
        except ValueError as why:
            raise table.sheet.refusal(f"{why}.", row[0]) from None
        points.append([time, value])
    _refuse_unclear_times(cells, rows)
    _refuse_unclear_values(cells, rows, name)
    return points


def _is_remark(cells: Cells, row: Row, name: str) -> bool:
    """A row with no value, and with nothing that starts like a time."""
    return not is_number(cells.text(row, name)) and not cells.text(row, "time")[:1].isdecimal()


def _refuse_unclear_times(cells: Cells, rows: list[Row]) -> None:
    heading, texts = cells.heading("time").casefold(), [cells.text(row, "time") for row in rows]
    stated = any(unit in heading for unit in ("year", "yr", "month", "days", "dte"))
    if stated or "time" in cells.files.scale:
        return
    bare = [float(text) for text in texts if text.isdecimal() and len(text) < 5]
    other_unit = any(unit in heading for unit in ("week", "day", "(d)", "(w)", "(m)", "(mo"))
    if bare and (other_unit or max(bare) > MOST_BARE_YEARS):
        raise cells.header.sheet.refusal(
            f"the unit of {max(bare):g} under '{heading}' is unclear. Head the column Years, "
            "Months or Days, or give the years in one unit as files.scale.time."
        )


def _refuse_unclear_values(cells: Cells, rows: list[Row], name: str) -> None:
    if name in cells.files.scale or not (bare := cells.sizes(name)):
        return
    mixed = any(cells.text(row, name).endswith("%") for row in rows)
    if mixed if cells.is_bare(name) else max(bare) < SMALLEST_PERCENTAGE:
        raise cells.unclear_unit(name, max(bare))
