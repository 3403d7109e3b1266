"""Term sheets under the models of interest rates."""

import math
from statistics import NormalDist

import pytest

import qrl
from tests.expected import cases

CASES = cases("swaptions")
CURVE = "simulator.zero_rates=[[1,0.02],[5,0.045]]"
QUICK = "effort=0.1 plots=false"
MODELS = ["simulator=hull_white", "simulator=lmm simulator.factors=2 simulator.shift=0.01"]


def discount(years):
    return math.exp(-0.02 - (5 * 0.045 - 0.02) * (years - 1) / 4)


def paying(file, when, amount):
    return file(f"flows:\n  - {{when: [{when}], pays: '{amount}'}}\n", ".yaml")


@pytest.mark.parametrize("case", CASES[:2])
def test_hull_white_brackets_the_reference(price, case):
    run = price(f"{case['overrides']} {QUICK}")
    low, high = run.interval
    assert low - 0.02 <= case["value"] <= high + 0.02
    assert high - low < 0.002 * case["value"]
    assert run.benchmark.value == pytest.approx(case["value"], abs=0.04)


def test_the_libor_model_earns_the_published_figure(price):
    case = CASES[3]
    run = price(f"{case['overrides']} {QUICK}")
    assert run.value == pytest.approx(case["earns"], abs=2 * case["stderr"])
    assert run.interval[1] - run.interval[0] < 0.003 * run.value


@pytest.mark.parametrize("model", MODELS)
def test_a_bond_that_is_sold_later_matches_the_curve(price, file, model):
    run = price(f"contract={paying(file, 2, '100 * bond(5)')} {model} {CURVE} {QUICK}")
    assert run.value == pytest.approx(100 * discount(5), abs=4 * run.stderr + 1e-4)
    assert run.stderr < 0.02


def test_a_caplet_matches_black(price, file):
    sheet = paying(file, 3, "10000 * annuity(3.5, 0.5) * max(swap_rate(3.5, 0.5) - 0.05, 0)")
    run = price(f"contract={sheet} {MODELS[1]} simulator.vol=0.3 {CURVE} {QUICK}")
    forward, strike = 2 * (discount(3) / discount(3.5) - 1) + 0.01, 0.06
    deviation, cdf = 0.3 * math.sqrt(3), NormalDist().cdf
    d = math.log(forward / strike) / deviation + deviation / 2
    black = 5000 * discount(3.5) * (forward * cdf(d) - strike * cdf(d - deviation))
    assert run.value == pytest.approx(black, abs=4 * run.stderr)
    assert run.stderr < 0.005 * black


def test_a_callable_bond_agrees_with_the_grid(price):
    run = price(f"contract=callable_bond simulator=hull_white terms.maturity=5 {CURVE} {QUICK}")
    assert run.interval[0] - 0.002 < run.benchmark.value < run.interval[1] + 0.002
    assert price(f"run={run.run_dir}").value == run.value


@pytest.mark.parametrize(
    ("overrides", "why"),
    [
        ("contract=bermudan_swaption simulator=lmm simulator.rate=-0.01", "simulator.shift"),
        ("contract=bermudan_swaption simulator=lmm terms.tenor=0.25", "simulator.tenor"),
        (
            "contract=asian_call simulator=hull_white",
            "is a price, and this simulator is a model of interest rates",
        ),
        ("contract=bermudan_swaption", "model of interest rates"),
        ("simulator=lmm", "lmm"),
        ("contract=bermudan_swaption simulator=hull_white greeks=true", "Greeks"),
    ],
)
def test_what_a_model_cannot_give_is_refused(price, overrides, why):
    with pytest.raises(qrl.BadInput, match=why):
        price(overrides)
