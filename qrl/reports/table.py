"""A table as data, and as CSV, Markdown and LaTeX. Text stays text in each."""

import csv
import io
import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from qrl.results.folder import write

Cell = str | int | float | None
MARKDOWN = re.compile(r"[\\`*\[\]<>|&]|\b_|_\b")
LATEX = str.maketrans(
    {char: "\\" + char for char in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Styled(float):
    """A number that is shown in its own way, and not in its column's."""

    style = ""

    @classmethod
    def of(cls, value: float, style: str) -> "Styled":
        styled = cls(value)
        styled.style = style
        return styled


class Abridged(str):
    """Text that CSV keeps whole, and that is shown as `short` where a table has notes under it."""

    short = ""

    @classmethod
    def of(cls, text: str, short: str) -> "Abridged":
        abridged = cls(text)
        abridged.short = short
        return abridged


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
    width: int | None = None  # the most characters in a line that is shown, even through a pipe

    def shown(self) -> list[list[str]]:
        return [*map(self._shown, self.rows)]

    def _shown(self, row: list[Cell]) -> list[str]:
        return [_show(cell, column.style) for cell, column in zip(row, self.columns, strict=True)]

    def csv(self) -> str:
        text = io.StringIO()
        rows: list[list[Cell]] = [[column.name for column in self.columns], *self.rows]
        csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return text.getvalue()

    def record(self) -> dict[str, object]:
        """As JSON holds it."""
        names = [column.name for column in self.columns]
        rows = [dict(zip(names, row, strict=True)) for row in self.rows]
        return {"title": self.title, "rows": rows, "notes": self.notes}

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(_escaped, cells))} |"

        rule = "|" + "|".join("--:" if column.style else "---" for column in self.columns) + "|"
        body = [
            line([column.name for column in self.columns]),
            rule,
            *map(line, map(self._shown, self.rows)),
        ]
        blocks = [f"**{_escaped(self.title)}**", "\n".join(body), *map(_escaped, self.notes)]
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            # A row that opened with a bracket or a star would be read as the last one's option.
            return "{}" + " & ".join(cell.translate(LATEX) for cell in cells) + r" \\"

        aligned = "".join("r" if column.style else "l" for column in self.columns)
        title, *notes = (printable(text).translate(LATEX) for text in (self.title, *self.notes))
        header = line([printable(column.name) for column in self.columns])
        body = [r"\hline", header, r"\hline", *map(line, map(self._shown, self.rows)), r"\hline"]
        table = [rf"\begin{{tabular}}{{{aligned}}}", *body, r"\end{tabular}"]
        notes = [rf"\par{{\small {note}}}" for note in notes]
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{title}}}", *table, *notes]
        return "\n".join([*lines, r"\end{table}", ""])

    def without_empty_columns(self) -> "Table":
        used = [i for i in range(len(self.columns)) if any(row[i] is not None for row in self.rows)]
        rows = [[row[index] for index in used] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in used], rows=rows)

    def save(self, folder: Path, name: str) -> None:
        write(folder / f"{name}.csv", self.csv())
        write(folder / f"{name}.md", self.markdown())
        write(folder / f"{name}.tex", self.latex())


def price_style(unit: float) -> str:
    """Enough decimals to show a millionth of the unit, which is about the finest error."""
    return f".{max(7 - math.ceil(math.log10(max(unit, 1e-12)) - 0.3), 0)}f"


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " for char in text)


def _show(cell: Cell, style: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, Abridged):
        return cell.short
    if isinstance(cell, Styled):
        style = cell.style
    return printable(cell) if isinstance(cell, str) else format(cell, style and f"z{style}")


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if isinstance(cell, str):
        cell = printable(cell)
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return cell


def _escaped(text: str) -> str:
    return MARKDOWN.sub(lambda found: "\\" + found[0], printable(text))
