"""A table on a terminal, or as plain text where the output is not one."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from qrl.reports.table import Table, printable

GAP = 2


def show(table: Table, console: Console) -> None:
    header, rows = [printable(column.name) for column in table.columns], table.shown()
    widths = [max(map(len, cells)) + GAP for cells in zip(header, *rows, strict=True)]
    kept, notes = list(range(len(header))), list(table.notes)
    while console.is_terminal and sum(widths[index] for index in kept) > console.width + GAP:
        last = max(kept, key=lambda index: table.columns[index].rank)
        if not table.columns[last].rank:
            break
        kept.remove(last)
    if len(kept) < len(header):
        dropped = [name for index, name in enumerate(header) if index not in kept]
        notes.append(f"The saved table also has {', '.join(dropped)}.")

    rule = box.SIMPLE_HEAD if console.is_terminal else None
    padding = (0, GAP - bool(rule), 0, 0)
    drawn = RichTable(box=rule, show_edge=False, padding=padding, pad_edge=False)
    for index in kept:
        justify = "right" if table.columns[index].style else "left"
        drawn.add_column(Text(header[index]), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        drawn.add_row(*(Text(row[index]) for index in kept))
    if not console.is_terminal:
        console.width = max(sum(widths), 100)
    console.print(Text(printable(table.title), "bold"), drawn, sep="\n")
    for note in notes:
        console.print(Text(printable(note), "dim"))
    console.print()
