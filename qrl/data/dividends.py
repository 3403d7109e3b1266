"""Reads the cash dividends of a book's underlyings."""

from datetime import date
from pathlib import Path

from qrl.config.files import FilesConfig
from qrl.data.cells import Cells, rows_of
from qrl.data.headers import Header
from qrl.errors import BadInput

NAMES = {
    "underlying": "underlyingsymbol underlyingticker underlier | ticker | symbol | stock asset",
    "time": "exdate exdividenddate exdivdate ex | date t years",
    "amount": "dividend cash div dividendamount cashdividend cashamount",
}

Dividends = dict[str, list[list[float]]]  # [time, amount] pairs, by underlying in lower case


def read_dividends(path: Path, files: FilesConfig, today: date | None) -> Dividends:
    """Those that are still to come."""
    header = Header.find(path, files, NAMES)
    cells = Cells(header, rows_of(header), header.required(NAMES, files), files, ("time", "amount"))
    dividends: Dividends = {}
    for row in cells.rows:
        if not (cells.text(row, "time") or cells.text(row, "amount")):
            continue
        try:
            time, amount = cells.years(row, "time", today), cells.number(row, "amount")
            if amount < 0 or cells.text(row, "amount").endswith("%") or header.overflows(row[1]):
                raise ValueError("the amount must be one number, in cash, and not negative")
            if not (name := cells.text(row, "underlying")):
                raise ValueError("it names no underlying")
        except BadInput:
            raise
        except ValueError as why:
            raise header.sheet.refusal(f"{why}.", row[0]) from None
        header.sheet.refuse_garbled(name, row[0])
        dividends.setdefault(name.casefold(), []).extend([[time, amount]] * (time > 0))
    return dividends
