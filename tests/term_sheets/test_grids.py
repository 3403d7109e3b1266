"""The grids reproduce values that were found by other methods."""

from dataclasses import replace

import pytest

from tests.expected import cases
from tests.term_sheets import grids

CASES = cases("term_sheets")
ASIANS = [case for case in CASES if "asian_call" in case["overrides"]]
QUICK = [case for case in CASES if case not in ASIANS[1:]]  # an Asian takes seconds


def parse(overrides):
    """The grid function, the market and the terms that a string of overrides names."""
    words = dict(word.split("=") for word in overrides.split())
    contract = getattr(grids, words.pop("contract"))
    sections = {"simulator": {}, "terms": {}}
    for key, number in words.items():
        section, name = key.split(".")
        sections[section][name] = float(number)
    return contract, grids.Market(**sections["simulator"]), sections["terms"]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case["overrides"])
def test_the_grids_give_the_references(case):
    contract, market, terms = parse(case["overrides"])
    precision = case.get("precision", 2e-4)
    assert contract(market, **terms) == pytest.approx(case["value"], abs=precision)
    if "delta" in case:
        up, down = (contract(replace(market, spot=market.spot + h), **terms) for h in (0.01, -0.01))
        assert (up - down) / 0.02 == pytest.approx(case["delta"], abs=precision)


def test_a_lookback_with_one_date_is_the_black_scholes_put():
    assert grids.lookback_put(grids.Market(), steps=1) == pytest.approx(5.573526, abs=1e-6)
