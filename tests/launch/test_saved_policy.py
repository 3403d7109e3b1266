"""A saved policy is held to what its own file says that it learned."""

from pathlib import Path

import pytest

import qrl
from tests.building import HISTORY

QUICK = "agent=lsm env.steps=3 eval.paths=200 effort=0.1"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "asked"),
    [
        ("payoff: put", "payoff: call", ""),
        ("maturity: 1.0", "maturity: 2.0", ""),
        ("cells: 40", "cells: 9", ""),
        ("strike: 100.0", "strike: 120.0", "now.spot=95"),
        ("vol: 0.2", "vol: 0.4", "now.spot=95"),
    ],
)
def test_an_edited_config_does_not_change_what_a_policy_learned(price, old, new, asked):
    folder = price(QUICK).run_dir
    edit(Path(folder, "config.yaml"), old, new)
    with pytest.raises(qrl.BadInput, match=f"was learned with .*{old.partition(':')[0]}="):
        price(f"run={folder} {asked}")


def test_a_valuation_in_another_market_advises_only_in_the_market_that_was_learned(price):
    moved = price(f"run={price(QUICK).run_dir} simulator.vol=0.4").run_dir
    with pytest.raises(qrl.BadInput, match=r"learned with simulator\.vol=0\.2"):
        price(f"run={moved} now.spot=95")
    assert price(f"run={moved} now.spot=100 simulator.vol=0.2").metrics["exercise_now"] is False


def test_a_policy_gives_no_advice_on_edited_prices(price):
    folder = price(f"{HISTORY} {QUICK} env.maturity=0.02").run_dir
    assert "exercise_now" in price(f"run={folder} now.time_left=0.0198").metrics
    prices = Path(folder, "prices.csv")
    edit(prices, prices.read_text().splitlines()[5] + "\n", "")
    with pytest.raises(qrl.BadInput, match="other prices"):
        price(f"run={folder} now.time_left=0.0198")
