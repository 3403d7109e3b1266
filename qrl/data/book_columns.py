"""Which columns of a book hold what: by the files.columns keys, their headings and their cells."""

from collections import Counter
from dataclasses import dataclass, field

from qrl.config.files import MODEL_FIELDS, NUMBER_FIELDS, FilesConfig
from qrl.data.headers import (
    KINDS,
    Header,
    best_of,
    headed,
    plain_name,
    quoted,
    ranked,
    without_kind,
)
from qrl.data.numbers import is_missing
from qrl.data.sheets import Row, cell
from qrl.data.symbols import OptionSymbol
from qrl.data.words import CODES, facts_of

UNDERLYING = (
    "underlyingsymbol underlyingticker underlier undsymbol undticker | ticker root | stock asset"
)
MATURITY = (
    "expiry expiration expirydate expirationdate expdate maturitydate expiredate expirydt exp | "
    "t tenor ttm years timetomaturity timetoexpiry timetoexpiration maturityyears yearstoexpiry "
    "yearstomaturity days dte daystoexpiry daystoexpiration daystomaturity | exdate"
)
NAMES = {
    "payoff": "type optiontype putcall callput pc cp putorcall callorput right kind cpflag "
    "opttype optiontyp",
    "spot": "s s0 spotprice underlyingprice stockprice undprice undpx underlyingspot shareprice "
    "underlyinglast underlyinglastprice undlast underlyingmark underlyingclose underlyingvalue",
    "strike": "k strikeprice exerciseprice strikepx strikepr",
    "maturity": MATURITY,
    "rate": "r riskfreerate riskfree interestrate interest rfr rf intrate",
    "dividend": "q div divyld divyield dividendyield dividendyld dividendrate yield",
    "vol": "sigma impliedvol impliedvolatility iv implvol impvol ivol implvolatility | volatility",
    "quantity": "qty position pos netposition netqty contracts lots units | size",
    "id": "tradeid contractid dealid optionid positionid identifier ref reference | trade name",
    "side": "buysell bs longshort ls direction action boughtsold buyorsell",
    "multiplier": "mult contractmultiplier contractsize lotsize marketlot sharespercontract "
    "pointvalue",
    "style": "exercisestyle exercisetype optionstyle exercise exstyle ae amereuro",
    "instrument": "assetclass assettype assetcategory sectype securitytype instrumenttype "
    "producttype",
    "underlying": UNDERLYING,
    "symbol": "optionsymbol contractsymbol occsymbol osisymbol occ osi localsymbol",
    "quote": "marketprice mktprice optionprice premium mid midprice marketquote quotedprice",
    "bid": "bidprice bestbid bidpx",
    "ask": "askprice bestask askpx offer offerprice bestoffer",
    "mark": "markprice markpx",
    "check_price": "vendorprice frontofficeprice foprice check",
    "currency": "ccy currencyprimary",
    "as_of": "asofdate quotedate datadate valuationdate pricingdate",
    "contract": "termsheet sheet",
    "terms": "",
} | {name: f"simulator{name}" for name in MODEL_FIELDS}
WORDED = tuple(CODES)  # the fields whose cells are words, which several columns may share
SAMPLE = 2000  # rows, spread over the file, that a column's kind is judged by


@dataclass
class Layout:
    """How to read a contract from a row. A chain with calls and puts side by side has two."""

    headings: dict[int, str]
    payoff: str | None = None  # of such a side
    own: list[int] = field(default_factory=list)  # the columns that the other side lacks
    columns: dict[str, int] = field(default_factory=dict)
    others: dict[str, list[int]] = field(default_factory=dict)  # each field's weaker claims
    clashes: dict[str, list[int]] = field(default_factory=dict)
    words: dict[int, str] = field(default_factory=dict)  # with the field that each is headed as
    symbols: list[int] = field(default_factory=list)  # columns with OCC symbols in them

    @property
    def unread(self) -> dict[int, str]:
        used = {*self.columns.values(), *self.words, *self.symbols}
        return {at: text for at, text in self.headings.items() if at not in used}


def layouts(header: Header, rows: list[Row], files: FilesConfig) -> list[Layout]:
    sample = rows[:: len(rows) // SAMPLE + 1]
    headings = header.headings(files)
    texts = {
        at: Counter(text for row in sample if not is_missing(text := cell(row[1], at)))
        for at in headings
    }
    sides = _sides(header, headings, texts, files) or [Layout(headings)]
    for name, text in files.columns.items():
        if name in NAMES and not any(_named(text, header, side) for side in sides):
            raise header.sheet.refusal(
                f"files.columns.{name}={text} is none of its columns: {quoted(header.cells)}."
            )
    for side in sides:
        _assign(side, header, rows, texts, files)
    return sides


def _named(text: str, header: Header, side: Layout) -> list[int]:
    return headed(text, side.headings) or headed(text, {at: header.cells[at] for at in side.own})


def _assign(
    side: Layout,
    header: Header,
    rows: list[Row],
    texts: dict[int, Counter[str]],
    files: FilesConfig,
) -> None:
    side.symbols = [at for at in side.headings if any(map(OptionSymbol.of, texts[at]))]
    named = {at for text in files.columns.values() for at in _named(text, header, side)}
    said = {at: facts for at in side.headings.keys() - named if (facts := _said(texts[at]))}
    claims = header.columns(NAMES, files, side.headings)
    claims |= {
        name: [(0, at) for at in _named(text, header, side)]
        for name, text in files.columns.items()
        if name in NAMES and _named(text, header, side)
    }
    if chosen := files.columns.get("symbol"):
        side.symbols = _named(chosen, header, side)
    for name, found in claims.items():
        if name in WORDED:
            side.words |= {at: name for _, at in found}
            continue
        if name in NUMBER_FIELDS:  # a Position may be Long or Short, and a Size may be blank
            found = [(rank, at) for rank, at in found if at not in said]
            found = [(rank, at) for rank, at in found if texts[at]] or found
        if not found:
            continue
        best = best_of(found)
        differ = any(cell(row[1], at) != cell(row[1], best[0]) for row in rows for at in best[1:])
        if differ and name not in ("id", "underlying", "symbol"):
            side.clashes[name] = best
        else:
            side.columns[name], side.others[name] = best[0], [at for _, at in found[1:]]

    # Words that can only be a side, a style or a payoff count under any heading.
    names = {side.columns.get(name) for name in ("id", "underlying", "symbol", "contract")}
    wanted = {"side", "style"} - files.columns.keys()
    if not (side.payoff or side.symbols or "payoff" in files.columns):
        wanted.add("payoff")
    for at, facts in said.items():
        if facts & wanted and at not in names:
            side.words.setdefault(at, "")
    for at, name in side.words.items():
        if name and texts[at].keys() - {"S", "s"} and _are_codes(texts[at], "payoff"):
            side.words[at] = name if at in named else "payoff"  # a Side may be C or P


def _said(texts: Counter[str]) -> set[str]:
    """The facts that a column's words give, if at least half of its cells give some."""
    known = {text: facts for text in texts if (facts := facts_of(text))}
    if 2 * sum(texts[text] for text in known) < texts.total():
        return set()
    return {fact for facts in known.values() for fact in facts}


def _are_codes(texts: Counter[str], name: str) -> bool:
    return all(text.casefold() in CODES[name] for text in texts)


def _sides(
    header: Header, headings: dict[int, str], texts: dict[int, Counter[str]], files: FilesConfig
) -> list[Layout]:
    """The calls' and the puts' columns, if the file has them side by side."""
    split = {at: without_kind(text) for at, text in headings.items()}
    calls, puts = (
        {rest for each, rest in split.values() if each == kind} for kind in ("call", "put")
    )
    if calls & puts - {"call", "put"}:
        kinds = {at: kind for at, (kind, _) in split.items()}
        headings = {at: rest for at, (_, rest) in split.items()}
    elif not (kinds := _by_place(header, headings, texts, files)):
        return []
    return [
        Layout(
            {at: text for at, text in headings.items() if kinds.get(at) in (None, kind)},
            kind,
            [at for at in headings if kinds.get(at) == kind],
        )
        for kind in dict.fromkeys(filter(None, kinds.values()))
    ]


def _by_place(
    header: Header, headings: dict[int, str], texts: dict[int, Counter[str]], files: FilesConfig
) -> dict[int, str | None]:
    """Where the two sides repeat the same headings: which side each such column is on."""
    places: dict[str, list[int]] = {}
    for at, text in headings.items():
        # pandas tells repeated headings apart by a .1 after the second.
        places.setdefault(plain_name(text.removesuffix(".1")), []).append(at)
    pairs = {name: found for name, found in places.items() if name and len(found) == 2}
    known = ranked(NAMES)
    repeated = {known[name][0] for name in pairs if name in known}
    if not repeated & {"bid", "ask", "mark", "quote", "vol", "symbol"} and not files.first:
        return {}
    marks: dict[int, str | None] = {}
    for at, text in headings.items():
        symbols = {each.payoff for each in map(OptionSymbol.of, texts[at]) if each}
        if len(symbols) == 1:
            marks[at] = symbols.pop()
        elif len(name := plain_name(text)) > 1 and name in KINDS:
            marks[at] = KINDS[name]
    above = [KINDS[name] for name in map(plain_name, header.above) if name in KINDS]
    order = list(dict.fromkeys([*marks.values(), *above]))
    if files.first:
        order = [files.first, "put" if files.first == "call" else "call"]
    elif len(order) < 2:
        typed = any(known.get(name, ("",))[0] == "payoff" for name in places)
        if typed or marks or repeated <= files.columns.keys():
            return {}
        raise header.sheet.refusal(
            "its headings come twice, as if calls and puts were side by side. Say which are on "
            "the left with files.first=call or files.first=put.",
            header.row,
        )
    for found in pairs.values():
        headings[found[1]] = headings[found[0]]
        marks |= zip(found, order, strict=True)
    return dict(sorted(marks.items()))
