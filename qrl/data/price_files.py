"""Reads a user's file of daily prices, as data vendors and spreadsheets write them."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from itertools import chain, pairwise
from pathlib import Path
from statistics import median

from qrl.config.files import FilesConfig
from qrl.data import dates
from qrl.data.headers import headed, plain_name, quoted
from qrl.data.history import LEAP, PriceHistory
from qrl.data.numbers import Numbers, is_missing, is_number
from qrl.data.sheets import UTF_8_OR, Row, Sheet, cell, only, readings
from qrl.errors import BadInput

FEWEST_ROWS, MOST_ROWS, LONGEST_GAP = 200, 200_000, 14
DATE_NAMES = [
    "date",
    "datum",
    "day",
    "time",
    "timestamp",
    "datetime",
    "fecha",
    "data",
    "observationdate",
    "tradedate",
]
PRICE_NAMES = [  # the surest first
    [
        "adjclose",
        "adjustedclose",
        "closeadj",
        "closeadjusted",
        "adjustedclosingprice",
        "adjcloseprice",
        "adjprice",
        "adjustedcloseprice",
        "adjustedprice",
    ],
    [
        "close",
        "closelast",
        "closeprice",
        "closingprice",
        "closing",
        "last",
        "lastprice",
        "pxlast",
        "settle",
        "settlement",
        "schlusskurs",
        "schluss",
        "cloture",
        "dernier",
        "cierre",
        "ultimo",
        "chiusura",
        "fechamento",
        "slotkoers",
    ],
    ["price", "kurs", "cours", "precio", "prezzo", "nav", "value", "level"],
]
TICKER_NAMES = ["ticker", "symbol", "tic", "permno", "secid", "isin", "code", "name"]
OTHER_NAMES = [
    "open",
    "high",
    "low",
    "volume",
    "vol",
    "change",
    "changepct",
    "dividends",
    "stocksplits",
    "turnover",
]


@dataclass(frozen=True)
class Layout:
    sheet: Sheet
    when: int  # the column of dates
    start: int  # the first row of data
    above: list[list[str]]  # the rows before it


def read_history(
    path: Path, column: str | None, since: str | None, files: FilesConfig, jumps: bool = False
) -> PriceHistory:
    """`column` names the prices' column or, in a file of several tickers, one of those."""
    wanted = files.columns.get("date")
    layouts = {each: fit for each in readings(path, files) if (fit := _layout(each, wanted))}
    if not layouts:
        raise BadInput(
            f"{path} has no column of dates{f' headed {wanted}' if wanted else ''} beside one of "
            f"prices. It must be xlsx, or {UTF_8_OR}."
        )
    layout = layouts[only(list(layouts))]
    sheet, ticker = layout.sheet, _ticker_column(layout, files)
    rows, column = _rows(layout, ticker, column)
    which = _price_column(layout, rows, files.columns.get("price", column), ticker)
    # The price's own column is the better witness, but it may show no decimal mark.
    number = Numbers((cell(cells, which) for _, cells in rows), sheet.separator, files.decimal)
    if number.mark is None:
        number = Numbers((text for _, cells in rows for text in cells), sheet.separator, None)
    day_of = dates.Dates((cell(cells, layout.when) for _, cells in rows), files.dates, serials=True)
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    last_dated = max(n for n, cells in rows if dates.readings(cell(cells, layout.when), True))

    found: dict[date, tuple[float, int]] = {}
    for row, cells in rows:
        when, text = cell(cells, layout.when), cell(cells, which)
        remark = not is_number(text) and not dates.readings(when, True)
        if is_missing(text) or remark or row > last_dated or text.endswith(("Dividend", "Splits")):
            continue
        if sheet.separator and any(cells[width:]):
            raise sheet.refusal(
                "it has more cells than the other rows, so its price is unclear.", row
            )
        try:
            day, price = day_of(when), number(text) * files.scale.get("price", 1)
        except ValueError as why:
            raise sheet.refusal(f"{why}.", row) from None
        if since and day.isoformat() < since:
            continue
        if price <= 0:
            raise sheet.refusal(
                f"the price {text} is not positive. Mend or empty that cell, or start later "
                "with simulator.since.",
                row,
            )
        if found.setdefault(day, (price, row))[0] != price:
            raise sheet.refusal(
                f"{day} has the price {text}, but {found[day][0]:g} in row {found[day][1]}. "
                "The file must be daily, with one price for each date.",
                row,
            )
    history = _daily(sheet, found)
    if not jumps and len(leaps := (abs(history.returns) > LEAP).nonzero()[0]):
        before, day = history.days[leaps[0] : leaps[0] + 2]
        raise sheet.refusal(
            f"the price goes from {found[before][0]:g} to {found[day][0]:g} on {day}, as it would "
            "after a split or a slip. Use adjusted prices or, if it really jumped, set "
            "simulator.allow_jumps=true.",
            found[day][1],
        )
    return history


def _ticker_column(layout: Layout, files: FilesConfig) -> int | None:
    """The column that says whose price a row has, in a file with a row for each ticker and date."""
    headings = dict(enumerate(layout.above[-1] if layout.above else ()))
    if wanted := files.columns.get("ticker"):
        if not (found := headed(wanted, headings)):
            raise layout.sheet.refusal(f"files.columns.ticker={wanted} is none of its columns.")
        return found[0]
    named = [at for name in TICKER_NAMES for at in headed(name, headings)]
    first = next(cells for row, cells in layout.sheet.rows() if row == layout.start)
    words = (at for at, text in enumerate(first) if text[:1].isalpha() and not is_missing(text))
    return next((at for at in chain(named, words) if at != layout.when), None)


def _rows(layout: Layout, ticker: int | None, wanted: str | None) -> tuple[list[Row], str | None]:
    """The rows of one series, and `wanted` unless it has served to choose them."""
    sheet, rows = layout.sheet, list[Row]()
    tickers: dict[str, None] = {}
    days: dict[str, str] = {}  # the first ticker that was seen on each date
    chosen = several = False
    for row in (row for row in sheet.rows() if row[0] >= layout.start):
        name, when = cell(row[1], ticker), cell(row[1], layout.when)
        if name and any(char.isdecimal() for char in when):
            tickers.setdefault(name)
            several |= days.setdefault(when, name) != name
        is_wanted = wanted is not None and name.casefold() == wanted.casefold()
        if is_wanted and not chosen:
            rows, chosen = [], True
        if is_wanted or not (chosen or several):
            rows.append(row)
        if len(rows) > MOST_ROWS:
            raise sheet.refusal(f"it has over {MOST_ROWS:,} rows, so they cannot be daily prices.")
    if several and not chosen:
        raise sheet.refusal(
            f"it has prices of several tickers. Set simulator.column to one of "
            f"{quoted(list(tickers))}."
        )
    return rows, None if chosen else wanted


def _layout(sheet: Sheet, wanted: str | None) -> Layout | None:
    """Data starts at the first of a run of rows that have a date and a number."""
    head, headings = sheet.head(), [plain_name(wanted)] if wanted else DATE_NAMES
    named = {
        column
        for _, cells in head
        for column, text in enumerate(cells)
        if plain_name(text) in headings
    }
    dated = [
        {
            column
            for column, text in enumerate(cells[:50])
            if dates.readings(text, serials=column in named)
            and any(
                is_number(other) or is_missing(other)
                for other in cells[:column] + cells[column + 1 :]
            )
        }
        for _, cells in head
    ]
    counts = Counter(
        column for columns in dated for column in columns if column in named or not wanted
    )
    if not counts:
        return None
    when = min(
        counts,
        key=lambda column: (2 * counts[column] < max(counts.values()), column not in named, column),
    )
    runs = (i for i in range(len(head)) if all(when in columns for columns in dated[i : i + 2]))
    headers = (
        i + 1 for i, (_, cells) in enumerate(head) if plain_name(cell(cells, when)) in headings
    )
    below = (i for i in headers if i < len(head) and dates.readings(cell(head[i][1], when), True))
    after = next(below, None)
    first = next(runs, None) if after is None else after
    if first is None:
        return None
    return Layout(sheet, when, head[first][0], [cells for _, cells in head[:first]])


def _price_column(layout: Layout, rows: list[Row], wanted: str | None, ticker: int | None) -> int:
    sheet, sample = layout.sheet, [cells for _, cells in rows[:: len(rows) // 200 + 1]]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    numeric = [
        column
        for column in range(width)
        if column not in (layout.when, ticker)
        and 5 * sum(is_number(cell(cells, column)) for cells in sample) > len(sample)
    ]
    if not numeric:
        raise sheet.refusal("it has dates, but no column of numbers.")
    # A header may take several rows, as one with tickers does.
    headers = [
        cells for cells in layout.above[-3:] if any(cell(cells, column) for column in numeric)
    ]
    if (
        headers
        and sheet.separator == ","
        and len(headers[-1]) < width
        and numeric[-1] >= len(headers[-1])
    ):
        raise sheet.refusal(
            "its rows have more cells than its header. If its numbers hold commas, "
            "save it with quotes or semicolons.",
            layout.start,
        )
    labels = {
        column: [text for cells in headers if (text := cell(cells, column))] for column in numeric
    }
    keys = {
        column: {*map(plain_name, texts), plain_name(" ".join(texts))}
        for column, texts in labels.items()
    }
    if wanted is not None:
        exact = [column for column, texts in labels.items() if wanted in texts]
        candidates = exact or [column for column in numeric if plain_name(wanted) in keys[column]]
        if not candidates and wanted.isdecimal() and int(wanted) - 1 in numeric:
            candidates = [int(wanted) - 1]
    else:
        candidates = [column for column in numeric if not keys[column] & set(OTHER_NAMES)]
    for names in PRICE_NAMES:
        if best := [column for column in candidates if keys[column] & set(names)]:
            candidates = best
            break
    if len(candidates) == 1:
        return candidates[0]
    choices = ", ".join(
        f"'{' '.join(labels[column]) or column + 1}'" for column in (candidates or numeric)[:12]
    )
    problem = (
        f"it has no column '{wanted}'"
        if wanted and not candidates
        else "it is not clear which column is the price"
    )
    key = "simulator.column" if ticker is None else "files.columns.price"
    raise sheet.refusal(f"{problem}. Set {key} to one of {choices}.")


def _daily(sheet: Sheet, found: dict[date, tuple[float, int]]) -> PriceHistory:
    days = sorted(found)
    gaps = [(later - earlier).days for earlier, later in pairwise(days)]
    if gaps and median(gaps) > 1:
        raise sheet.refusal(
            f"its rows are about {median(gaps):.0f} days apart, and they must be daily. "
            "If they are, set files.dates to the order of day and month.",
            found[days[1]][1],
        )
    for day, gap in reversed(list(zip(days[1:], gaps, strict=True))):
        if gap > LONGEST_GAP:
            raise sheet.refusal(
                f"{day} comes {gap} days after the date before it, and the rows must be daily. "
                f"To start there, set simulator.since={day}.",
                found[day][1],
            )
    # Some sources repeat Friday's price through the weekend.
    weekend = [(a, b) for a, b in pairwise(days) if b.weekday() > 4]
    if all(found[a][0] == found[b][0] for a, b in weekend):
        days = [day for day in days if day.weekday() < 5]
    if len(days) < FEWEST_ROWS:
        raise sheet.refusal(
            f"it has too few rows: {len(days)} daily prices, where {FEWEST_ROWS} are needed."
        )
    history = PriceHistory(tuple(days), tuple(found[day][0] for day in days))
    if not history.returns[: history.split].std() > 1e-6:
        raise sheet.refusal(
            "its prices do not move. If another column has them, set simulator.column."
        )
    return history
