"""Reads a book of contracts, and the cash dividends of its underlyings."""

import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from qrl.config.fields import flatten, plain
from qrl.config.job import BOOK_KEYS, FilesConfig, JobConfig
from qrl.data import dates
from qrl.data.numbers import Numbers, is_missing, is_number
from qrl.data.sheets import Headed, Row, cell, plain_name
from qrl.errors import BadInput

MOST_ROWS = 100_000
UNDERLYING = "ticker symbol underlier stock asset underlyingsymbol underlyingticker"
NAMES = {
    "id": "tradeid contractid dealid optionid positionid identifier ref reference "
    "contract trade name",
    "payoff": "type optiontype putcall callput pc cp putorcall callorput right kind",
    "spot": "s s0 spotprice underlyingprice stockprice undprice undpx underlyingspot shareprice",
    "strike": "k strikeprice exerciseprice strikepx",
    "maturity": "t expiry expiration expirydate expirationdate expdate maturitydate "
    "tenor ttm years "
    "timetomaturity timetoexpiry timetoexpiration maturityyears yearstoexpiry yearstomaturity "
    "days dte daystoexpiry daystoexpiration daystomaturity",
    "rate": "r riskfreerate riskfree interestrate interest rfr rf intrate",
    "dividend": "q div divyld divyield dividendyield dividendyld dividendrate yield",
    "vol": "sigma volatility impliedvol impliedvolatility iv implvol impvol ivol",
    "quantity": "qty position contracts size lots units",
    "underlying": UNDERLYING,
    "quote": "marketprice mktprice optionprice premium mid midprice marketquote quotedprice",
    "check_price": "vendorprice frontofficeprice foprice check",
}
DIVIDEND_NAMES = {
    "underlying": UNDERLYING,
    "time": "exdate date exdividenddate exdivdate ex t years",
    "amount": "dividend cash div dividendamount cashdividend cashamount",
}
PAYOFFS = {"p": "put", "c": "call"} | {
    spelling.format(name): name
    for name in ("put", "call")
    for spelling in ("{}", "{}s", "american{}", "{}option")
}
# Past these, a bare number is more likely a percentage than a fraction.
DOUBTFUL = {"vol": 3.0, "rate": 0.5, "dividend": 0.5}
TENORS = {"d": 1 / 365, "w": 7 / 365, "m": 1 / 12, "y": 1.0}
TENOR = re.compile(r"([\d.,]+) ?(d|w|m|y)(ays?|eeks?|onths?|o|ears?|rs?)?")


@dataclass(frozen=True)
class BookRow:
    """A row of a book. `error` says why it cannot be priced, if it cannot."""

    place: int  # among the contracts
    row: int  # in the file
    id: str
    values: dict[str, Any] = field(default_factory=dict)  # by the names of the columns
    error: str | None = None


@dataclass(frozen=True)
class Book:
    entries: list[BookRow]
    notes: list[str]


class Cells:
    """Reads the cells of one table by the name of their column."""

    def __init__(self, table: Headed, when: str, files: FilesConfig, as_of: str | None) -> None:
        self.table, self.rows = table, []
        for row in table.rows():
            self.rows.append(row)
            if len(self.rows) > MOST_ROWS:
                raise table.sheet.refusal(f"it has more than the limit of {MOST_ROWS:,} rows.")
        numeric = table.columns.keys() - {"id", "payoff", "underlying"}
        texts = (self.text(row, name) for row in self.rows for name in numeric)
        self.number = Numbers(texts, table.sheet.separator, files.decimal)
        self.day = dates.Dates((self.text(row, when) for row in self.rows), files.dates, True)
        self.today = date.fromisoformat(as_of) if as_of else None

    def text(self, row: Row, name: str) -> str:
        return cell(row[1], self.table.columns.get(name))

    def heading(self, name: str) -> str:
        return self.table.header[self.table.columns[name]].casefold()

    def fraction(self, row: Row, name: str) -> float:
        text = self.text(row, name)
        value = self.number(text)
        if text.endswith("%") or name not in DOUBTFUL:
            return value
        if "%" in self.heading(name):
            # A cell that is formatted as a percentage already holds the fraction.
            if name == "vol" and 0 < value < 1:
                raise ValueError(
                    f"{text} under a % heading could be {text}% or {value:.0%}. Write it "
                    "with its % sign"
                )
            return value / 100
        if abs(value) > DOUBTFUL[name]:
            raise ValueError(
                f"is {text} meant as {text}%? Write it as {value:g}%, or {value / 100:g}"
            )
        return value

    def years(self, row: Row, name: str) -> float:
        """From a number of years, a tenor such as 6M, or a date."""
        text, heading = self.text(row, name), self.heading(name)
        if tenor := TENOR.fullmatch(text.casefold()):
            return self.number(tenor[1]) * TENORS[tenor[2]]
        if "days" in heading or plain_name(heading) == "dte":
            return self.number(text) / 365
        if is_number(text) and not dates.readings(text, serials=True):
            return self.number(text) / (12 if "month" in heading else 1)
        try:
            day = self.day(text)
        except ValueError as why:
            if "files.dates" in str(why):
                raise self.table.sheet.refusal(f"{why}.", row[0]) from None
            raise
        if self.today is None:
            raise self.table.sheet.refusal(
                f"'{text}' is a date, so give today's as as_of=YYYY-MM-DD.", row[0]
            )
        return (day - self.today).days / 365


def read_book(config: JobConfig) -> Book:
    table = Headed.find(Path(str(config.book)), config.files.sheet, NAMES)
    typed = flatten(plain(config))
    given = {name: typed[BOOK_KEYS[name]] for name in BOOK_KEYS if name in (config.given or ())}
    for name, key in BOOK_KEYS.items():
        if name not in {*table.columns, *given} and not (
            name == "vol" and "quote" in table.columns
        ):
            ignored = f" Ignored: {', '.join(table.ignored)}." * bool(table.ignored)
            raise table.sheet.refusal(
                f"it has no {name} column. Add one, or give {key}=VALUE.{ignored}"
            )
    cells, notes = Cells(table, "maturity", config.files, config.as_of), []
    if table.ignored:
        notes.append(f"Columns that were ignored: {', '.join(table.ignored)}.")
    if both := [BOOK_KEYS[name] for name in given if name in table.columns]:
        notes.append(f"The book's own values come first: {', '.join(both)} only fills empty cells.")
    dividends = {}
    if config.dividends:
        table.require("underlying")
        dividends = _read_dividends(config)
        used = {cells.text(row, "underlying").casefold() for row in cells.rows}
        if unused := sorted(dividends.keys() - used):
            notes.append(
                f"No row is on these underlyings of the dividends: {', '.join(unused[:20])}."
            )

    entries: list[BookRow] = []
    for row in cells.rows:
        if not _is_contract(cells, row):
            continue
        name = cells.text(row, "id") or str(row[0])
        try:
            values = _values(cells, row, given)
        except BadInput:
            raise
        except ValueError as why:
            entries.append(BookRow(len(entries), row[0], name, error=f"{why}."))
        else:
            values["cash_dividends"] = dividends.get(cells.text(row, "underlying").casefold())
            entries.append(BookRow(len(entries), row[0], name, values))
    if not entries:
        raise table.sheet.refusal("it has a header, but no contracts.")
    return Book(entries, notes)


def _is_contract(cells: Cells, row: Row) -> bool:
    """A total, a remark or a row of units is not."""
    if plain_name(cells.text(row, "payoff")) in PAYOFFS:
        return True
    first = next(text for text in row[1] if text)
    numbers = any(is_number(cells.text(row, name)) for name in BOOK_KEYS)
    return numbers and not re.fullmatch(
        r"(grand|sub)?(totals?|sum|summe|gesamt)", plain_name(first)
    )


def _values(cells: Cells, row: Row, given: dict[str, Any]) -> dict[str, Any]:
    if cells.table.overflows(row[1]):
        raise ValueError("it has more cells than the header")
    values: dict[str, Any] = {}
    for name in (*BOOK_KEYS, "quantity", "quote", "check_price"):
        if is_missing(text := cells.text(row, name)):
            continue
        try:
            if name == "payoff":
                if plain_name(text) not in PAYOFFS:
                    raise ValueError(f"'{text[:40]}' is neither a put nor a call")
                values[name] = PAYOFFS[plain_name(text)]
            else:
                values[name] = (cells.years if name == "maturity" else cells.fraction)(row, name)
        except BadInput:
            raise
        except ValueError as why:
            raise ValueError(f"{name}: {why}") from None
    if values.get("maturity", 0) < 0:
        raise ValueError("it has expired: its maturity is in the past")
    quoted = {"vol": None} if "quote" in values else {}
    single = {} if "quantity" in cells.table.columns else {"quantity": 1.0}
    values = given | quoted | single | values
    if missing := [name for name in (*BOOK_KEYS, "quantity") if name not in values]:
        raise ValueError(f"it has no {', '.join(missing)}")
    return values


def _read_dividends(config: JobConfig) -> dict[str, list[list[float]]]:
    """Those still to come, by underlying."""
    table = Headed.find(Path(str(config.dividends)), None, DIVIDEND_NAMES)
    table.require(*DIVIDEND_NAMES)
    cells = Cells(table, "time", config.files, config.as_of)
    dividends: dict[str, list[list[float]]] = {}
    for row in cells.rows:
        if not (cells.text(row, "time") or cells.text(row, "amount")):
            continue
        try:
            time, amount = cells.years(row, "time"), cells.number(cells.text(row, "amount"))
            if amount < 0 or cells.text(row, "amount").endswith("%") or table.overflows(row[1]):
                raise ValueError("the amount must be one number, in cash, and not negative")
            if not (name := cells.text(row, "underlying").casefold()):
                raise ValueError("it names no underlying")
        except BadInput:
            raise
        except ValueError as why:
            raise table.sheet.refusal(f"{why}.", row[0]) from None
        dividends.setdefault(name, []).extend([[time, amount]] * (time > 0))
    return dividends
