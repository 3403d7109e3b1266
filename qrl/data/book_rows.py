"""Turns each row of a book into the keys of a problem."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date
from functools import cached_property

from qrl.config.fields import TermValue, flatten, plain
from qrl.config.files import MODEL_FIELDS
from qrl.config.job import BOOK_KEYS, JobConfig
from qrl.data import dates
from qrl.data.book_columns import Layout
from qrl.data.book_positions import Position
from qrl.data.cells import TENOR, TENORS, Cells
from qrl.data.headers import Header, plain_name, quoted
from qrl.data.numbers import is_missing, is_number
from qrl.data.sheets import Row, cell
from qrl.data.words import facts_of
from qrl.errors import BadInput

NUMERIC = (*(name for name in BOOK_KEYS if name != "payoff"), *MODEL_FIELDS)
NUMERIC += ("quantity", "multiplier", "quote", "bid", "ask", "mark", "check_price")
CURVES = {"rate": "zero_rates", "dividend": "dividend_yields", "vol": "term_vols"}
# These headings usually stand for Greeks, or for a stock's beta.
AMBIGUOUS = ("theta", "rho", "beta")
UNKNOWN_VOL = 1e-3  # vendors write 0, 0.00001 or a negative number for a vol that they lack
# A vendor's vol for an option far from the money, near expiry, may pass the usual limit of 5.
USUAL_VOL, LARGEST_QUOTED_VOL = 5.0, 50.0
TERM = re.compile(r"(?:terms\.)?(\w+)\s*[=:]\s*(.+)")
BETWEEN_TERMS = re.compile(r"[,;\s]+(?=[\w.]+\s*[=:])")


@dataclass(frozen=True)
class NamedSheet:
    text: str
    terms: Collection[str]  # the names that may be given


# The term sheet that a cell names, or None if it names none. It raises ValueError for a bad one.
SheetFinder = Callable[[str], NamedSheet | None]


@dataclass(frozen=True, slots=True)
class BookRow:
    """A row of a book. `error` says why it cannot be priced, if it cannot."""

    row: int  # in the file
    id: str
    underlying: str = ""
    quantity: float = 1.0  # negative where it is sold
    multiplier: float = 1.0
    shares: bool = False
    # Its own values of the env's and the simulator's keys. A vol of None is that of its quote.
    env: Mapping[str, object] = field(default_factory=dict)
    market: Mapping[str, TermValue | None] = field(default_factory=dict)
    prices: Mapping[str, float] = field(default_factory=dict)  # any quote and check_price
    error: str | None = None
    flaw: str | None = None  # stale or crossed, if its market is

    @property
    def units(self) -> float:
        return self.quantity * self.multiplier


class RowReader:
    """A fault of one row raises ValueError, and a fault of the whole file raises BadInput."""

    def __init__(
        self, config: JobConfig, header: Header, layout: Layout, rows: list[Row], find: SheetFinder
    ) -> None:
        self.config, self.header, self.layout, self.find = config, header, layout, find
        self.model = {each.name for each in fields(config.simulator)}
        self._drop_other_models_columns()
        self.cells = Cells(header, rows, layout.columns, config.files, NUMERIC)
        typed = flatten(plain(config))
        self.given = {
            name: typed.get(key) for name, key in BOOK_KEYS.items() if name in config.typed
        }
        if getattr(config.simulator, "chain", None):  # its fit has settled these
            self.given |= {name: typed[BOOK_KEYS[name]] for name in ("spot", "rate", "dividend")}
        self.curves = {name for name, curve in CURVES.items() if curve in config.simulator.curves}
        self.term_columns: dict[int, set[int]] = {}  # by row, those that gave a sheet's terms

    def _drop_other_models_columns(self) -> None:
        layout, named = self.layout, self.config.files.columns
        found = {name for name in MODEL_FIELDS if name in layout.columns and name in self.model}
        sure = found - set(AMBIGUOUS)
        for name in (*MODEL_FIELDS, *(["vol"] if "vol" not in self.model else [])):
            at = layout.columns.get(name)
            stated = name in named or (at is not None and "." in layout.headings[at])
            if name not in found or not (sure or stated):
                layout.columns.pop(name, None)
                layout.clashes.pop(name, None)

    def position(self, row: Row) -> Position:
        payoffs = [at for at, name in self.layout.words.items() if name == "payoff"]
        texts = (cell(row[1], at) for at in (self.layout.columns.get("contract"), *payoffs))
        sheet = next((text for text in texts if text and self._names_sheet(text)), None)
        position = Position(self.cells, self.layout, row, sheet)
        plain_row = sheet or position.symbol or any(cell(row[1], at) for at in payoffs)
        if self.config.contract and not plain_row and not position.is_remark:
            position.sheet = self.config.contract
        return position

    def _names_sheet(self, text: str) -> bool:
        try:
            return self.find(text) is not None
        except ValueError:
            return True

    def name(self, position: Position) -> str:
        row, side = position.row, self.layout.payoff
        label = "" if position.sheet else position.text("contract")
        symbol = position.symbol.text if position.symbol else position.ticker
        if name := position.text("id") or label:
            return f"{name} {side}" if side else name
        return symbol or (f"{row[0]} {side}" if side else str(row[0]))

    @cached_property
    def _signed(self) -> bool:
        """Whether the quantities can be taken as they are, in a row that names no side."""
        rows, words = self.cells.rows, self.layout.words.items()
        facts = (facts_of(cell(row[1], at), name) for row in rows for at, name in words)
        if not any(each and "side" in each for each in facts):
            return True
        return any(self.cells.text(row, "quantity")[:1] in ("-", "(", "\u2212") for row in rows)

    @cached_property
    def _multiplied(self) -> bool:
        return (
            "multiplier" in self.cells.columns
            and set(self.cells.sizes("multiplier")) - {1} != set()
        )

    def read(self, position: Position) -> BookRow:
        if self.header.overflows(position.row[1]):
            raise ValueError("it has more cells than the header")
        for name in ("quantity", "multiplier", "check_price", "terms", "currency"):
            self._refuse_clash(name)
        held = (
            position.row[0],
            self.name(position),
            position.underlying,
            position.quantity(self._signed),
            position.multiplier(self._multiplied),
        )
        if position.is_shares:
            spot = self._own(position, "spot") or self.given.get("spot") or self._quote(position)
            return BookRow(*held, shares=True, market={"spot": spot} if spot else {})
        if position.facts.get("instrument") == "cash" and not self._is_option(position):
            raise ValueError("cash is neither an option nor shares")
        env = self._sheet(position) if position.sheet else self._option(position)
        prices = {"quote": self._quote(position), "check_price": position.number("check_price")}
        market = self._market(position, prices["quote"])
        known = {name: price for name, price in prices.items() if price is not None}
        return BookRow(*held, env=env, market=market, prices=known)

    def flaw(self, position: Position) -> str | None:
        """A quote is stale if nobody bids for it, or if it is from before as_of."""
        with suppress(ValueError):
            bid, ask = position.number("bid"), position.number("ask")
            if bid and ask and bid > ask:
                return "crossed"
            unbid = {"bid", "ask"} <= self.layout.columns.keys() and not (bid and ask)
            today = self._today(position)
            if unbid or (
                today and position.text("as_of") and self.cells.day(position.row, "as_of") < today
            ):
                return "stale"
        return None

    def _is_option(self, position: Position) -> bool:
        return "payoff" in position.facts or bool(position.text("strike"))

    def _refuse_clash(self, name: str) -> None:
        if name in self.layout.clashes and name not in self.given:
            raise self.header.clash(name, self.layout.clashes[name])

    def _own(self, position: Position, name: str) -> TermValue | None:
        """The row's value, which for several assets may be a list."""
        self._refuse_clash(name)
        if (text := position.text(name)).startswith("["):
            return self._value(name, text, position)
        return position.number(name)

    def missing(self, name: str) -> ValueError:
        """The fault of a row with no such value. It is the file's, if that has no such column."""
        layout = self.layout
        has = {*layout.columns, *layout.words.values()}
        if layout.symbols:
            has |= {"payoff", "strike", "maturity"}
        if name in has or (name == "payoff" and "contract" in has):
            return ValueError(f"it has no {name}")
        unread = [heading or str(at + 1) for at, heading in layout.unread.items()]
        remedy = f"Add one, or give {BOOK_KEYS[name]}=VALUE for every row."
        if unread:
            remedy = (
                f"If it is one of {quoted(unread)}, name it with files.columns.{name}=HEADING. If "
                f"all rows share one {name}, give {BOOK_KEYS[name]}=VALUE."
            )
        if name == "vol" and unread:
            remedy += " A column of option prices, named by files.columns.quote, would also do."
        return self.header.sheet.refusal(f"it has no {name} column. {remedy}")

    def _option(self, position: Position) -> dict[str, object]:
        symbol, facts = position.symbol, position.facts
        own = {
            "payoff": facts.get("payoff"),
            "strike": self._strike(position),
            "maturity": self._maturity(position),
        }
        env = {
            name: self.given.get(name) if value is None else value for name, value in own.items()
        }
        for name, value in env.items():
            if value is None:
                raise self.missing(name)
        style = facts.get("style", "european" if symbol and symbol.european else None)
        if style == "european":
            env |= {"exercise": "european", "lockout": None}
        elif style and getattr(self.config.env, "exercise", None) == "european":
            env["exercise"] = "dates"
        return env

    def _strike(self, position: Position) -> float | None:
        if not (symbol := position.symbol):
            self._refuse_clash("strike")
            return position.number("strike")
        strike = position.number("strike")
        if strike and not math.isclose(strike, symbol.strike, rel_tol=1e-6):
            fault = f"its strike is {strike:g}, but its symbol's is {symbol.strike:g}"
            if not math.isclose(
                power := math.log10(abs(symbol.strike / strike) or 2), round(power)
            ):
                raise ValueError(fault)
            scale = 10 ** round(power) * self.config.files.scale.get("strike", 1)
            raise self.header.sheet.refusal(
                f"{fault}. Set files.scale.strike={scale:g}.", position.row[0]
            )
        return symbol.strike

    def _today(self, position: Position) -> date | None:
        if self.config.as_of:
            return date.fromisoformat(self.config.as_of)
        return self.cells.day(position.row, "as_of") if position.text("as_of") else None

    def _maturity(self, position: Position) -> float | None:
        """A symbol's date comes first. With no today, a count of days or years stands in."""
        cells, row, symbol = self.cells, position.row, position.symbol
        today, text = self._today(position), position.text("maturity")
        dated = bool(text) and cells.holds_date(row, "maturity")
        if symbol and dated:
            # Monthly options used to be listed under the Saturday after their last Friday.
            days = dates.readings(text, serials=True).values()
            if not any(abs((day - symbol.expiry).days) <= 1 for day in days):
                raise ValueError(
                    f"its expiry is '{text[:40]}', but its symbol's is {symbol.expiry}"
                )
        if not symbol:
            self._refuse_clash("maturity")
        try:
            if today is None and (not text or dated) and self._has_count(position):
                years = cells.years(row, "count", None)
            elif symbol and (today or dated or not text):
                years = cells.years_to(symbol.expiry, today, row)
            elif text:
                years = cells.years(row, "maturity", today)
            else:
                return None
        except ValueError as why:
            raise (why if isinstance(why, BadInput) else ValueError(f"maturity: {why}")) from None
        if years < 0:
            raise ValueError("it has expired: its maturity is in the past")
        return years

    def _has_count(self, position: Position) -> bool:
        """Whether a second column of maturities has years or days. It becomes the field `count`."""
        if not (others := self.layout.others.get("maturity")):
            return False
        self.layout.columns["count"] = others[0]
        return bool(position.text("count")) and not self.cells.holds_date(position.row, "count")

    def _quote(self, position: Position) -> float | None:
        """The quote, or else the mid of a bid and an ask that are not crossed, or else the mark."""
        if (quote := position.number("quote")) is not None:
            return quote
        bid, ask = position.number("bid"), position.number("ask")
        if bid is not None and ask and 0 <= bid <= ask:
            return (bid + ask) / 2
        return position.number("mark") or None

    def _market(self, position: Position, quote: float | None) -> dict[str, TermValue | None]:
        """Without the spot, if the row has none: another row on its underlying may."""
        market: dict[str, TermValue | None] = {}
        for name in ("spot", "rate", "dividend", "vol", *MODEL_FIELDS):
            if name not in self.model:
                continue
            value = self._own(position, name)
            if name == "vol" and isinstance(value, float):
                value = self._known_vol(position, value, quote)
            implied = name == "vol" and quote is not None and not position.sheet
            if value is not None:
                market |= {name: value} | ({CURVES[name]: None} if name in self.curves else {})
            elif name in self.curves or name in MODEL_FIELDS:
                continue
            elif implied and (position.text("quote") or name not in self.given):
                market[name] = None
            elif name in self.given:
                market[name] = self.given[name]
            elif name == "vol":
                raise self._no_vol(position)
            elif name != "spot":
                raise self.missing(name)
        return market

    def _known_vol(self, position: Position, vol: float, quote: float | None) -> float | None:
        if vol > (LARGEST_QUOTED_VOL if quote else USUAL_VOL):
            raise ValueError(
                f"vol: {position.text('vol')} is {vol:.1%} in the unit of its column, which is "
                "past the limit. If that unit is wrong, set files.scale.vol"
            )
        return vol if vol > UNKNOWN_VOL else None

    def _no_vol(self, position: Position) -> ValueError:
        for name in ("quote", "bid", "ask", "mark"):
            self._refuse_clash(name)
        if position.sheet or not {"vol", "quote", "ask", "mark"} & self.layout.columns.keys():
            return self.missing("vol")
        unknown = f"its vol of {text} means unknown" if (text := position.text("vol")) else ""
        return ValueError(f"{unknown or 'it has no vol'}, and it has no quote to imply one from")

    def _sheet(self, position: Position) -> dict[str, object]:
        """Terms come from columns that are named after them, and from one headed `terms`."""
        sheet = self.find(position.sheet or "")
        assert sheet
        row, names = position.row, {plain_name(name): name for name in sheet.terms}
        terms = {name: value for name, value in self.config.terms.items() if name in sheet.terms}
        for name, value in (
            ("strike", self._strike(position)),
            ("maturity", self._maturity(position)),
        ):
            if value is not None:
                terms[name] = value
        used = self.term_columns[row[0]] = set()
        for at, heading in self.layout.unread.items():
            stated = heading[6:] if heading.casefold().startswith("terms.") else None
            term = names.get(plain_name(stated or heading), stated)
            if term and not is_missing(text := cell(row[1], at)):
                percent = "%" * ("%" in heading and not text.endswith("%"))
                terms[term] = self._value(term, text + percent if percent else text, position)
                used.add(at)
        for text in filter(None, BETWEEN_TERMS.split(position.text("terms").strip("{} ;,"))):
            if not (pair := TERM.fullmatch(text)):
                raise ValueError(f"terms: '{text[:40]}' is not of the form NAME=VALUE")
            terms[pair[1]] = self._value(pair[1], pair[2], position)
        today = self._today(position)
        source: dict[str, object] = {"contract": position.sheet, "text": sheet.text, "terms": terms}
        source |= {"as_of": today and today.isoformat(), "dates": self.config.files.dates}
        own = dict.fromkeys(("payoff", "strike", "maturity", "steps", "lockout"))
        return own | {"exercise": "dates", "sheet": source}

    def _value(self, name: str, text: str, position: Position) -> TermValue:
        """A number, a tenor, a date, or a list of numbers in brackets."""
        parse = self.cells.parse
        try:
            if text.startswith("[") and text.endswith("]"):
                parts = re.split(r"[;\s]+" if ";" in text else r"[,\s]+", text[1:-1].strip())
                return tuple(parse(part) * self.config.files.scale.get(name, 1) for part in parts)
            if tenor := TENOR.fullmatch(text.casefold()):
                return parse(tenor[1]) * TENORS[tenor[2]]
            if is_number(text) or not dates.readings(text):
                return parse(text)
            day = dates.Dates([text], self.config.files.dates)(text)
        except ValueError as why:
            raise ValueError(f"{name}: {why}") from None
        return self.cells.years_to(day, self._today(position), position.row)
