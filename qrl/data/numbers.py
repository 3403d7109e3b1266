"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from qrl.data.sheets import UNSAVED, Exact

MISSING = {"", ".", "-", "--", "na", "n/a", "#n/a", "#n/a n/a", "nan", "null", "none", "nd", "nil"}
CURRENCY = r"[$€£¥₹₩₽\ufffd]|(?:US|[CAR]|HK|NZ)\$|[A-Z]{3}|kr\.?|zł|Fr\."
NUMBER = re.compile(
    rf"(?P<before>[-+]?)(?:{CURRENCY})?(?P<after>[-+]?)(?P<digits>[.,]?\d[\d.,]*)"
    rf"(?P<power>[eE][-+]?\d+)?(?:{CURRENCY})?(?P<trailing>-?)(?P<percent>%?)"
)
SPACING = re.compile(r"[\s'\u2019\u200b]|^=|\"")
GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ".,"}
MARKS = {"point": ".", "comma": ","}


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    parts = _parts(cell)
    return parts is not None and bool(_marks(parts["digits"]))


def _parts(cell: str) -> re.Match[str] | None:
    text = (
        SPACING.sub("", unicodedata.normalize("NFKC", cell))
        .replace("\u2212", "-")
        .replace("\u2013", "-")
    )
    return NUMBER.fullmatch(f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text)


def _marks(digits: str) -> str:
    """Those that could be the decimal mark: 1,234 allows both, and 1,2,3 neither."""
    possible = ""
    for mark, other in (".,", ",."):
        whole, _, fraction = digits.partition(mark)
        if not fraction.strip("0123456789") and (
            other not in whole or GROUPED[other].fullmatch(whole)
        ):
            possible += mark
    return possible


class Numbers:
    """Reads a file's numbers. Where one could mean two things, the file's others decide."""

    def __init__(self, cells: Iterable[str], separator: str, chosen: str | None) -> None:
        found = (_parts(cell) for cell in cells if not isinstance(cell, Exact))
        shown = {_marks(parts["digits"]) for parts in found if parts} & {".", ","}
        self.mark = MARKS[chosen] if chosen else shown.pop() if len(shown) == 1 else None
        # Files with decimal commas are parted by semicolons, or else show their commas somewhere.
        self.points_are_decimal = separator != ";" and "," not in shown

    def __call__(self, cell: str) -> float:
        """Raises ValueError, with the reason."""
        if isinstance(cell, Exact) or (self.mark == "." and cell.replace(".", "", 1).isdecimal()):
            return float(cell[:-1]) / 100 if cell.endswith("%") else float(cell)
        if cell == UNSAVED:
            raise ValueError(
                "its formula has no saved value. Open the workbook in a spreadsheet, and save it"
            )
        parts = _parts(cell)
        if parts is None or not (marks := _marks(digits := parts["digits"])):
            raise ValueError(f"'{cell[:40]}' is not a number")
        mark = marks[0]
        if len(marks) > 1 and not digits.isdecimal():
            if self.mark is None and not ("." in digits and self.points_are_decimal):
                raise ValueError(
                    f"'{cell}' could have a decimal mark or a thousands separator. "
                    "Set files.decimal=point or files.decimal=comma"
                )
            mark = self.mark or "."
        bare = digits.replace(".,".replace(mark, ""), "").replace(mark, ".")
        value = float(bare + (parts["power"] or "")) / (100 if parts["percent"] else 1)
        if not math.isfinite(value):
            raise ValueError(f"'{cell[:40]}' is too large")
        return -value if "-" in parts["before"] + parts["after"] + parts["trailing"] else value
