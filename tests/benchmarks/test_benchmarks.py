from dataclasses import replace
from pkgutil import resolve_name

import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

from qrl.benchmarks.binomial import Vanilla, european, tree_value
from qrl.errors import BadInput
from qrl.problems.execution import benchmark as execution
from qrl.problems.exercise.benchmark import selection
from qrl.problems.exercise.benchmark.quantlib import american as fixed_point
from qrl.problems.hedging import benchmark as hedging
from qrl.problems.trading import benchmark as trading
from tests.building import problem_of
from tests.expected import cases, last_digit

OPTIONS = st.builds(
    Vanilla,
    sign=st.sampled_from([-1, 1]),
    spot=st.floats(0.7, 1.4),
    rate=st.floats(0.001, 0.1),
    dividend=st.floats(0.001, 0.1),
    vol=st.floats(0.1, 0.6),
    dates=st.just([n / 12 for n in range(13)]),
)


def ever_finer(option):
    """The value over a year with exercise at any time, from two fine grids of dates."""
    coarse, fine = (
        tree_value(replace(option, dates=[n / count for n in range(count + 1)]), None, 2**15)
        for count in (256, 512)
    )
    return 2 * fine - coarse


def by_quantlib(option, exercise, engine):
    today, days = ql.Settings.instance().evaluationDate, ql.Actual360()
    curves = (
        ql.YieldTermStructureHandle(ql.FlatForward(today, r, days))
        for r in (option.dividend, option.rate)
    )
    vol = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(today, ql.NullCalendar(), option.vol, days)
    )
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(option.spot)), *curves, vol
    )
    priced = ql.VanillaOption(ql.PlainVanillaPayoff(option.sign, 1.0), exercise(today))
    priced.setPricingEngine(engine(process))
    return priced.NPV()


@given(OPTIONS)
@settings(max_examples=12)
def test_the_tree_and_black_scholes_agree_with_quantlib(option):
    held = by_quantlib(
        option,
        lambda today: ql.BermudanExercise([today + 30 * n for n in range(1, 13)]),
        lambda process: ql.FdBlackScholesVanillaEngine(process, 720, 1200),
    )
    assert tree_value(option) == pytest.approx(max(held, option.sign * (option.spot - 1)), abs=5e-6)
    plain = by_quantlib(
        option, lambda today: ql.EuropeanExercise(today + 360), ql.AnalyticEuropeanEngine
    )
    assert european(option) == pytest.approx(plain, abs=1e-12)
    assert ever_finer(option) == pytest.approx(fixed_point(option), abs=1.5e-5)


@given(OPTIONS)
@settings(max_examples=20)
def test_more_dates_are_never_worth_less(option):
    few, many = (
        tree_value(replace(option, dates=option.dates[::k]), levels=24_000) for k in (4, 1)
    )
    assert european(option) - 2e-6 <= few <= many + 1e-9


@pytest.mark.parametrize("case", cases("longstaff_schwartz")[::3] + cases("awkward_contracts"))
def test_the_tree_gives_the_references(case):
    problem = problem_of(case["overrides"])
    allowed = last_digit(case["value"]) + 3e-6 * problem.env.strike
    assert selection.reference(problem).value == pytest.approx(case["value"], abs=allowed)


@pytest.mark.parametrize("case", [cases("stochastic_vol")[n] for n in (2, 8)] + cases("desk")[1:3])
def test_finite_differences_give_the_references(case):
    assert selection.reference(problem_of(case["overrides"])).value == pytest.approx(
        case["value"], rel=4e-4
    )


def test_sabr_with_carry_has_no_benchmark_and_says_why():
    known = selection.reference(problem_of("simulator=sabr simulator.dividend=0"))
    assert known.name is None
    assert "dividend" in known.why


def test_the_trees_greeks_are_the_references():
    case = cases("desk")[0]
    found = selection.greeks(problem_of(case["overrides"]))
    for name in ("delta", "gamma", "vega", "rho"):
        assert found[name] == pytest.approx(case[name], rel=2e-3)


@given(st.sampled_from(["put", "call"]), st.floats(0.15, 1.5), st.sampled_from([-0.01, 0, 0.04]))
@settings(max_examples=8)
def test_implied_vol_returns_the_vol_that_made_the_quote(payoff, vol, rate):
    problem = problem_of(
        f"env.payoff={payoff} env.strike=103 simulator.dividend=0.02 simulator.rate={rate}"
    )
    quote = selection.continuous_exercise(replace(problem, simulator=problem.simulator.at_vol(vol)))
    assert selection.implied_vol(problem, quote) == pytest.approx(vol, abs=1e-5)


@pytest.mark.parametrize(("quote", "reason"), [(19.5, "intrinsic"), (99.9, "above")])
def test_a_quote_that_no_vol_gives_is_refused(quote, reason):
    with pytest.raises(BadInput, match=reason):
        selection.implied_vol(problem_of("simulator.spot=80 env.strike=100"), quote)


@pytest.mark.parametrize("case", cases("hedging"))
def test_the_hedging_benchmarks_give_the_references(case):
    known = hedging.reference(problem_of(case["overrides"]))
    assert known.value == pytest.approx(case["value"], rel=2e-4)
    for name, figure in known.own.items():
        assert figure == pytest.approx(case[name], rel=1e-3, abs=1e-5)


def test_a_fine_chain_is_close_to_the_lognormal_model():
    case = cases("hedging")[0]
    chain = problem_of(
        case["overrides"].replace("=gbm", "=markov_chain") + " simulator.states=1001"
    )
    assert hedging.reference(chain).value == pytest.approx(case["value"], rel=3e-4)


@pytest.mark.parametrize("case", cases("markets"))
def test_the_market_optima_are_the_references(case):
    problem = problem_of(case["overrides"])
    known = resolve_name(f"qrl.problems.{problem.env.name}.benchmark:reference")(problem)
    assert known.value == pytest.approx(case["value"], rel=5e-6)
    for name, figure in known.own.items():
        assert figure == pytest.approx(case[name], abs=1)


def test_a_lasting_push_makes_selling_dearer_and_the_schedule_u_shaped():
    base = "env=execution env.steps=10 env.risk_aversion=0"
    plain, lasting = (
        execution.reference(problem_of(f"{base} env.impact_decay={d}")) for d in (0, 0.6)
    )
    holdings = lasting.own["holdings"]
    assert lasting.value > plain.value
    assert holdings[0] - holdings[1] > 1.5 * (holdings[4] - holdings[5])


def test_seeing_the_imbalance_is_worth_something():
    blind, seeing = (
        trading.reference(problem_of(f"env=trading env.observe=[regime,position{more}]"))
        for more in ("", ",imbalance")
    )
    assert seeing.value > blind.value + 10 * seeing.error > blind.value
