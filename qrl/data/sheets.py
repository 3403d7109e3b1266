"""The rows of a CSV or xlsx file, and the header among them."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

from qrl.errors import BadInput

MOST_BYTES = 300_000_000
HEAD = 60  # the rows among which a header is looked for
SEPARATORS = (",", ";", "\t", "|", " ")

Row = tuple[int, list[str]]  # its number in the file, and its cells


class Exact(str):
    """A cell that its file holds as a number, so that its point is a decimal point."""


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: with a separator, or as one of a workbook's sheets."""

    path: Path
    separator: str = ""
    name: str = ""

    def rows(self) -> Iterator[Row]:
        """All that are not empty."""
        with _opening(self.path):
            for number, cells in self._split() if self.separator else self._stored():
                if any(cells):
                    yield number, cells

    def head(self, count: int = HEAD) -> list[Row]:
        return list(islice(self.rows(), count))

    def _split(self) -> Iterator[Row]:
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]

    def _stored(self) -> Iterator[Row]:
        from openpyxl import load_workbook

        with closing(load_workbook(self.path, read_only=True, data_only=True)) as book:
            sheet = book[self.name]
            sheet.reset_dimensions()
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield number, [_text(value) for value in values]

    def refusal(self, reason: str, row: int | None = None) -> BadInput:
        return BadInput(f"{self.path}{f', row {row}' if row else ''}: {reason}")


def readings(path: Path, sheet: str | None) -> list[Sheet]:
    """Each way in which the file might be read. Its reader knows which of them makes sense."""
    with _opening(path):
        if not path.is_file():
            raise BadInput(f"there is no file at {path}.")
        if path.stat().st_size > MOST_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB.")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise BadInput(f"{path} cannot be read: save it as xlsx or CSV.")
        if path.suffix.lower() not in (".xlsx", ".xlsm"):
            return [Sheet(path, separator) for separator in SEPARATORS]
        from openpyxl import load_workbook

        with closing(load_workbook(path, read_only=True)) as book:
            names = [each.title for each in book.worksheets]
    if sheet is not None and sheet not in names:
        raise BadInput(f"files.sheet must be one of {', '.join(names)}, not {sheet}.")
    return [Sheet(path, name=name) for name in names if sheet in (None, name)]


def only(fitting: list[Sheet]) -> Sheet:
    """The first reading that fits, unless several sheets of a workbook do."""
    if len(fitting) > 1 and fitting[0].name:
        names = ", ".join(sheet.name for sheet in fitting)
        raise fitting[0].refusal(f"the sheets {names} all fit. Choose one with files.sheet.")
    return fitting[0]


def plain_name(header: str) -> str:
    """Without case, accents, spaces, punctuation, or a unit in brackets."""
    bare = re.sub(r"(?<=\S)\s*[(\[].*?[)\]]", "", unicodedata.normalize("NFKD", header))
    return "".join(char for char in bare.casefold() if char.isalnum())


def cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


@dataclass(frozen=True)
class Headed:
    """A sheet whose columns are known by name."""

    sheet: Sheet
    start: int  # the header's row
    header: list[str]
    columns: dict[str, int]

    @classmethod
    def find(cls, path: Path, sheet: str | None, names: Mapping[str, str]) -> "Headed":
        """The header is the row with most of `names`, which gives each column's synonyms."""
        known = {
            synonym: (name, rank)
            for name, synonyms in names.items()
            for rank, synonym in enumerate([plain_name(name), *synonyms.split()])
        }

        def recognised(row: Row) -> int:
            return len({known[key][0] for key in map(plain_name, row[1]) if key in known})

        best = {
            each: max(each.head(), key=recognised, default=(0, []))
            for each in readings(path, sheet)
        }
        most = max(map(recognised, best.values()), default=0)
        if most < 2:
            raise BadInput(
                f"{path} has no header that names its columns, such as {', '.join(names)}. "
                "It must be xlsx, or CSV in UTF-8."
            )
        chosen = only([each for each, row in best.items() if recognised(row) == most])
        start, header = best[chosen]
        claims: dict[str, list[tuple[int, int]]] = {}
        for column, key in enumerate(map(plain_name, header)):
            if key in known:
                claims.setdefault(known[key][0], []).append((known[key][1], column))
        for name, rivals in claims.items():
            if len(rivals) > 1 and [rank for rank, _ in rivals].count(0) != 1:
                both = " and ".join(f"'{header[column]}'" for _, column in rivals)
                raise chosen.refusal(
                    f"{both} could each be the {name}. Head just one '{name}'.", start
                )
        return cls(chosen, start, header, {name: min(rivals)[1] for name, rivals in claims.items()})

    def rows(self) -> Iterator[Row]:
        return (row for row in self.sheet.rows() if row[0] > self.start and row[1] != self.header)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            raise self.sheet.refusal(f"it has no column for {', '.join(missing)}.")

    def overflows(self, cells: list[str]) -> bool:
        """Whether a row has more cells than the header, which means that some have shifted."""
        return bool(self.sheet.separator) and any(cells[len(self.header) :])

    @property
    def ignored(self) -> list[str]:
        used = self.columns.values()
        return [name for column, name in enumerate(self.header) if name and column not in used]


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except (OSError, csv.Error, BadZipFile, KeyError, ValueError, SyntaxError) as fault:
        raise BadInput(
            f"{path} cannot be read: {getattr(fault, 'strerror', None) or fault}"
        ) from None


def _text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float):
        return Exact(value)
    return "" if value is None else str(value).strip()
