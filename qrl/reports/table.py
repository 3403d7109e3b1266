"""A table as data, and as CSV and Markdown. Text stays text in each."""

import csv
import io
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from qrl.results.folder import write

Cell = str | int | float | None


@dataclass(frozen=True)
class Column:
    name: str
    style: str = ""  # how a number is shown; CSV keeps every digit
    rank: int = 0  # a narrow terminal drops the highest ranks first, and never 0


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    def shown(self) -> list[list[str]]:
        return [
            [_show(cell, column.style) for cell, column in zip(row, self.columns, strict=True)]
            for row in self.rows
        ]

    def csv(self) -> str:
        text = io.StringIO()
        rows: list[list[Cell]] = [[column.name for column in self.columns], *self.rows]
        csv.writer(text, lineterminator="\n").writerows([map(_inert, row) for row in rows])
        return text.getvalue()

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(_escaped, cells))} |"

        rule = "|" + "|".join("--:" if column.style else "---" for column in self.columns) + "|"
        body = [line([column.name for column in self.columns]), rule, *map(line, self.shown())]
        blocks = [f"**{_escaped(self.title)}**", "\n".join(body), *map(_escaped, self.notes)]
        return "\n\n".join(blocks) + "\n"

    def save(self, folder: Path, name: str) -> None:
        write(folder / f"{name}.csv", self.csv())
        write(folder / f"{name}.md", self.markdown())


def price_style(strike: float) -> str:
    """Enough decimals to show a millionth of the strike, which is about the finest error."""
    return f".{max(7 - math.ceil(math.log10(strike) - 0.3), 2)}f"


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def _show(cell: Cell, style: str) -> str:
    if cell is None:
        return ""
    return printable(cell) if isinstance(cell, str) else format(cell, style and f"z{style}")


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if isinstance(cell, str):
        cell = printable(cell)
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return cell


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", printable(text))
