"""Hedges of American options, term sheets and books."""

from pathlib import Path

import pytest

import qrl
from tests.expected import cases

PUT, *_, DEAR = (case["overrides"] for case in cases("american_hedge"))
SHEET = Path(__file__).parents[1] / "term_sheets" / "sheets" / "put.yaml"
MARKET = (
    "env=hedging env.objective=cvar env.cost=0.002 env.steps=6 simulator.spot=100 "
    "simulator.rate=0.05 simulator.dividend=0 simulator.vol=0.25 effort=0.2"
)
ROWS = ["put,100,0.5,-10,American", "call,110,0.25,-5,European", "put,90,1,8,American"]


@pytest.fixture
def hedge(price, file):
    def run(rows, more=""):
        path = file("\n".join(["type,strike,maturity,qty,style", *rows]))
        return price(f"{MARKET} {more}", f"book={path}")

    return run


def test_an_american_puts_ask_and_its_grid_agree_with_the_reference(price):
    found, best = price(f"{DEAR} effort=0.5"), cases("american_hedge")[-1]["value"]
    assert found.value == pytest.approx(best, abs=1e-4)
    assert found.benchmark.value == pytest.approx(best, abs=1e-5)
    assert found.value < found.metrics["whalley_wilmott"] < found.metrics["delta"]


def test_the_learned_values_delta_is_the_trees(price):
    tree = price(
        "simulator.spot=1 simulator.rate=0.06 env.maturity=0.5 env.steps=20 agent=lsm greeks=true"
    )
    sold, bought = (
        price(f"{PUT} agent=delta eval.paths=2000 env.side={side}") for side in ("sold", "bought")
    )
    assert sold.metrics["initial_hedge"] == pytest.approx(
        tree.benchmark.metrics["delta"], abs=0.003
    )
    assert bought.metrics["initial_hedge"] == pytest.approx(-sold.metrics["initial_hedge"])
    assert -bought.value < tree.value < sold.value


def test_a_put_written_as_a_sheet_asks_the_same(price):
    found = price(
        "env=hedging env.objective=entropic env.risk_aversion=10 env.cost=0.005 simulator.spot=1 "
        "simulator.rate=0.06 terms.strike=1 terms.maturity=0.5 terms.steps=20 effort=0.5",
        f"contract={SHEET}",
    )
    assert found.value == pytest.approx(cases("american_hedge")[-1]["value"], abs=1e-4)


def test_a_note_with_memory_costs_its_price_on_average_and_takes_that_memory_now(price):
    note = "contract=autocall terms.maturity=1"
    found = price(
        f"env=hedging {note} env.steps=4 agent=delta now.time_left=0.5 now.missed=1 now.spot=85"
    )
    assert found.metrics["mean_cost"] == pytest.approx(price(note).value, abs=0.06)
    assert found.metrics["shares_to_trade"] > 0.05


def test_a_book_hedged_whole_asks_no_more_than_its_rows_apart(hedge):
    assert hedge(ROWS).value < sum(hedge([row]).value for row in ROWS)


def test_an_option_with_its_own_offset_asks_nothing_and_spare_shares_are_sold(hedge):
    found = hedge([ROWS[0], "put,100,0.5,10,American", "stock,,,7,"], "agent=delta")
    assert (found.value, found.metrics["shares_to_trade"]) == (0, -7)


def test_a_leg_that_expires_closes_its_own_hedge_at_no_cost(hedge):
    forward, far = ["call,100,0.25,-1,European", "put,100,0.25,1,European"], "put,20,1,-1,European"
    found = hedge([*forward, far], "agent=delta")
    assert found.metrics["trading_costs"] == pytest.approx(0.002 * 100, rel=0.01)


def test_a_books_policy_is_saved_and_gives_todays_trade(hedge):
    trained = hedge([ROWS[0], "stock,,,-4,"])
    again = qrl.price(f"run={trained.run_dir}", "now.spot=92", "now.time_left=0.3", "now.shares=0")
    assert again.value == trained.value
    assert abs(trained.metrics["shares_to_trade"]) < 1
    assert -10 < again.metrics["shares_to_trade"] < -5.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("underlying,vol\nA,0.2\nB,0.2", "one underlying"),
        ("underlying,vol\nA,0.2\nA,0.3", "vol is 0.2 in row 2 and 0.3 in row 3.*simulator.vol"),
    ],
)
def test_a_book_that_is_not_in_one_market_is_refused(price, file, text, message):
    with pytest.raises(qrl.BadInput, match=message):
        price(
            "env=hedging env.payoff=put env.strike=100 env.maturity=1 simulator.spot=100 "
            "simulator.rate=0 simulator.dividend=0",
            f"book={file(text)}",
        )
