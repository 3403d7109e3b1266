"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser

TIME = r"(?:[ T,]+\d{1,2}:\d{2}.*)?"
NUMERIC = re.compile(
    rf"(?:[A-Za-z]{{2,9}}[.,]* +)?(\d{{1,4}}) ?([-/. ]) ?(\d{{1,2}}) ?\2 ?(\d{{1,4}})\.?{TIME}"
)
COMPACT = re.compile(rf"((?:19|20)\d\d)年?(\d\d|\d(?=月))月?(\d\d|\d(?=日))日?{TIME}")
SPREADSHEET_EPOCH = date(1899, 12, 30)


def readings(cell: str, serials: bool = False) -> dict[str, date]:
    """What a cell could mean: under the key `any`, or under `dmy` and `mdy` if that matters.

    With `serials`, a bare number may be a spreadsheet's count of days, or Unix time.
    """
    found: dict[str, tuple[int, int, int]] = {}
    cell = cell.strip("'=\"")
    if parts := COMPACT.fullmatch(cell):
        found["any"] = int(parts[1]), int(parts[2]), int(parts[3])
    elif parts := NUMERIC.fullmatch(cell):
        first, second, third = (int(parts[group]) for group in (1, 3, 4))
        year = third if third > 99 else third + (2000 if third < 69 else 1900)
        if first > 99:
            found["any"] = first, second, third
        elif len(parts[4]) in (2, 4):
            found = {"dmy": (year, second, first), "mdy": (year, first, second)}
    elif serials and re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return {"any": SPREADSHEET_EPOCH + timedelta(int(cell[:5]))}
    elif serials and re.fullmatch(r"\d{9,10}(\d{3})?", cell):
        seconds = int(cell) // (1000 if len(cell) > 10 else 1)
        return {"any": datetime.fromtimestamp(seconds, UTC).date()}
    elif len(cell) < 50 and re.search(r"[A-Za-z]{3}", cell) and re.search(r"\d", cell):
        # A part that the text leaves out would come from the default, so two defaults show it.
        with suppress(ValueError, OverflowError):
            one, other = (
                parser.parse(
                    cell,
                    default=datetime(2000 + k, k, k),
                    ignoretz=True,
                    dayfirst=not cell[:4].isdecimal(),
                )
                for k in (1, 3)
            )
            return {"any": one.date()} if one == other else {}
    days = {}
    for order, numbers in found.items():
        with suppress(ValueError):
            days[order] = date(*numbers)
    return days


class Dates:
    """Reads a column of dates. Where one could mean two days, the column's others decide."""

    def __init__(self, cells: Iterable[str], chosen: str | None, serials: bool = False) -> None:
        self.serials, cells = serials, list(cells)
        numeric = [parts for cell in cells if (parts := NUMERIC.fullmatch(cell))]
        shown = {
            order for parts in numeric if len(found := readings(parts[0])) == 1 for order in found
        }
        shown -= {"any"}
        if not shown and numeric and all(parts[2] == "." for parts in numeric):
            shown = {"dmy"}  # no country writes the month first with points
        self.mixed = len(shown) > 1 and not chosen
        self.order = chosen or (shown.pop() if len(shown) == 1 else None)

    def __call__(self, cell: str) -> date:
        """Raises ValueError, with the reason."""
        found = readings(cell, self.serials)
        if day := found.get("any") or found.get(self.order or ""):
            return day
        if not found or self.order:
            raise ValueError(
                f"'{cell[:40]}' is not a date" + f" in the order {self.order}" * bool(found)
            )
        if len(set(found.values())) == 1:
            return found.popitem()[1]
        both = "the other dates come in both orders, so " * self.mixed
        raise ValueError(
            f"{both}'{cell}' could have the day or the month first. "
            "Set files.dates=dmy or files.dates=mdy"
        )
