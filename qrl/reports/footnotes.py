"""The notes of many runs, numbered under one table.

Notes that differ in their figures alone are of one kind. Each kind gets its share of the lines, so
that a thousand of one cannot hide a single one of another.
"""

import re
from collections import defaultdict

from qrl.reports.pools import Pool
from qrl.reports.table import Abridged

# Notes that only describe a run. Any other counts as a warning, and comes first.
ROUTINE = re.compile(
    r"Alpha amounts to|[\d,]+ daily prices|Valued on the|The backtest's policy|Prices are for one"
)
# About how many lines each gets. More would give more rows their own figures, in a longer list.
WARNING_LINES, ROUTINE_LINES = 24, 4
MOST_ALIKE = 3  # of one kind, from the seeds of one row
MOST_MARKS = 6  # that a row shows


def footnotes(pools: list[Pool]) -> tuple[list[Abridged | None], list[str]]:
    """Each pool's cell, which shows the numbers of its notes, and the lines that they refer to."""
    noted, kinds = [_notes(pool) for pool in pools], defaultdict[str, list[str]](list)
    for text, kind in {text: kind for notes in noted for text, kind in notes.items()}.items():
        kinds[kind].append(text)
    warnings = [texts for texts in kinds.values() if not ROUTINE.match(texts[0])]
    routine = [texts for texts in kinds.values() if ROUTINE.match(texts[0])]
    lines = [*_lines(warnings, WARNING_LINES), *_lines(routine, ROUTINE_LINES)]
    numbers = {text: number for number, (_, texts) in enumerate(lines, 1) for text in texts}

    def cell(texts: list[str]) -> Abridged:
        marks = [str(number) for number in sorted({numbers[text] for text in texts})]
        shown = [*marks[:MOST_MARKS], ".."] if len(marks) > MOST_MARKS else marks
        return Abridged.of(" ".join(sorted(texts, key=numbers.__getitem__)), ",".join(shown))

    cells = [cell(list(notes)) if notes else None for notes in noted]
    return cells, [f"Note {number}: {line}" for number, (line, _) in enumerate(lines, 1)]


def _notes(pool: Pool) -> dict[str, str]:
    """The pool's notes, each with its kind. One that some seeds lack says whose it is."""
    kinds = defaultdict[str, dict[str, list[int]]](dict)
    for run in pool.runs:
        for note in dict.fromkeys(run.notes):
            kind = re.sub(r"[-+]?\d[\d,.]*(e[-+]?\d+)?", "#", note)
            kinds[kind].setdefault(note, []).append(run.seed)
    notes = {}
    for kind, alike in kinds.items():
        shown = list(alike.items())[:MOST_ALIKE]
        for note, seeds in shown:
            whose = f"seed {seeds[0]}" + (f" and {len(seeds) - 1} more" if seeds[1:] else "")
            if note == shown[-1][0] and (rest := list(alike.values())[MOST_ALIKE:]):
                whose += f"; {sum(map(len, rest))} more with other figures"
            notes[note if len(seeds) == len(pool.runs) else f"{note} ({whose})"] = kind
    return notes


def _lines(kinds: list[list[str]], most: int) -> list[tuple[str, list[str]]]:
    """Each line, with the notes that it stands for."""
    lines, share = [], max(most // max(len(kinds), 1), 1)
    for texts in kinds[:most]:
        own = len(texts) if len(texts) <= share else share - 1
        lines += [(text, [text]) for text in texts[:own]]
        if rest := texts[own:]:
            said = f"{len(rest):,} notes that differ in their figures, which comparison.csv has"
            lines.append((f"{said}. The first: {rest[0]}", rest))
    if rest := [text for texts in kinds[most:] for text in texts]:
        lines.append((f"{len(rest):,} other note(s), which comparison.csv has.", rest))
    return lines
