import json
from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from qrl import BadInput
from qrl.config.fields import parse
from qrl.config.files import FilesConfig
from qrl.data.dates import Dates
from qrl.data.logs import read_log
from qrl.data.numbers import Numbers
from qrl.data.price_files import read_history
from tests.building import PRICE_FILES

UNTOLD = parse(FilesConfig, {})
LINES = (PRICE_FILES / "plain.csv").read_text().splitlines()
ROWS = [(date.fromisoformat(line[:10]), float(line[11:])) for line in LINES[1:]]


def read(path, column=None, since=None, files=UNTOLD):
    return read_history(path, column, since, files)


@pytest.mark.parametrize("path", sorted(PRICE_FILES.glob("*.csv")), ids=lambda path: path.stem)
def test_each_vendors_layout_reads_as_the_same_series(path):
    expected, found = (
        json.loads((PRICE_FILES / "expected.json").read_text()),
        read(path).summary(252),
    )
    assert all(found[key] == expected[key] for key in ("rows", "first_date", "last_date"))
    assert found["annual_vol"] == pytest.approx(expected["annual_vol"], abs=1e-6)


def german(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("", lambda day, price: f"{day},{price}"),
        ("sep=;\nKurse\n\nDatum;Kurs\n", lambda day, price: f"{day:%d.%m.%y};{german(price)} €"),
        ("Close\tDate\n", lambda day, price: f"{price}\t{day:%d-%b-%y}\n\t"),
        (
            "As of,2023-02-24,3\nDATE,LAST\n",
            lambda day, price: f'"{day:%b %d, %Y}","${price:,.2f}"',
        ),
        ("n,date,close\n", lambda day, price: f"7,{day:%Y%m%d},{price}"),
        ("date,close\n", lambda day, price: f"{(day - date(1899, 12, 30)).days},{price}"),
        ("date,close\n", lambda day, price: f"{day} 00:00:00-05:00,{price}\n{day},{price}"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(file, head, row):
    text = head + "\r\n".join(row(*each) for each in ROWS) + "\r\nSource: a vendor\r\n"
    assert read(file(text)) == read(PRICE_FILES / "plain.csv")


def test_a_workbook_reads_as_the_clean_file(tmp_path):
    book = Workbook()
    book.active.append(["About these prices"])
    sheet = book.create_sheet("Prices")
    for row in [
        ["Date", "Close"],
        *([datetime(*day.timetuple()[:3]), price] for day, price in ROWS),
    ]:
        sheet.append(row)
    book.save(tmp_path / "prices.xlsx")
    assert read(tmp_path / "prices.xlsx") == read(PRICE_FILES / "plain.csv")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*LINES[:9], "2022-01-13,0", *LINES[10:]], "row 10: the price 0 is not positive"),
        ([*LINES[:9], "2022-01-13,abc", *LINES[10:]], "row 10: 'abc' is not a number"),
        ([LINES[0], "2022-01-03,#DIV/0!", *LINES[2:]], "row 2: '#DIV/0!' is not a number"),
        ([*LINES[:9], "2022-13-45,5", *LINES[10:]], "row 10: .* is not a date"),
        ([*LINES, "2022-01-04,7"], "row 302: 2022-01-04 has the price 7, but 1205.05 in row 3"),
        (LINES[:50], "too few rows: 49"),
        (LINES[:1] + LINES[1::5], "must be daily"),
        (LINES[:20] + LINES[60:], "simulator.since=2022-03-25"),
        (
            ["date,AAA,BBB", *(f"{line},5{n}" for n, line in enumerate(LINES[1:]))],
            "simulator.column to one of 'AAA', 'BBB'",
        ),
        (["date,close", *(f"0{n}/0{n + 1}/2022,{n}" for n in range(1, 9))], "files.dates"),
        (
            ["date;close", *(f"{day};1,{n + 100}" for n, (day, _) in enumerate(ROWS))],
            "files.decimal",
        ),
        (
            ["date,close", *(line.replace(".", ",") for line in LINES[1:])],
            "more cells than its header",
        ),
        (["nothing here"], "no column of dates"),
    ],
)
def test_a_history_that_cannot_be_trusted_is_refused_with_the_row_or_the_key(file, lines, message):
    with pytest.raises(BadInput, match=message):
        read(file("\n".join(lines)))


def test_the_keys_settle_what_they_are_named_for(file):
    two = file("\n".join(["date,AAA,BBB", *(f"{line},5{n}" for n, line in enumerate(LINES[1:]))]))
    assert read(two, column="aaa") == read(PRICE_FILES / "plain.csv")
    assert read(file("\n".join(LINES[:20] + LINES[60:])), since="2022-03-25").days[0] == date(
        2022, 3, 25
    )


@given(
    st.integers(-(10**10), 10**10),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "$ {}", "{} EUR"]),
)
def test_a_number_reads_back_in_any_locale(cents, marks, dressed):
    text = dressed.format(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)))
    assert Numbers([text], ";", None)(text) == pytest.approx(cents / 100)


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%a, %b %d %Y", "%Y%m%d"]),
)
def test_a_date_that_can_mean_one_day_only_reads_as_that(day, style):
    assert Dates([day.strftime(style)], None)(day.strftime(style)) == day


def log_lines(paths=120):
    prices = np.exp(np.random.default_rng(0).normal(0, 0.05, (paths, 3)).cumsum(1))
    return [
        "path,step,price,position",
        *(
            f"{p},{t},{prices[p, t]:.5f},{'' if t == 2 else -0.5}"
            for p in range(paths)
            for t in range(3)
        ),
    ]


def test_a_log_reads_the_same_in_any_order(file):
    lines = log_lines()
    ordered, shuffled = (
        read_log(file("\n".join(lines[:1] + rows)), UNTOLD) for rows in (lines[1:], lines[:0:-1])
    )
    assert ordered.prices.shape == (3, 120)
    assert np.array_equal(ordered.prices, shuffled.prices)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (log_lines(20), "20 paths"),
        (log_lines()[:-1], "lacks some of the 3 steps"),
        ([*log_lines(), "5,1,1,0"], "row 362: this step of this path has been given before"),
        ([*log_lines(), "900,0,-1,0"], "not positive"),
        (
            [
                "path,step,price,position",
                *(f"{p},{t},{t + 1},0" for p in range(120) for t in range(3)),
            ],
            "move alike",
        ),
        (["path,step,price", "0,0,1"], "no column for position"),
    ],
)
def test_a_log_that_cannot_support_the_fit_is_refused(file, lines, message):
    with pytest.raises(BadInput, match=message):
        read_log(file("\n".join(lines)), UNTOLD)
