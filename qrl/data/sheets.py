"""The rows of a CSV or xlsx file."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from qrl.config.files import FilesConfig
from qrl.errors import BadInput

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MOST_BYTES = 300_000_000
HEAD = 60  # the rows among which a header is looked for
SEPARATORS = (",", ";", "\t", "|", " ")
UTF_8_OR = "CSV in UTF-8 or in the encoding that files.encoding names"
UNSAVED = "(a formula with no saved value)"  # the text of such a cell
LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # the parts of a number format that are shown as they are

Row = tuple[int, list[str]]  # its number in the file, and its cells


class Exact(str):
    """A cell that its file holds as a number, so that its point is a decimal point."""


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: with a separator, or as one of a workbook's sheets."""

    path: Path
    separator: str = ""
    name: str = ""
    encoding: str = "utf-8-sig"

    def rows(self) -> Iterator[Row]:
        """All that are not empty."""
        with _opening(self.path):
            for number, cells in self._split() if self.separator else self._stored():
                if any(cells):
                    yield number, cells

    def head(self, count: int = HEAD) -> list[Row]:
        return list(islice(self.rows(), count))

    def _split(self) -> Iterator[Row]:
        with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
            reader = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]

    def _stored(self) -> Iterator[Row]:
        from openpyxl import load_workbook

        # Only a workbook that is opened for its formulas shows where one has no value.
        with (
            closing(load_workbook(self.path, read_only=True, data_only=True)) as values,
            closing(load_workbook(self.path, read_only=True)) as formulas,
        ):
            sheets = values[self.name], formulas[self.name]
            for sheet in sheets:
                sheet.reset_dimensions()
            for number, both in enumerate(zip(*sheets, strict=True), 1):
                yield number, [*map(_text, *both)]

    def refuse_garbled(self, text: str, row: int) -> None:
        """Bytes that the encoding lacks do no harm in a title or beside a number, as a € does."""
        if "\ufffd" in text:
            name = self.encoding.removesuffix("-sig").upper()
            raise self.refusal(
                f"'{text[:40]}' is not in the encoding {name}. Save the file as UTF-8, or name "
                "its encoding, as in files.encoding=cp1252.",
                row,
            )

    def refusal(self, reason: str, row: int | None = None) -> BadInput:
        return BadInput(f"{self.path}{f', row {row}' if row else ''}: {reason}")


def readings(path: Path, files: FilesConfig) -> list[Sheet]:
    """Each way in which the file might be read. Its reader knows which of them makes sense."""
    with _opening(path):
        if not path.is_file():
            raise BadInput(f"there is no file at {path}.")
        if path.stat().st_size > MOST_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB.")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise BadInput(f"{path} cannot be read: save it as xlsx or CSV.")
        if path.suffix.lower() not in (".xlsx", ".xlsm"):
            utf_8 = codecs.lookup(files.encoding or "utf-8").name == "utf-8"
            encoding = Sheet.encoding if utf_8 else str(files.encoding)
            return [Sheet(path, separator, encoding=encoding) for separator in SEPARATORS]
        from openpyxl import load_workbook

        with closing(load_workbook(path, read_only=True)) as book:
            names = [each.title for each in book.worksheets]
    if (sheet := files.sheet) is not None and sheet not in names:
        raise BadInput(f"files.sheet must be one of {', '.join(names)}, not {sheet}.")
    return [Sheet(path, name=name) for name in names if sheet in (None, name)]


def only(fitting: list[Sheet]) -> Sheet:
    """The first reading that fits, unless several sheets of a workbook do."""
    if len(fitting) > 1 and fitting[0].name:
        names = ", ".join(sheet.name for sheet in fitting)
        raise fitting[0].refusal(f"the sheets {names} all fit. Choose one with files.sheet.")
    return fitting[0]


def cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except (OSError, csv.Error, BadZipFile, LookupError, ValueError, SyntaxError) as fault:
        raise BadInput(
            f"{path} cannot be read: {getattr(fault, 'strerror', None) or fault}"
        ) from None


def _text(saved: "ReadOnlyCell", written: "ReadOnlyCell") -> str:
    """A cell's value. One that is shown as a percentage has that sign."""
    if (value := saved.value) is None:
        return UNSAVED if written.data_type == "f" and saved.data_type == "n" else ""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if "%" not in (shown := saved.number_format or ""):
        return Exact(value)
    return Exact(f"{value * (100 if '%' in LITERAL.sub('', shown) else 1):.15g}%")
