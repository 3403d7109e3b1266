"""Reads a book: a file with an option, a term sheet or some shares in each row."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from statistics import median

from qrl.config.job import BOOK_KEYS, JobConfig
from qrl.data.book_columns import NAMES, layouts
from qrl.data.book_doubts import refuse_doubtful_columns
from qrl.data.book_positions import Position
from qrl.data.book_rows import BookRow, RowReader, SheetFinder
from qrl.data.cells import rows_of
from qrl.data.dividends import Dividends, read_dividends
from qrl.data.headers import Header, plain_name, quoted
from qrl.data.sheets import Row
from qrl.errors import BadInput

# Where most strikes on an underlying are further from its spot than this, their unit is in doubt.
FAR_STRIKES = 20
MOST_NAMED = 10  # rows or underlyings in a note


@dataclass(frozen=True)
class Book:
    entries: list[BookRow]
    dividends: Dividends
    notes: list[str]

    def payouts(self, entry: BookRow) -> list[list[float]] | None:
        return self.dividends.get(entry.underlying.casefold())


def read_book(config: JobConfig, find_sheet: SheetFinder, chain: bool = False) -> Book:
    """The rows of a `chain` are marked with their flaws, and may be of several dates."""
    header = Header.find(Path(str(config.book)), config.files, NAMES)
    rows = rows_of(header)
    if chain:
        config = _with_price_as_quote(config, header, rows)
    for heading in header.headings(config.files).values():
        header.sheet.refuse_garbled(heading, header.row)
    sides = layouts(header, rows, config.files)
    readers = [RowReader(config, header, side, rows, find_sheet) for side in sides]
    _refuse_idle_scales(config, readers)
    everything = [(reader, reader.position(row)) for row in rows for reader in readers]
    held = [(reader, position) for reader, position in everything if not position.is_remark]
    if not held:
        raise header.sheet.refusal("it has a header, but no contracts.")
    entries = [_entry(reader, position) for reader, position in held]
    for reader in readers:
        own = [_less_terms(reader, position.row) for each, position in held if each is reader]
        refuse_doubtful_columns(header, reader.layout, own)
    if chain:
        entries = [
            replace(x, flaw=reader.flaw(at)) for x, (reader, at) in zip(entries, held, strict=True)
        ]
    _refuse_mixtures(config, readers[0], [position for _, position in held], chain)
    entries = _with_spots(readers[0], entries)
    _refuse_far_strikes(config, header, entries)

    left_out = [position for _, position in everything if position.is_remark]
    notes = _notes(config, readers, left_out)
    dividends: Dividends = {}
    if config.dividends:
        if not (used := {entry.underlying.casefold() for entry in entries} - {""}):
            raise header.sheet.refusal(
                "it has no column for underlying, which dividends are matched on. Name one with "
                "files.columns.underlying=HEADING."
            )
        today = date.fromisoformat(config.as_of) if config.as_of else None
        dividends = read_dividends(Path(config.dividends), replace(config.files, sheet=None), today)
        if unused := sorted(dividends.keys() - used):
            notes.append(f"No row is on these underlyings of the dividends: {_some(unused)}.")
    return Book(entries, dividends, notes)


def _with_price_as_quote(config: JobConfig, header: Header, rows: list[Row]) -> JobConfig:
    """In a book, a column of "price" may be a cost. In a chain with no other quote, it is that."""
    first, *others = layouts(header, rows, config.files)
    prices = [heading for heading in first.unread.values() if plain_name(heading) == "price"]
    if others or len(prices) != 1 or {"vol", "quote", "ask", "mark"} & first.columns.keys():
        return config
    columns = {**config.files.columns, "quote": prices[0]}
    return replace(config, files=replace(config.files, columns=columns))


def _entry(reader: RowReader, position: Position) -> BookRow:
    row, name, underlying = position.row[0], reader.name(position), position.underlying
    for text in (name, underlying):
        reader.header.sheet.refuse_garbled(text, row)
    try:
        return reader.read(position)
    except ValueError as why:
        if isinstance(why, BadInput):
            raise
        return BookRow(row, name, underlying, error=f"{str(why).rstrip('.')}.")


def _less_terms(reader: RowReader, row: Row) -> Row:
    used = reader.term_columns.get(row[0])
    return (row[0], ["" if at in used else text for at, text in enumerate(row[1])]) if used else row


def _refuse_idle_scales(config: JobConfig, readers: list[RowReader]) -> None:
    others = {"multiplier", *readers[0].curves}
    for name in config.files.scale.keys() & NAMES.keys() - others:
        if not any(name in {*each.layout.columns, *each.layout.clashes} for each in readers):
            raise readers[0].header.sheet.refusal(
                f"files.scale.{name} is given, but it has no {name} column. Name one with "
                f"files.columns.{name}=HEADING."
            )


def _refuse_mixtures(
    config: JobConfig, reader: RowReader, positions: list[Position], chain: bool
) -> None:
    """Refuses rows whose values cannot be added up, or cannot share the keys that were typed."""
    sheet = reader.header.sheet
    for name, what, remedy in (
        ("currency", "currencies, which a total would add up", "currency"),
        ("as_of", "dates of quotes", "date"),
    ):
        found = {
            position.text(name).upper()[:10]: None for position in positions if position.text(name)
        }
        if len(found) > 1 and (name == "currency" or (config.as_of and not chain)):
            heading = reader.cells.heading(name)
            raise sheet.refusal(
                f"'{heading}' has several {what}: {_some(list(found))}. Make a file for each "
                f"{remedy}, or leave that column out with files.ignore='{heading}'."
            )
    sharing = {each.underlying: None for each in positions if each.symbol and not each.text("spot")}
    if len(sharing) > 1 and "spot" in config.typed:
        raise sheet.refusal(
            f"simulator.spot is one price, but its options are on {_some(list(sharing))}. Name a "
            "column of their prices with files.columns.spot=HEADING."
        )


def _with_spots(reader: RowReader, entries: list[BookRow]) -> list[BookRow]:
    """A row with no spot takes its underlying's, where the other rows agree on one."""
    spots = defaultdict(set)
    for entry in entries:
        if entry.underlying and "spot" in entry.market:
            spots[entry.underlying.casefold()].add(entry.market["spot"])
    completed = []
    for entry in entries:
        if not (entry.error or "spot" in entry.market):
            if len(known := spots.get(entry.underlying.casefold(), set())) == 1:
                entry = replace(entry, market={**entry.market, "spot": next(iter(known))})
            elif isinstance(fault := reader.missing("spot"), BadInput) and not spots:
                raise fault
            else:
                entry = replace(entry, error="it has no spot.")
        completed.append(entry)
    return completed


def _refuse_far_strikes(config: JobConfig, header: Header, entries: list[BookRow]) -> None:
    pairs = [
        (strike / spot, strike, spot)
        for entry in entries
        for strike, spot in [(entry.env.get("strike"), entry.market.get("spot"))]
        if isinstance(strike, float) and isinstance(spot, float) and min(strike, spot) > 0
    ]
    if not pairs or {"strike", "spot"} & config.files.scale.keys() or "strike" in config.typed:
        return
    if not 1 / FAR_STRIKES < (ratio := median(pair[0] for pair in pairs)) < FAR_STRIKES:
        _, strike, spot = min(pairs, key=lambda pair: abs(pair[0] - ratio))
        likely = f"1e{-round(math.log10(ratio))}"
        raise header.sheet.refusal(
            f"its strikes are far from the spot, as {strike:g} is from {spot:g}. Give their unit, "
            f"as in files.scale.strike={float(likely):g}. A scale of 1 takes them as they are."
        )


def _notes(config: JobConfig, readers: list[RowReader], left_out: list[Position]) -> list[str]:
    notes, cells = [], readers[0].header.cells
    read: dict[str, str] = {}
    for layout in (reader.layout for reader in readers):
        read |= {cells[at]: name for name, at in layout.columns.items() if name in NAMES}
        read |= {cells[at]: name or "words" for at, name in layout.words.items()}
        read |= {cells[at]: "symbol" for at in layout.symbols}
    if renamed := [
        f"'{text}' as {name}" for text, name in read.items() if plain_name(text) != plain_name(name)
    ]:
        notes.append(f"Read {', '.join(renamed)}.")
    terms = {at for reader in readers for used in reader.term_columns.values() for at in used}
    ignored = [
        text for at, text in enumerate(cells) if text and text not in read and at not in terms
    ]
    if ignored:
        notes.append(f"Columns that were ignored: {', '.join(dict.fromkeys(ignored))}.")
    if "vol" not in readers[0].model:
        notes.append(f"Every row's vol is that of simulator={config.simulator.name}.")
    filling = [BOOK_KEYS[name] for name in readers[0].given] + list(readers[0].curves)
    if both := [key for key in filling if key.rpartition(".")[2] in read.values()]:
        notes.append(f"The book's own values come first: {', '.join(both)} only fills empty cells.")
    if left_out:
        named = [
            f"{each.row[0]} ({each.layout.payoff or quoted([next(filter(None, each.row[1]))])})"
            for each in left_out
        ]
        notes.append(f"Rows that hold no contract were left out: {_some(named)}.")
    return notes


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
