import csv
import random
from pathlib import Path

import pytest
from openpyxl import Workbook

import qrl
from studies.contracts import book as random_book
from tests.expected import cases, holds

HEADER = "id,payoff,spot,strike,maturity,rate,dividend,vol"
CLEAN = (
    f"{HEADER},quantity\nA,put,1200.5,1250,0.2,0.06,0,0.2,10\n"
    "B,call,100,95,0.4,0.01,0.045,0.35,-3\n"
)


def rows(path, *overrides):
    return qrl.rows(qrl.price(f"book={path}", *overrides))


def test_a_mixed_book_is_right_row_by_row_in_order_and_in_total(file):
    path = file(random_book(random.Random(1), 30))
    total = qrl.price(f"book={path}")
    found = qrl.rows(total)
    assert [row.id for row in found] == [f"c{n}" for n in range(30)]
    for row in found:
        assert holds(row, row.benchmark.value, row.benchmark.error)
        assert abs(row.value - row.benchmark.value) < 2e-5 * row.config["env"]["strike"]
    assert total.value == pytest.approx(sum(row.value for row in found))
    assert abs(total.value - total.benchmark.value) < 3.3 * total.stderr + 1e-3
    assert total.interval[0] < total.value < total.interval[1] < total.value + 0.01


@pytest.mark.parametrize(
    "text",
    [
        "My book\n\nImplied Vol;Div Yld;RATE;Expiry;Strike;Spot;P/C;Qty;Trade ID;Desk\n"
        "20%;0;6 %;14.03.2025;1.250,00;1.200,50;P;10;A;x\n;;;\n"
        "35%;4,5%;1%;26.05.2025;95;100;Call;(3);B;y\nTotal;;;;1.345;;;7;\n",
        "ID\tType\tS\tK\tDays\tRate (%)\tq\tVol (%)\tQuantity\n"
        'A\tPUT\t"$1,200.50"\t1250\t73\t6\t0\t20\t10\nB\tc\t100\t95\t146\t1\t0.045\t35\t-3\n',
    ],
)
def test_a_book_as_a_desk_keeps_it_prices_as_the_clean_one(file, text):
    found, clean = rows(file(text), "as_of=2024-12-31"), rows(file(CLEAN))
    assert [(row.id, row.metrics["quantity"]) for row in found] == [("A", 10), ("B", -3)]
    assert [row.value for row in found] == pytest.approx([row.value for row in clean], rel=1e-6)


def test_a_workbook_is_read_and_left_as_it_was(tmp_path, file):
    book, path = Workbook(), tmp_path / "book.xlsx"
    for line in CLEAN.splitlines():
        book.active.append(
            [float(text) if text[-1].isdigit() else text for text in line.split(",")] + ["note"]
        )
    book.save(path)
    before, total = path.read_bytes(), qrl.price(f"book={path}")
    assert total.value == qrl.price(f"book={file(CLEAN)}").value
    assert "Columns that were ignored: note." in total.notes
    assert path.read_bytes() == before


def test_a_missing_market_column_comes_only_from_an_override(file):
    path = file("id,payoff,spot,strike,maturity,dividend,vol\nA,put,36,40,1,0,0.2\n")
    with pytest.raises(qrl.BadInput, match=r"no rate column.*simulator\.rate"):
        rows(path)
    assert rows(path, "simulator.rate=0.06")[0].value == pytest.approx(4.4778, abs=5e-4)


@pytest.mark.parametrize(
    ("expiry", "message"), [("2025-03-14", "as_of"), ("03/04/2025", "files.dates")]
)
def test_an_expiry_that_needs_a_key_asks_for_it(file, expiry, message):
    with pytest.raises(qrl.BadInput, match=message):
        rows(file(f"{HEADER}\nA,put,36,40,{expiry},0.06,0,0.2\n"))


def test_a_bad_row_gets_its_reason_and_the_others_their_prices(file):
    bad = {
        "a,put,36,40,1,0.06,0,20": "20 is 2000.0% in the unit of its column",
        "b,straddle,36,40,1,0.06,0,0.2": "neither a put nor a call",
        "c,put,-36,40,1,0.06,0,0.2": "spot must be",
        "d,put,36,40,1,,0,0.2": "no rate",
        "e,put,36,40,1,0,06,0,0.2": "more cells",
    }
    total = qrl.price(f"book={file(chr(10).join([HEADER, *bad, '=1+1,put,36,40,1,0.06,0,0.2']))}")
    *failed, good = qrl.rows(total)
    for number, (row, reason) in enumerate(zip(failed, bad.values(), strict=True), 2):
        assert row.error.startswith(f"row {number}: ") and reason in row.error
    assert (good.id, total.value) == ("=1+1", good.value)
    assert "5 have no price" in total.breach
    assert (
        list(csv.DictReader(Path(total.run_dir, "book.csv").read_text().splitlines()))[5]["id"]
        == "'=1+1"
    )


def test_quotes_give_vols_and_check_prices_pass_or_fail(file):
    quoted, impossible = (case["row"] for case in cases("desk")[3:])
    lines = [
        ",".join([*quoted, "vol", "check_price"]),
        *(",".join(map(str, row.values())) for row in (quoted, impossible)),
    ]
    lines += [f"put,36,40,0.06,0,1,,0.2,{theirs}" for theirs in (4.487, 4.44)]
    implied, refused, passed, failed = rows(file("\n".join(lines)))
    assert implied.metrics["implied_vol"] == pytest.approx(
        cases("desk")[3]["implied_vol"], abs=1e-4
    )
    assert implied.metrics["continuous_exercise"] == pytest.approx(quoted["quote"], abs=1e-5)
    assert "intrinsic" in refused.error
    assert (passed.metrics["check_passed"], passed.breach, failed.metrics["check_passed"]) == (
        True,
        None,
        False,
    )


def test_a_book_takes_each_underlyings_cash_dividends(file):
    lines = [f"{name},call,100,100,1,0,0,0.2,{name}" for name in ("abc", "other", "two")]
    dividends = file(
        "Ticker,Ex-Date,Amount\nABC,2025-07-02,20\nABC,2024-07-02,20\ntwo,2025-03-01,1\ntwo,2025-09-01,1\n"
    )
    paying, plain, two = rows(
        file("\n".join([f"{HEADER},underlying", *lines])),
        f"dividends={dividends}",
        "as_of=2025-01-01",
    )
    assert holds(paying, cases("desk")[2]["value"], 0.001)
    assert holds(two, two.benchmark.value, two.benchmark.error)
    assert (plain.value, two.metrics["dates"]) == (pytest.approx(7.9656, abs=1e-3), 52)


def test_a_batch_has_each_rows_own_greeks(file):
    for row in rows(
        file(f"{HEADER}\nA,put,36,40,1,0.06,0,0.2\nB,put,210,200,0.3,0.03,0.01,0.4\n"),
        "greeks=true",
    ):
        assert row.metrics["delta"] == pytest.approx(row.benchmark.metrics["delta"], abs=0.005)
        for name in ("gamma", "vega", "rho"):
            assert row.metrics[name] == pytest.approx(row.benchmark.metrics[name], rel=0.05)


@pytest.mark.parametrize(
    "setting", ["agent=dqn effort=0.2", "agent=fqi", "env.exercise=continuous"]
)
def test_a_book_takes_another_agent_or_continuous_exercise(file, setting):
    for row in rows(file(CLEAN + "C,put,36,40,0.5,0.06,0,0.2,1\n"), *setting.split()):
        assert abs(row.value - row.benchmark.value) < 1e-4 * row.config["env"]["strike"]


DESK = Path(__file__).parents[1] / "desk_files"
TODAY = ("simulator.rate=0.04", "simulator.dividend=0")


def lines_of(total, name):
    return list(csv.DictReader(Path(total.run_dir, name).read_text().splitlines()))


def test_a_bought_and_a_sold_call_cancel_exactly():
    market = ("as_of=2025-04-01", "simulator.spot=51.2", "simulator.vol=0.3", *TODAY)
    total = qrl.price(f"book={DESK / 'side_unsigned.csv'}", *market)
    assert (total.value, total.stderr) == (40 * 51.2, 0)


def test_positions_add_up_each_underlying_and_the_screen_fits_100_columns(cli):
    book = f"book={DESK / 'multiplier_and_style.csv'}"
    done = cli("price", book, "as_of=2027-01-04", *TODAY, "greeks=true", "hydra.run.dir=out")
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert "vega/pt" in done.stdout and "theta/day" in done.stdout
    total = qrl.Result.from_json(Path("out/result.json").read_text())
    put, call, _, european, shares = qrl.rows(total)
    assert european.metrics["implied_vol"] == pytest.approx(0.1811, abs=1e-4)
    first, *others = lines_of(total, "positions.csv")
    assert [line["underlying"] for line in others] == ["QQB", "QQX"]
    for name in ("delta", "gamma", "vega", "theta", "rho"):
        held = -1000 * put.metrics[name] + 500 * call.metrics[name] + 300 * shares.metrics[name]
        assert float(first[name]) == pytest.approx(held)
    assert float(first["shares_to_trade"]) == -float(first["delta"])


def test_an_underlying_with_a_failed_row_gets_no_trade(file):
    text = f"{HEADER},ticker\nA,put,36,40,1,0,0,0.2,X\nB,put,36,-4,1,0,0,0.2,X\n"
    (line,) = lines_of(qrl.price(f"book={file(text)}", "greeks=true"), "positions.csv")
    assert line["shares_to_trade"] == line["value"] == "" and "no price" in line["error"]


@pytest.mark.parametrize(
    "market",
    [
        "simulator=heston simulator.rate=0.03 simulator.v0=0.09 effort=0.3",
        "simulator.zero_rates=[[0.1,0.01],[1,0.06]] simulator.term_vols=[[0.1,0.3],[1,0.2]]",
    ],
)
def test_a_row_under_another_model_or_curves_is_its_own_single_run(file, price, market):
    keys = f"{market} simulator.spot=100 simulator.dividend=0 env.steps=4"
    (row,) = rows(file("type,strike,t\nput,105,0.5\n"), *keys.split())
    alone = price(f"{keys} env.strike=105 env.maturity=0.5 agent=lsm eval.paths=64")
    assert holds(row, alone.benchmark.value, alone.benchmark.error)


def test_a_row_may_name_a_sheet_and_its_terms(file, price):
    text = "contract,type,barrier,strike,t,qty\nknock_out_put,,105,,,2\n,put,,100,1,1\n"
    market = "simulator.spot=100 simulator.vol=0.2 simulator.rate=0.05 simulator.dividend=0"
    sheet, put = rows(file(text), *market.split(), "terms.steps=5")
    alone = price("contract=knock_out_put terms.barrier=105 terms.steps=5")
    assert holds(sheet, alone.value, 3 * alone.stderr) and sheet.value < put.value - 1


def test_a_long_books_quick_passes_keep_the_promise(file):
    for row in rows(file(random_book(random.Random(2), 120))):
        assert holds(row, row.benchmark.value, row.benchmark.error)
        assert abs(row.value - row.benchmark.value) < 1e-4 * row.config["env"]["strike"]


def test_a_sweep_shows_the_greeks():
    table = qrl.compare("agent=lsm", "env.steps=4", "greeks=true", "simulator.vol=0.2,0.3").table
    vegas = [row["vega"] for row in table.record()["rows"]]
    assert vegas == pytest.approx([37.5, 38], abs=1)
