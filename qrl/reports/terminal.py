"""A table on a terminal, or as plain text where the output is not one."""

import math

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from qrl.reports.table import Table, printable

GAP = 2
MOST_DRAWN = 100  # rows; more are printed as plain lines, since rich takes 2 ms to lay out each


def show(table: Table, console: Console) -> None:
    header, rows = [printable(column.name) for column in table.columns], table.shown()
    widths = [max(map(cell_len, cells)) + GAP for cells in zip(header, *rows, strict=True)]
    kept, notes = list(range(len(header))), list(table.notes)
    room = min(console.width if console.is_terminal else math.inf, table.width or math.inf)
    while sum(widths[index] for index in kept) > room + GAP:
        last = max(kept, key=lambda index: table.columns[index].rank)
        if not table.columns[last].rank:
            break
        kept.remove(last)
        if header[last] == "low" and "high" in header:  # half an interval says nothing
            kept = [index for index in kept if header[index] != "high"]
    if len(kept) < len(header):
        dropped = [name for index, name in enumerate(header) if index not in kept]
        notes.append(f"The saved table also has {', '.join(dropped)}.")

    if not console.is_terminal:
        console.width = table.width or max(sum(widths), 100)
    console.print(Text(printable(table.title), "bold"))
    if len(rows) > MOST_DRAWN:
        for line in (header, *rows):
            cells = (_padded(line[at], widths[at] - GAP, table.columns[at].style) for at in kept)
            print((" " * GAP).join(cells).rstrip(), file=console.file)
    else:
        rule = box.SIMPLE_HEAD if console.is_terminal else None
        padding = (0, GAP - bool(rule), 0, 0)
        drawn = RichTable(box=rule, show_edge=False, padding=padding, pad_edge=False)
        for index in kept:
            justify = "right" if table.columns[index].style else "left"
            drawn.add_column(Text(header[index]), justify=justify, overflow="fold")  # type: ignore[arg-type]
        for row in rows:
            drawn.add_row(*(Text(row[index]) for index in kept))
        console.print(drawn)
    for note in notes:
        console.print(Text(printable(note), "dim"), width=int(min(room, console.width)))
    console.print()


def _padded(text: str, width: int, style: str) -> str:
    spaces = " " * (width - cell_len(text))
    return spaces + text if style else text + spaces
