"""The times that a sheet names: numbers of years, tenors, calendar dates, and lists of them."""

import re
from contextlib import suppress
from datetime import date

from qrl.config.curves import SAME_TIME
from qrl.data.cells import TENOR, TENORS
from qrl.data.dates import NUMERIC, Dates, readings
from qrl.term_sheets.entries import Entry
from qrl.term_sheets.expressions import Compiler

MOST_DATES = 20_000
LATEST = 100  # years
# What is read as a date, and never as arithmetic: 2027-11-30 is not 1986.
WRITTEN_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?([ T].*)?|\d\d?([-/.])\d\d?\3(\d\d|\d{4})"
    r"|\d\d?[-. ]*[A-Za-z]{3,9}[-., ]*\d{2,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
)


class Times:
    """Reads the times of one sheet. `compile` knows its terms, and nothing that varies."""

    def __init__(self, root: Entry, compile: Compiler) -> None:
        self.source, self.compile = root.source, compile
        written = (found[0] for found in NUMERIC.finditer(self.source.text))
        self.day = Dates(filter(WRITTEN_DATE.fullmatch, written), self.source.dates)
        self.passed: set[float] = set()  # the dates that were left out, as they are before as_of

    def years(self, entry: Entry) -> float | None:
        """A tenor or a date in years from today (actual/365), or None if it is neither."""
        text = entry.text
        if text[:1].isdecimal() and (tenor := TENOR.fullmatch(text.casefold())):
            with suppress(ValueError):
                return float(tenor[1]) * TENORS[tenor[2]]
        if not (WRITTEN_DATE.fullmatch(text) and (readings(text) or NUMERIC.fullmatch(text))):
            return None
        if self.source.as_of is None:
            raise entry.refusal(f"{text} is a date, so give today's as as_of=YYYY-MM-DD.")
        try:
            return (self.day(text) - date.fromisoformat(self.source.as_of)).days / 365
        except ValueError as why:
            raise entry.refusal(f"{why}.") from None

    def number(self, entry: Entry) -> float:
        if (years := self.years(entry)) is not None:
            return years
        table = self.compile(entry).table
        if table is None or table.size > 1:
            raise entry.refusal("this must be one number, not one for each asset.")
        if not abs(table.item()) < 1e38:
            raise entry.refusal(f"it comes to {table.item()}, which is not a finite number.")
        return table.item()

    def schedule(self, entry: Entry) -> list[float]:
        """The times of a list, of a rule of even steps, or of one time."""
        if entry.is_mapping:
            return self._even(entry)
        items = entry.items(MOST_DATES) if entry.is_list else [entry]
        if not items:
            raise entry.refusal("it has no dates.")
        times: list[float] = []
        for item in items:
            time = self._time(item, self.years(item) is not None)
            if times and time <= times[-1] + SAME_TIME:
                raise item.refusal(f"{item.text} is not after the time before it: they must rise.")
            times.append(time)
        self.passed |= {time for time in times if time < -SAME_TIME}
        return [max(time, 0.0) for time in times if time >= -SAME_TIME]

    def _time(self, entry: Entry, may_have_passed: bool = False) -> float:
        time = self.number(entry)
        if time > LATEST or (time < -SAME_TIME and not may_have_passed):
            raise entry.refusal(
                f"a time must be from 0 to {LATEST} years from today, not {time:g}."
            )
        return time

    def _even(self, entry: Entry) -> list[float]:
        keys = entry.keys(("steps", "until"), ("from",))
        steps, until = self.number(keys["steps"]), self._time(keys["until"])
        if abs(steps - round(steps)) > 1e-6 or not 1 <= round(steps) <= MOST_DATES:
            raise keys["steps"].refusal(
                f"steps must be a whole number from 1 to {MOST_DATES:,}, not {steps:.10g}."
            )
        if until <= SAME_TIME:
            raise keys["until"].refusal("until must be after today.")
        first, count = self.number(keys["from"]) if "from" in keys else 0, round(steps)
        if first > until + SAME_TIME:
            raise keys["from"].refusal(f"from, {first:g}, is after until, so there are no dates.")
        times = (until * step / count for step in range(1, count + 1))
        return [time for time in times if time >= first - SAME_TIME]
