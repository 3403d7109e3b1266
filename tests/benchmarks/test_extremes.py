"""At the edges of what is allowed, a benchmark is within its error of the truth, or is absent."""

import math
from dataclasses import replace

import pytest
import QuantLib as ql

from qrl.benchmarks.binomial import Vanilla, european, extrapolated
from qrl.problems.exercise.benchmark import europeans, grids, meshes, quantlib, selection
from qrl.results.reference import Unavailable
from tests.building import problem_of

HESTON, SABR = "simulator=heston", "simulator=sabr"
CONTINUOUS = "env.exercise=continuous env.strike=100"


@pytest.fixture
def fresh():
    """Nothing is remembered from other tests, nor left for them."""
    caches = (selection.reference, grids.solve, quantlib._known_european)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize(
    ("overrides", "value", "precision", "largest_error"),
    [
        (f"{HESTON} simulator.kappa=0", 5.7124, 5e-4, 5e-3),
        (
            f"{HESTON} simulator.rate=0 simulator.xi=1 simulator.rho=1 env.strike=95",
            2.6122,
            5e-5,
            1e-3,
        ),
        (
            f"{HESTON} env.payoff=call simulator.xi=1 simulator.rho=0.5 env.strike=140 "
            "env.maturity=0.1",
            0.005297,
            5e-7,
            5e-5,
        ),
        (
            f"{SABR} env.payoff=call simulator.rate=0 simulator.beta=1 simulator.alpha=0.2 "
            "simulator.nu=1.5 simulator.rho=0.8",
            9.24,
            0.005,
            0.03,
        ),
        # A quadrature over the price at the ex-date, of the tree's values after it.
        ("simulator.cash_dividends=[[0.5,70]]", 65.792523, 1e-6, 1e-4),
        # The price is gone today, so the put pays its strike today.
        ("simulator.cash_dividends=[[0,150]]", 100, 0, 1e-4),
        ("simulator.cash_dividends=[[0,30]] env.maturity=0", 30, 1e-12, 0),
        (
            "simulator.cash_dividends=[[1,30]] simulator.vol=0",
            130 * math.exp(-0.05) - 100,
            0,
            1e-4,
        ),
        # QuantLib's high-precision American engine.
        (
            f"{CONTINUOUS} simulator.spot=96 simulator.rate=0.1 simulator.vol=0.1",
            4.02576,
            5e-6,
            2e-4,
        ),
        (f"{CONTINUOUS} simulator.spot=81.2", 18.80201, 5e-6, 1e-4),
        # With no vol, the put is exercised once the price has fallen to 50.
        (f"{CONTINUOUS} simulator.vol=0 simulator.dividend=0.1 env.maturity=30", 25, 0, 0.01),
    ],
)
def test_a_benchmark_is_within_its_error(overrides, value, precision, largest_error):
    known = selection.reference(problem_of(overrides))
    assert abs(known.value - value) <= known.error + precision
    assert known.error <= largest_error


def test_heston_with_a_constant_variance_is_the_trees_model():
    terms = "env.payoff=call simulator.dividend=0.08 env.steps=10"
    heston = problem_of(f"{HESTON} simulator.xi=0 simulator.kappa=0 {terms}")
    known, tree = selection.reference(heston), selection.reference(problem_of(terms))
    assert abs(known.value - tree.value) <= known.error < 1e-3
    assert known.beside == pytest.approx(tree.beside, abs=5e-4)
    exact = selection.greeks(problem_of(terms))
    for name in ("delta", "gamma", "vega"):
        assert selection.greeks(heston)[name] == pytest.approx(exact[name], rel=1e-3)


def test_a_grid_that_does_not_settle_gives_no_benchmark_and_says_why():
    known = selection.reference(problem_of(f"{SABR} simulator.nu=5 simulator.rho=-1 env.steps=201"))
    assert known.name is None
    assert "grids" in known.why


def test_a_truncated_domain_is_caught(monkeypatch, fresh):
    monkeypatch.setattr(meshes, "DEVIATIONS", 0.0)
    problem = problem_of("simulator.cash_dividends=[[0.5,2]]")
    with pytest.raises(Unavailable):
        quantlib.finite_differences(problem.env, problem.simulator, "dates")


def test_a_plugin_that_extends_a_known_model_does_not_get_its_benchmark():
    for overrides in ("", HESTON):
        problem = problem_of(overrides)
        problem = replace(problem, simulator=replace(problem.simulator, name="jumps"))
        assert "simulator=jumps" in selection.reference(problem).why
        assert not selection.greeks(problem)


@pytest.mark.parametrize(
    "overrides",
    ["", "env.payoff=call simulator.xi=2 simulator.rho=0.9 simulator.kappa=0.1 env.maturity=5"],
)
def test_the_fourier_integral_agrees_with_quantlibs(overrides):
    problem = problem_of(f"{HESTON} {overrides}")
    model, today = problem.simulator, ql.Settings.instance().evaluationDate
    curves = (
        ql.YieldTermStructureHandle(ql.FlatForward(today, rate, ql.Actual360()))
        for rate in (model.rate, model.dividend)
    )
    terms = model.v0, model.kappa, model.theta, model.xi, model.rho
    process = ql.HestonProcess(*curves, ql.QuoteHandle(ql.SimpleQuote(100)), *terms)
    expiry = ql.EuropeanExercise(today + round(360 * problem.env.maturity))
    option = ql.VanillaOption(ql.PlainVanillaPayoff(problem.env.sign, 100), expiry)
    option.setPricingEngine(ql.AnalyticHestonEngine(ql.HestonModel(process), 1e-10, 100_000))
    assert selection.heston_european(problem) == pytest.approx(option.NPV(), abs=1e-6)


def test_cev_is_the_reference_and_tends_to_black_scholes():
    terms = f"{SABR} env.payoff=call simulator.rate=0 simulator.spot=1 env.maturity=10"
    absorbed, lognormal = (
        problem_of(f"{terms} simulator.alpha=0.5 simulator.beta={beta}") for beta in (0.5, 0.999)
    )
    assert europeans.cev(absorbed.env, absorbed.simulator) == pytest.approx(0.572335, abs=1e-6)
    plain = european(Vanilla(1, 1, 0, 0, 0.5, [0, 10]))
    assert europeans.cev(lognormal.env, lognormal.simulator) == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize(
    "option",
    [
        Vanilla(-1, 1, 0.01, 0, 0.003, [n / 50 for n in range(51)]),
        Vanilla(1, 1.2, -0.3, 0, 0.9, [0, 10, 20, 30]),
        Vanilla(-1, 0.85, 0.05, 0, 0.2, [(n / 30) ** 2 for n in range(31)]),
    ],
)
def test_a_small_tree_is_within_its_error_of_a_large_one(option):
    value, error = extrapolated([option], 16_000)[0]
    assert abs(value - extrapolated([option], 500_000)[0][0]) <= error


def test_continuous_exercise_has_its_own_greeks_up_to_the_boundary():
    held, exercised = (
        selection.greeks(problem_of(f"{CONTINUOUS} simulator.spot={spot}")) for spot in (80.9, 80.5)
    )
    # At the boundary, 80.875, the value meets the payoff smoothly and does not decay.
    assert held["delta"] == pytest.approx(-0.999, abs=2e-4)
    assert held["gamma"] == pytest.approx(2 * 0.05 * 100 / (0.2 * 80.9) ** 2, rel=2e-3)
    assert exercised == {"delta": -1, "gamma": 0, "vega": 0, "theta": 0, "rho": 0}


def test_the_greeks_hold_next_to_expiry():
    found = selection.greeks(problem_of("env.maturity=0.001 simulator.spot=99.5 env.strike=100"))
    assert found["delta"] == pytest.approx(-0.78416, abs=2e-5)


def test_midnight_between_two_grids_changes_nothing(monkeypatch, fresh):
    problem, settings = problem_of(f"{HESTON} env.steps=10"), ql.Settings.instance()
    expected, roll_back = grids.solve(problem.env, problem.simulator, "dates", 1), grids._roll_back

    def a_day_later(*arguments):
        settings.evaluationDate = settings.evaluationDate + 1
        return roll_back(*arguments)

    monkeypatch.setattr(grids, "_roll_back", a_day_later)
    grids.solve.cache_clear()
    try:
        assert grids.solve(problem.env, problem.simulator, "dates", 1) == expected
    finally:
        settings.resetEvaluationDate()


def test_the_callers_evaluation_date_is_neither_used_nor_changed():
    problem, settings = problem_of(""), ql.Settings.instance()
    expected = selection.continuous_exercise(problem)
    settings.evaluationDate = theirs = ql.Date(30, 12, 2199)
    try:
        assert selection.continuous_exercise(problem) == expected
        assert settings.evaluationDate == theirs
    finally:
        settings.resetEvaluationDate()
