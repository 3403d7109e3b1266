"""What a row of a book holds, and how much of it: an option, a term sheet or shares."""

import re
from functools import cached_property

from qrl.data.book_columns import Layout
from qrl.data.cells import Cells
from qrl.data.headers import plain_name
from qrl.data.numbers import is_missing, is_number
from qrl.data.sheets import Row, cell
from qrl.data.symbols import SHARES_A_CONTRACT, TICKER, OptionSymbol
from qrl.data.words import EXPECTED, Facts, facts_of

SIZES = {"regular": SHARES_A_CONTRACT, "standard": SHARES_A_CONTRACT, "mini": 10.0}
TOTAL = re.compile(r"(grand|sub|account|net)?(totals?|sum|summe|gesamt)(sum)?")
FIGURES = ("spot", "strike", "maturity", "rate", "dividend", "vol", "quantity")


class Position:
    """A property that cannot be read raises ValueError, with the reason."""

    def __init__(self, cells: Cells, layout: Layout, row: Row, sheet: str | None) -> None:
        """`sheet` is the term sheet that the row names, if any."""
        self.cells, self.layout, self.row, self.sheet = cells, layout, row, sheet
        symbols = [cell(row[1], at) for at in layout.symbols]
        self.symbol = next(filter(None, map(OptionSymbol.of, symbols)), None)
        self.ticker = next(filter(TICKER.fullmatch, symbols), None)

    def text(self, name: str) -> str:
        """Empty where the cell says that it has no value."""
        text = self.cells.text(self.row, name)
        return "" if is_missing(text) else text

    def number(self, name: str) -> float | None:
        try:
            return self.cells.number(self.row, name) if self.text(name) else None
        except ValueError as why:
            raise (why if type(why) is not ValueError else ValueError(f"{name}: {why}")) from None

    @cached_property
    def facts(self) -> Facts:
        """What its words and its symbol say."""
        said = [{"payoff": self.layout.payoff}] if self.layout.payoff else []
        said += [{"payoff": self.symbol.payoff}] if self.symbol else []
        for at, name in self.layout.words.items():
            if is_missing(text := cell(self.row[1], at)) or text == self.sheet:
                continue
            if (facts := facts_of(text, name)) is not None:
                said.append(facts)
            elif not (self.sheet and name in ("payoff", "instrument")):
                raise ValueError(
                    f"'{text[:40]}' under '{self.cells.header.cells[at]}' is "
                    f"{EXPECTED[name or 'side']}"
                )
        merged: Facts = {}
        for fact, value in (pair for facts in said for pair in facts.items()):
            if merged.setdefault(fact, value) != value and fact != "instrument":
                raise ValueError(f"it says both {merged[fact]} and {value}")
        return merged

    @cached_property
    def is_shares(self) -> bool:
        if self.sheet or "payoff" in self.facts or self.number("strike"):
            return False
        if "instrument" in self.facts:
            return self.facts["instrument"] == "shares"
        typed = (facts_of(cell(self.row[1], at)) for at in self.layout.unread)
        return not self.text("maturity") and bool(self.ticker or {"instrument": "shares"} in typed)

    @property
    def is_remark(self) -> bool:
        """Whether it is a total, a remark or a row of units, which holds nothing."""
        if self.layout.payoff:  # a strike may be listed on one side alone
            listed = any(not is_missing(cell(self.row[1], at)) for at in self.layout.own)
            struck = self.symbol or is_number(self.text("strike"))
            return not (listed and struck) or self._is_total
        words = (facts_of(cell(self.row[1], at), name) for at, name in self.layout.words.items())
        if self.symbol or self.sheet or any(facts and "payoff" in facts for facts in words):
            return False
        return self._is_total or not any(is_number(self.text(name)) for name in FIGURES)

    @property
    def _is_total(self) -> bool:
        labels = [*self.row[1][:3], next(filter(None, self.row[1]))]
        return any(TOTAL.fullmatch(plain_name(text)) for text in labels)

    @property
    def underlying(self) -> str:
        own, listed = self.text("underlying"), self.text("symbol")
        if own and not OptionSymbol.of(own):
            return own
        return self.symbol.underlying if self.symbol else self.ticker or listed

    def quantity(self, signed: bool) -> float:
        """Negative where it is sold. In a `signed` file, the quantities alone would say so."""
        quantity = self.number("quantity") if "quantity" in self.cells.columns else 1.0
        if quantity is None:
            raise ValueError("it has no quantity")
        side = self.facts.get("side")
        if side == "buy" and quantity < 0:
            raise ValueError(f"it is bought, but its quantity is {quantity:g}")
        if not side and quantity > 0 and not signed:
            raise ValueError("it does not say whether it is bought or sold, as other rows do")
        return -abs(quantity) if side == "sell" else quantity

    def multiplier(self, needed: bool) -> float:
        """The shares that one contract is on. It is `needed` where other options have their own."""
        if given := SIZES.get(self.text("multiplier").casefold()) or self.number("multiplier"):
            if given < 0:
                raise ValueError("its multiplier is negative")
            return given
        if self.is_shares or self.sheet:
            return 1.0
        if self.symbol and self.symbol.adjusted:
            raise ValueError(
                f"{self.symbol.text} is an adjusted contract, so it needs a multiplier of its own"
            )
        if self.symbol:
            return SHARES_A_CONTRACT
        if needed or (self.layout.symbols and "multiplier" not in self.cells.files.scale):
            raise ValueError("it has no multiplier or OCC symbol, as other rows have")
        return self.cells.files.scale.get("multiplier", 1.0)
