"""Refuses a book with a column that was not understood, and could change a sign, size or price."""

import shlex

from qrl.data.book_columns import Layout
from qrl.data.headers import Header, words_of
from qrl.data.numbers import is_missing, is_number
from qrl.data.sheets import Row, cell
from qrl.errors import BadInput

# Words in a heading, by the field that its column may hold.
SIGNS_OF = {
    "side": "side buy sell bought sold long short direction sign",
    "quantity": "qty quantity position pos contracts lots units shares holding holdings notional "
    "nominal amount anzahl stuck menge quantite cantidad",
    "multiplier": "multiplier mult multiplikator lot deliverable conversion bezugsverhaltnis",
    "style": "style american european bermudan",
}
EXOTIC = "barrier knock knockin knockout rebate trigger averaging lockout quanto borrow repo terms"
# With one of these, the heading is about the market, or about something else of the position.
HARMLESS = (
    "bid ask offer last traded volume interest value price cost id name description date time "
    "delta gamma vega theta rho pl pnl term outstanding float effect dividend div commission fee"
)
LETTERS = {"side": ({"b", "s"}, {"l", "s"}), "style": ({"a", "e"},), "payoff": ({"c", "p"},)}


def refuse_doubtful_columns(header: Header, layout: Layout, rows: list[Row]) -> None:
    """`rows` are those that hold something, less any cells that gave a sheet's terms."""
    has = {*layout.columns, *layout.clashes, *layout.words.values()}
    if layout.payoff or layout.symbols:
        has.add("payoff")
    weaker = {at for found in layout.others.values() for at in found}
    for at, heading in layout.unread.items():
        texts = {cell(row[1], at).casefold() for row in rows}
        texts = {text for text in texts if not is_missing(text) and text.strip("0.,")}
        if not texts or at in weaker:
            continue
        words, name = set(words_of(heading)), heading or str(at + 1)
        if words & set(EXOTIC.split()) and texts - {"no", "n", "false"}:
            raise header.sheet.refusal(
                f"its column '{name}' could change a price, and some of its rows have no "
                f"such term. Name a term sheet in a column headed contract, or {_ignoring(name)}."
            )
        for field, letters in LETTERS.items():
            if field not in has and texts in letters:
                raise _doubt(header, name, field)
        # Beside a side, a Last Qty is that of the trade and not the market's.
        harmless = set(HARMLESS.split()) - ({"last", "traded"} if "side" in has else set())
        if "multiplier" in words:
            harmless = set()
        for field, signs in SIGNS_OF.items():
            fits = field not in ("quantity", "multiplier") or any(map(is_number, texts))
            telling = words & set(signs.split()) and not words & harmless
            if fits and telling and field not in has:
                raise _doubt(header, name, field)


def _doubt(header: Header, heading: str, field: str) -> BadInput:
    return header.sheet.refusal(
        f"its column '{heading}' could be the {field}. If it is, set "
        f"files.columns.{field}={shlex.quote(heading)}. If not, {_ignoring(heading)}."
    )


def _ignoring(heading: str) -> str:
    return f"leave it out with files.ignore={shlex.quote(heading)}"
