"""Reads the numbers and times in a table, with one unit for the whole of each column."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from statistics import median_low

from qrl.config.files import FilesConfig
from qrl.data import dates
from qrl.data.headers import Header, plain_name
from qrl.data.numbers import Numbers, is_number
from qrl.data.sheets import Row, cell
from qrl.errors import BadInput

MOST_ROWS = 100_000
# Past these, a bare number is more likely a percentage than a fraction.
DOUBTFUL = {"vol": 3.0, "rate": 0.5, "dividend": 0.25}
USUAL_RATE = 0.15  # rates and yields that are fractions mostly lie below this
TENORS = {"d": 1 / 365, "w": 7 / 365, "m": 1 / 12, "y": 1.0}
TENOR = re.compile(r"([\d.,]+) ?(d|w|m|y)(ays?|eeks?|onths?|o|ears?|rs?)?")


def rows_of(header: Header) -> list[Row]:
    rows: list[Row] = []
    for row in header.rows():
        if len(rows) == MOST_ROWS:
            raise header.sheet.refusal(f"it has more than the limit of {MOST_ROWS:,} rows.")
        rows.append(row)
    return rows


class Cells:
    """A cell that cannot be read raises ValueError. One that a key would settle raises BadInput."""

    def __init__(
        self,
        header: Header,
        rows: list[Row],
        columns: Mapping[str, int],
        files: FilesConfig,
        numeric: Iterable[str],
    ) -> None:
        """The fields in `numeric` show which decimal mark the file uses."""
        self.header, self.rows, self.columns, self.files = header, rows, columns, files
        places = [columns[name] for name in numeric if name in columns]
        texts = (cell(row[1], at) for row in rows for at in places)
        self.parse = Numbers(texts, header.sheet.separator, files.decimal)
        self._units: dict[str, float] = {}
        self._days: dict[str, dates.Dates] = {}

    def text(self, row: Row, name: str) -> str:
        return cell(row[1], self.columns.get(name))

    def heading(self, name: str) -> str:
        return self.header.cells[self.columns[name]]

    def number(self, row: Row, name: str) -> float:
        """A cell with its own % sign has that unit. Any other has its column's."""
        value = self.parse(text := self.text(row, name))
        if text.endswith("%"):
            return value
        if name not in self._units:
            self._units[name] = self._unit(name)
        if name in ("rate", "dividend") and self.is_bare(name) and abs(value) > DOUBTFUL[name]:
            raise ValueError(
                f"{text} would be {value:.0%}, since the column holds fractions. If that is "
                f"meant, set files.scale.{name}=1"
            )
        return value * self._units[name]

    def is_bare(self, name: str) -> bool:
        """Whether neither a key nor its heading gives the column's unit."""
        return name not in self.files.scale and "%" not in self.heading(name)

    def sizes(self, name: str) -> list[float]:
        """Of the column's numbers that have no % sign, leaving out zeros and unknown vols."""
        values = []
        for row in self.rows:
            if not (text := self.text(row, name)).endswith("%") and not self.header.overflows(
                row[1]
            ):
                with suppress(ValueError):
                    values.append(self.parse(text))
        return [abs(value) for value in values if (value > 1e-3 if name == "vol" else value)]

    def _unit(self, name: str) -> float:
        if name in self.files.scale:
            return self.files.scale[name]
        if name not in DOUBTFUL:
            return 1.0
        sizes, in_percent = self.sizes(name) or [0.0], not self.is_bare(name)
        if name == "vol":
            typical = median_low(sizes)
            unclear = 0 < typical < 1 if in_percent else typical > DOUBTFUL[name]
        else:
            # A few slips among plain fractions are faults of their rows.
            typical, rest = max(sizes), [size for size in sizes if size <= DOUBTFUL[name]]
            slips = 2 * len(rest) > len(sizes) and max(rest) <= USUAL_RATE
            unclear = not in_percent and typical > DOUBTFUL[name] and not slips
        if unclear:
            raise self.unclear_unit(name, typical)
        return 0.01 if in_percent else 1.0

    def unclear_unit(self, name: str, example: float) -> BadInput:
        return self.header.sheet.refusal(
            f"{example:g} under '{self.heading(name)}' could be {example:g}% or "
            f"{100 * example:g}%. Set files.scale.{name}=0.01 if the column holds percentages, or "
            f"files.scale.{name}=1 if it holds fractions."
        )

    def holds_date(self, row: Row, name: str) -> bool:
        text, heading = self.text(row, name), self.heading(name).casefold()
        if TENOR.fullmatch(text.casefold()) or name in self.files.scale or _counts_days(heading):
            return False
        return not is_number(text) or bool(dates.readings(text, serials=True))

    def day(self, row: Row, name: str) -> date:
        if name not in self._days:
            texts = (self.text(each, name) for each in self.rows)
            self._days[name] = dates.Dates(texts, self.files.dates, serials=True)
        try:
            return self._days[name](self.text(row, name))
        except ValueError as why:
            if "files.dates" in str(why):
                raise self.header.sheet.refusal(f"{why}.", row[0]) from None
            raise

    def years(self, row: Row, name: str, today: date | None) -> float:
        """From a number of years, a tenor such as 6M, or a date."""
        if self.holds_date(row, name):
            return self.years_to(self.day(row, name), today, row)
        text, heading = self.text(row, name), self.heading(name).casefold()
        if tenor := TENOR.fullmatch(text.casefold()):
            return self.parse(tenor[1]) * TENORS[tenor[2]]
        if name in self.files.scale:
            return self.number(row, name)
        return self.parse(text) / (
            365 if _counts_days(heading) else 12 if "month" in heading else 1
        )

    def years_to(self, day: date, today: date | None, row: Row) -> float:
        if today is None:
            raise self.header.sheet.refusal(
                f"{day} is a date, so give today's as as_of=YYYY-MM-DD.", row[0]
            )
        return (day - today).days / 365


def _counts_days(heading: str) -> bool:
    return "days" in heading or plain_name(heading) == "dte"
