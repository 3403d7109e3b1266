"""How books are read. Nothing here is priced."""

import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from qrl import BadInput
from qrl.data.symbols import OptionSymbol
from qrl.launch.launch import configured

FILES = Path(__file__).parents[1] / "desk_files"
CASES = {case["file"]: case for case in json.loads((FILES / "expected.json").read_text())["cases"]}
MARKET = "as_of=2025-04-01 simulator.rate=0.04 simulator.dividend=0"
FLAT = "simulator.spot=50 simulator.vol=0.3"
PUT = "put,48,2025-06-20"


def book(path, overrides="", *more):
    return configured([f"book={path}", *MARKET.split(), *overrides.split(), *more]).contracts


@pytest.fixture
def read(file):
    return lambda text, *overrides: book(file(text), *overrides).entries


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "rows" in case])
def test_each_vendors_layout_reads_as_it_is_meant(name):
    overrides = CASES[name]["overrides"]
    today = date(2027, 1, 4) if "as_of" in overrides else date(2025, 4, 1)
    for entry, row in zip(book(FILES / name, overrides).entries, CASES[name]["rows"], strict=True):
        assert entry.error is None and entry.shares == ("stock" in row)
        found = {**entry.env, **entry.market, "units": entry.units, "stock": entry.units}
        found["style"] = entry.env.get("exercise")
        if "expiry" in (wanted := dict(row)):
            wanted["maturity"] = (date.fromisoformat(wanted.pop("expiry")) - today).days / 365
        if "vol" in wanted and found["vol"] is None:
            wanted.pop("vol")  # it is implied from the quote when the row is priced
        assert {key: found[key] for key in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "without_the_scale" in case]
)
def test_a_column_in_another_unit_is_refused_with_the_key_that_settles_it(name):
    *others, scale = CASES[name]["overrides"].split()
    with pytest.raises(BadInput, match=scale):
        book(FILES / name, " ".join(others))


def test_a_workbooks_percent_cell_is_divided_once_and_an_unsaved_formula_fails_its_row():
    assert book(FILES / "percent_cells.xlsx").entries[0].market["rate"] == 0.05
    assert "no saved value" in book(FILES / "formula_without_value.xlsx").entries[0].error


@pytest.mark.parametrize(
    ("value", "shown"), [(0.05, "0.0%"), (5, '0.0"%"'), (5, "0.0\\%"), (5, "0.0")]
)
def test_a_rate_is_what_its_cell_shows(tmp_path, value, shown):
    workbook = Workbook()
    workbook.active.append(["type", "strike", "years", "Rate (%)"])
    workbook.active.append(["put", 48, 1, value])
    workbook.active["D2"].number_format = shown
    workbook.save(tmp_path / "book.xlsx")
    assert book(tmp_path / "book.xlsx", FLAT).entries[0].market["rate"] == pytest.approx(0.05)


def test_text_in_another_encoding_is_refused_until_that_is_named():
    with pytest.raises(BadInput, match=r"not in the encoding UTF-8.*files.encoding=cp1252"):
        book(FILES / "windows_1252.csv")
    assert book(FILES / "windows_1252.csv", "files.encoding=cp1252").entries[0].id == "Société 1"


@pytest.mark.parametrize(
    ("heading", "bought", "sold"),
    [
        ("Side", "B", "S"),
        ("Position", "Long", "Short"),
        ("Whatever", "BOT", "SLD"),
        ("Action", "Buy to Open", "SELL_TO_CLOSE"),
        ("Direction", "1", "-1"),
    ],
)
def test_a_side_gives_the_sign_however_it_is_written(read, heading, bought, sold):
    rows = read(f"type,strike,expiry,qty,{heading}\n{PUT},3,{bought}\n{PUT},2,{sold}\n", FLAT)
    assert [row.units for row in rows] == [3, -2]


@pytest.mark.parametrize(
    ("columns", "rows", "key"),
    [
        ("Flag", ("B", "S"), "files.columns.side=Flag"),
        ("Open Qty", ("3", "2"), "files.columns.quantity='Open Qty'"),
        ("Price Multiplier", ("100", "10"), "files.columns.multiplier="),
        ("is_european", ("yes", "no"), "files.columns.style="),
        ("Barrier", ("", "40"), "files.ignore=Barrier"),
        ("Ccy", ("USD", "EUR"), "several currencies"),
        ("IV,Implied Vol", ("0.2,0.3", "0.2,0.3"), "files.columns.vol"),
    ],
)
def test_a_column_that_could_matter_is_refused_unless_it_is_left_out(read, columns, rows, key):
    text = "\n".join([f"type,strike,expiry,{columns}", *(f"{PUT},{row}" for row in rows)])
    market = "simulator.spot=50" if "IV" in columns else FLAT
    with pytest.raises(BadInput, match=key):
        read(text, market)
    left = read(text, market, f"files.ignore={columns.split(',')[0]}")
    assert [(row.error, row.units) for row in left] == [(None, 1), (None, 1)]


@pytest.mark.parametrize(
    ("columns", "cells", "reason"),
    [
        ("side,qty", "Buy,-3", "bought, but its quantity is -3"),
        ("side,qty", "Assigned,3", "neither a purchase nor a sale"),
        ("style", "Bermudan", "neither American nor European"),
        ("asset class", "FUT", "neither an option nor shares"),
        ("symbol", "ABC250620C00048000", "both call and put"),
        ("symbol", "ABC250620P00047000", "its symbol's is 47"),
        ("symbol", "ABC250718P00048000", "its symbol's is 2025-07-18"),
        ("symbol", "ABC1  250620P00048000", "adjusted contract"),
    ],
)
def test_a_row_that_contradicts_itself_or_is_no_plain_option_fails(read, columns, cells, reason):
    assert reason in read(f"type,strike,expiry,{columns}\n{PUT},{cells}\n", FLAT)[0].error


def test_any_layout_reads_with_the_keys_and_the_message_leads_to_them(read):
    text = "Flavour,Level,Ends,IVMean,Px (c)\nP,48000,2025-06-20,31.5,5120\n"
    keys = []
    for asked, answer in [
        ("files.columns.payoff", "files.columns.payoff=Flavour"),
        ("files.columns.strike", "files.columns.strike=Level"),
        ("files.columns.maturity", "files.columns.maturity=3"),
        ("files.columns.vol", "files.columns.vol=ivmean"),
        ("files.scale.vol", "files.scale.vol=0.01"),
    ]:
        if len(keys) > 1:
            with pytest.raises(BadInput, match=asked):
                read(text, "", *keys)
        keys.append(answer)
    with pytest.raises(BadInput, match=r"files.scale.strike=0.001"):
        read(text, "simulator.spot=51", *keys)
    (row,) = read(
        text, "files.scale.strike=1e-3 files.scale.spot=0.01", "files.columns.spot=Px (c)", *keys
    )
    assert (row.env["strike"], row.market["spot"], row.market["vol"]) == (48, 51.2, 0.315)


def test_a_columns_unit_holds_for_all_its_rows(read):
    head = "type,strike,expiry,bid,ask,iv\n"
    rows = read(
        head + "".join(f"{PUT},1,2,{vol}\n" for vol in (0.3, 0.4, 12.875, 0, 1e-5)),
        "simulator.spot=50",
    )
    assert [row.market["vol"] for row in rows] == [0.3, 0.4, 12.875, None, None]
    assert rows[3].prices == {"quote": 1.5}
    assert "means unknown" in read(f"{head}{PUT},0,0,0\n", "simulator.spot=50")[0].error
    with pytest.raises(BadInput, match=r"files.scale.rate"):
        read(f"type,strike,expiry,rate\n{PUT},0.1\n{PUT},4.5\n", FLAT)


@pytest.mark.parametrize(
    ("head", "keys"),
    [
        ("call_bid,call_ask,strike,put_bid,put_ask", ""),
        ("[C_BID],[C_ASK],[STRIKE],[P_BID],[P_ASK]", ""),
        ("CALLS,,,PUTS,\nBid,Ask,Strike,Bid,Ask", ""),
        ("Bid,Ask,Strike,Bid.1,Ask.1", "files.first=call"),
    ],
)
def test_calls_and_puts_side_by_side_are_two_rows(file, head, keys):
    found = book(
        file(f"{head}\n3,4,48,1,2\n-,-,60,10,11\n"), f"simulator.spot=50 env.maturity=1 {keys}"
    )
    rows = [(row.env["payoff"], row.env["strike"], row.prices["quote"]) for row in found.entries]
    assert rows == [("call", 48, 3.5), ("put", 48, 1.5), ("put", 60, 10.5)]
    assert "left out" in found.notes[-1]


def test_sides_that_nothing_names_are_asked_about(read):
    with pytest.raises(BadInput, match=r"files.first"):
        read("Bid,Ask,Strike,Bid,Ask\n3,4,48,1,2\n", "simulator.spot=50 env.maturity=1")


def test_columns_that_clash_matter_only_where_their_field_is_needed(read):
    text = (
        "type,strike,expiry,dte,symbol,ticker,best bid,bid price,ask,vol\n" + f"{PUT},80,A,B,1,2,3,"
    )
    assert read(f"{text}0.3\n", "simulator.spot=50")[0].error is None
    with pytest.raises(BadInput, match=r"files.columns.bid"):
        read(f"{text}\n", "simulator.spot=50")


def test_options_take_the_spot_from_the_shares_and_no_row_is_dropped_silently(file):
    text = "Symbol,Qty,Mark\nABC,100,51.2\n.ABC250620P47.5,-1,1.1\nCash & Co,,9\nTotal,99,\n"
    found = book(file(text))
    assert [(row.units, row.market["spot"]) for row in found.entries] == [(100, 51.2), (-100, 51.2)]
    assert "4 ('Cash & Co'), 5 ('Total')" in found.notes[-1]


def test_one_typed_spot_cannot_serve_several_underlyings(read):
    with pytest.raises(BadInput, match=r"on ABC, XYZ"):
        read("Symbol,Qty\nABC250620P00048000,1\nXYZ250620P00048000,1\n", FLAT)


def test_a_sheets_terms_come_from_columns_and_from_the_command(read):
    text = "contract,Barrier,terms,expiry\nknock_out_put,120,strike=95; steps=4,6M\n"
    text += "autocall,,,\nno.yaml,,,1\n"
    first, second, third = read(text, f"{FLAT} terms.coupon=3")
    assert first.env["sheet"]["terms"] == {
        "maturity": 0.5,
        "barrier": 120,
        "strike": 95,
        "steps": 4,
    }
    assert second.env["sheet"]["terms"] == {"coupon": 3}
    assert "no.yaml cannot be opened" in third.error


@given(
    st.from_regex("[A-Z]{1,6}", fullmatch=True),
    st.dates(date(2000, 1, 1), date(2099, 1, 1)),
    st.integers(1, 10**8 - 1),
    st.sampled_from(["{:6}{}", "{}{}", "O:{}{}"]),
)
def test_an_occ_symbol_reads_back(root, expiry, thousandths, form):
    symbol = OptionSymbol.of(form.format(root, f"{expiry:%y%m%d}P{thousandths:08}"))
    assert (symbol.root, symbol.expiry, symbol.strike) == (root, expiry, thousandths / 1000)


def history(name, *overrides):
    return configured([f"simulator.file={FILES / name}", *overrides]).simulator


def test_a_historys_year_is_as_long_as_its_rows_say():
    assert history("fx_sunday_bars.csv").fit["annual_vol"] == pytest.approx(0.1002, abs=2e-4)


def test_a_jump_in_a_history_is_refused_until_it_is_accepted():
    with pytest.raises(BadInput, match=r"row \d+: .*simulator.allow_jumps=true"):
        history("one_price_x100.csv")
    assert history("one_price_x100.csv", "simulator.allow_jumps=true").fit["annual_vol"] > 3


def test_a_long_history_gives_the_ticker_that_is_asked_for():
    with pytest.raises(BadInput, match=r"simulator.column to one of 'AAA', 'BBB'"):
        history("long_two_tickers.csv")
    found = history("long_two_tickers.csv", "simulator.column=BBB")
    assert found.fit["annual_vol"] == pytest.approx(0.52582, abs=1e-5)
