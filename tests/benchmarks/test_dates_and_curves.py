"""Benchmarks follow exercise dates, lockouts and curves: methods that share no solver agree."""

import math
from dataclasses import replace

import numpy as np
import pytest

from qrl.benchmarks.binomial import exercise_region, extrapolated, tree_value
from qrl.problems.exercise.benchmark import selection
from qrl.problems.exercise.benchmark.quantlib import finite_differences
from qrl.problems.hedging import benchmark as hedging
from tests.building import problem_of
from tests.expected import cases

RATES = "simulator.zero_rates=[[0.3,0.01],[1,0.06]]"
YIELDS = "simulator.dividend_yields=[[0.6,0.05],[2,0.02]]"
VOLS = "simulator.term_vols=[[0.1,0.4],[0.5,0.25],[2,0.22]]"
CURVES = f"{RATES} {YIELDS} {VOLS}"
DEEP = "simulator.spot=70 env.strike=100"
STILL_HESTON = "simulator=heston simulator.xi=0 simulator.kappa=0"
STILL_SABR = "simulator=sabr simulator.nu=0 simulator.beta=1 simulator.alpha=0.2"


def known(overrides):
    return selection.reference(problem_of(overrides))


def agree(one, other):
    return abs(one.value - other.value) <= one.error + other.error < 2e-3


@pytest.mark.parametrize("case", cases("schedules"))
def test_the_benchmarks_give_the_references(case):
    found = known(case["overrides"])
    assert found.value == pytest.approx(case["value"], abs=2e-5)
    assert found.error < 5e-5


@pytest.mark.parametrize(
    "terms", [f"env.dates=[0.003,0.41,1.3] {DEEP}", "env.payoff=call env.lockout=0.35 env.steps=12"]
)
def test_the_tree_and_the_grid_agree_under_curves(terms):
    problem = problem_of(f"{terms} {CURVES}")
    tree = selection.reference(problem)
    value, error = finite_differences(problem.env, problem.simulator, "dates")
    assert abs(100 * value - tree.value) <= 100 * error + tree.error < 1e-3


@pytest.mark.parametrize(
    ("model", "lognormal", "terms"),
    [
        (STILL_HESTON, "", f"{DEEP} env.dates=[0.4,0.5,1] {RATES} {YIELDS}"),
        (STILL_HESTON, "", f"env.payoff=call env.dates=[0.4,0.5,1] {RATES} {YIELDS}"),
        (STILL_HESTON, "", f"{DEEP} env.exercise=european {RATES}"),
        (STILL_SABR, RATES.replace("zero_rates", "dividend_yields"), f"env.dates=[0.4,1] {RATES}"),
        ("simulator.cash_dividends=[[0.2,1e-9]]", "", f"{DEEP} env.dates=[0.4,1] {CURVES}"),
    ],
)
def test_a_model_that_reduces_to_gbm_has_the_trees_value(model, lognormal, terms):
    assert agree(known(f"{model} {terms}"), known(f"{lognormal} {terms}"))


@pytest.mark.parametrize("terms", [f"{DEEP} env.lockout=0.25", CURVES])
def test_continuous_exercise_is_the_limit_of_the_tree(terms):
    coarse, fine = (
        100 * tree_value(selection.one_asset(problem_of(f"{terms} env.steps={steps}")))
        for steps in (400, 800)
    )
    found = known(f"{terms} env.exercise=continuous")
    assert abs(found.value - (2 * fine - coarse)) <= found.error + 5e-5 < 1e-3


def test_a_dividend_at_expiry_moves_a_european_puts_strike():
    terms = f"env.exercise=european {CURVES}"
    assert agree(
        known(f"{terms} simulator.cash_dividends=[[1,5]]"), known(f"{terms} env.strike=105")
    )


@pytest.mark.parametrize("model", ["", "simulator=markov_chain", "simulator=sabr"])
def test_todays_payoff_is_no_floor_where_exercise_today_is_not_allowed(model):
    assert known(f"{model} simulator.spot=50 env.strike=100 env.dates=[0.5,1]").value < 49.9


def test_the_chain_follows_a_lockout_and_curves():
    terms = f"{DEEP} env.steps=4 env.lockout=0.7 {RATES} {YIELDS}"
    assert known(f"simulator=markov_chain {terms}").value == pytest.approx(known(terms).value, 2e-4)


def test_a_geometric_put_follows_the_curves():
    # On independent assets the mean has half the variance, and loses a quarter of it as a yield.
    plain = (
        f"simulator.term_vols=[[0.5,{0.4 / math.sqrt(2)}],[1,{0.3 / math.sqrt(2)}]] "
        "simulator.dividend_yields=[[0.5,0.04],[1,0.0225]]"
    )
    mean = "env.payoff=geometric_put simulator.assets=2 simulator.term_vols=[[0.5,0.4],[1,0.3]]"
    terms = f"{RATES} env.dates=[0.2,0.7,1]"
    assert known(f"{mean} {terms}").value == pytest.approx(known(f"{plain} {terms}").value, 1e-9)


def test_a_date_before_any_variance_is_decided_on_a_known_price():
    terms = "simulator.term_vols=[[0.1,0],[1,0.2]] env.strike=100 simulator.spot="
    for spot in (89.5, 89.75, 90):
        held = known(f"{terms}{spot} env.exercise=european").value
        option = selection.one_asset(problem_of(f"{terms}{spot} env.dates=[0.05,1]"))
        value, error = extrapolated([option], 4000)[0]
        assert abs(100 * value - max(held, 100 * math.exp(-0.0025) - spot)) <= 100 * error


def test_a_rule_is_asked_only_where_exercise_is_allowed():
    option = selection.one_asset(problem_of(f"{DEEP} env.steps=4 env.lockout=0.5"))
    at_once = tree_value(option, lambda t, nodes: np.ones(len(nodes), dtype=bool))
    half_a_year = known(f"{DEEP} env.exercise=european env.maturity=0.5")
    assert 100 * at_once == pytest.approx(half_a_year.value, abs=1e-4)
    assert [bool(layer.exercised.any()) for layer in exercise_region(option)] == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "style",
    ["env.dates=[0.2,0.7,1]", "env.exercise=european", "env.exercise=continuous env.lockout=0.2"],
)
def test_the_greeks_are_those_of_shifting_whole_curves(style):
    problem = problem_of(f"{DEEP} {CURVES} {style}")
    contract, market, found = problem.env, problem.simulator, selection.greeks(problem)

    def value(market, contract=contract):
        return selection.reference(replace(problem, env=contract, simulator=market)).value

    def slope(bumped, step):
        return (bumped(step) - bumped(-step)) / (2 * step)

    def later(by):
        """The same forward curves and the same dates, from a little later."""
        moved = {}
        for key, points in market.curves.items():
            power = 2 if key == "term_vols" else 1
            gone = points[0][1] ** power * by
            moved[key] = tuple(
                (t - by, ((level**power * t - gone) / (t - by)) ** (1 / power))
                for t, level in points
            )
        sooner = replace(
            contract,
            maturity=contract.maturity - by,
            dates=contract.dates and tuple(time - by for time in contract.dates),
            lockout=contract.lockout and contract.lockout - by,
        )
        return value(replace(market, **moved), sooner)

    expected = {
        "delta": slope(lambda by: value(replace(market, spot=70 + by)), 0.2),
        "vega": slope(lambda by: value(market.at_vol(0.4 + by)), 2e-3),
        "rho": slope(lambda by: value(market.with_rates_shifted(by)), 1e-3),
        "theta": slope(later, 5e-3),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=3e-3)


@pytest.mark.parametrize("style", ["env.exercise=european", "env.lockout=0.5"])
def test_a_quote_below_the_payoff_has_a_vol_if_today_is_not_exercisable(style):
    problem = problem_of(f"{DEEP} {style}")
    beside = selection.reference(problem).beside
    quote = beside.get("continuous_exercise", beside["european"])
    assert quote < 30
    assert selection.implied_vol(problem, quote) == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize(
    "objective", ["env.risk_aversion=0", "env.objective=entropic env.risk_aversion=1e-4"]
)
def test_a_hedger_who_barely_minds_risk_asks_black_scholes_under_curves(objective):
    found = hedging.reference(problem_of(f"env=hedging env.steps=8 {objective} {RATES} {YIELDS}"))
    european = known(f"env.exercise=european {RATES} {YIELDS}").value
    assert found.beside["black_scholes"] == pytest.approx(european, abs=1e-10)
    assert found.value == pytest.approx(european, abs=1e-3)


def test_hedging_under_term_vols_has_no_benchmark_and_says_why():
    found = hedging.reference(problem_of(f"env=hedging {VOLS}"))
    assert found.name is None
    assert "term_vols" in found.why
