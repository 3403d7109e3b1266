"""Trading, execution and market making under huge, tiny or zero penalties, and rare regimes."""

from dataclasses import replace

import numpy as np
import pytest

import qrl
from qrl.problems.market_making import benchmark as market_making
from qrl.problems.market_making.runner import MarketMakingRunner
from tests.building import problem_of

CRASHES = (
    "env=trading simulator.transition=[[0.9999,0.0001],[0.5,0.5]] simulator.means=[0.5,-5000] "
    "eval.paths=8000"
)
QUOTES = "env=market_making env.steps=10 eval.paths=2000 effort=0.03"


def is_near_its_optimum(run, share):
    """Exactly, and on fresh paths, and with no help from the fixed rule."""
    best = run.benchmark.value
    shortfall = run.metrics.get("shortfall", 0)
    return (
        shortfall <= share * best
        and abs(run.value - best) <= share * best + 3.3 * run.stderr
        and not run.notes
    )


@pytest.mark.parametrize(
    ("overrides", "value"),
    [
        ("env.terminal_penalty=100 env.steps=100 effort=0.06", 2.8477),
        ("env.terminal_penalty=1000 env.steps=100 effort=0.06", 1.6062),
        ("env.terminal_penalty=1e9 env.inventory_penalty=0 effort=0.1", 6.1335),
        ("env.inventory_penalty=2e-5 env.terminal_penalty=0 env.fill_decay=1e6", 1.0604e-6),
        ("env.arrival_rate=1e-4 simulator.vol=1e8", 5.6386e-5),
    ],
)
def test_a_market_maker_learns_under_any_penalty_and_in_any_units(price, overrides, value):
    run = price(f"{QUOTES} {overrides}")
    assert run.benchmark.value == pytest.approx(value, rel=2e-3)
    assert is_near_its_optimum(run, 0.03)


@pytest.mark.parametrize("penalty", [0.5, 1, 3, 40])
def test_the_best_quotes_are_not_trapped_where_fills_cancel(penalty):
    problem = problem_of(
        "env=market_making env.steps=1 env.arrival_rate=1 env.inventory_penalty=0 "
        f"env.terminal_penalty={penalty}"
    )
    depth = np.linspace(0, 60, 600_001)
    fill = np.exp(-depth)
    best = (2 * fill * (depth - (1 - fill) * penalty)).max()
    assert market_making.reference(problem).value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(
    ("overrides", "value"),
    [
        ("env.risk_aversion=1", 2_562_490),
        ("env.risk_aversion=1e9", 2_562_500),
        ("env.permanent_impact=0 env.temporary_impact=0 env.risk_aversion=0", 62_500),
        ("env.permanent_impact=0 env.temporary_impact=0 env.half_spread=0", 0),
        ("env.risk_aversion=0 simulator.vol=1e9", 662_500),
    ],
)
def test_a_seller_learns_under_any_risk_aversion_and_with_no_impact(price, overrides, value):
    run = price(f"env=execution effort=0.03 {overrides}")
    assert run.value == pytest.approx(value, rel=5e-3)
    assert is_near_its_optimum(run, 5e-3)


def test_costs_beyond_single_precision_fail_and_say_so(price):
    with pytest.raises(qrl.RunFailed, match="larger units"):
        price("env=execution env.shares=1e12 env.risk_aversion=1e9 simulator.vol=1e9")


@pytest.mark.parametrize(
    "overrides",
    [
        "effort=0.1",
        "env.steps=4 effort=0.01 env.shaping=false",
        "env.steps=4 effort=0.05 agent=sarsa",
        "env.steps=4 effort=0.05 env.impact_decay=0.5",
        "env.steps=4 effort=0.05 simulator.means=[0.5,-5e8] "
        "simulator.transition=[[0.999999999,1e-9],[0.5,0.5]]",
    ],
)
def test_a_trader_learns_a_rare_regime_and_its_value_counts_it(price, overrides):
    run = price(f"{CRASHES} {overrides}")
    assert is_near_its_optimum(run, 0.03)
    assert run.stderr < 0.05 * run.value


def test_a_default_learner_that_loses_money_gives_way_to_the_fixed_rule(price):
    run = price("env=trading env.steps=4 env.impact=5 agent.transitions=1 plots=true")
    assert run.value == 0
    assert any("that rule is the policy" in note for note in run.notes)
    assert price(f"run={run.run_dir}").value == 0


def test_an_exact_shortfall_is_noted_however_noisy_the_value(price):
    run = price("env=trading env.steps=8 env.observe=[position,time] effort=0.02 eval.paths=4")
    assert sum("short of the benchmark" in note for note in run.notes) == 1


def test_a_value_far_from_the_policys_exact_one_fails(price, monkeypatch):
    monkeypatch.setattr(MarketMakingRunner, "exact_value", lambda self, rule: 1.0)
    with pytest.raises(qrl.RunFailed, match="exact value"):
        price(f"{QUOTES} agent=avellaneda_stoikov")


def test_a_negative_shortfall_is_noted(price, monkeypatch):
    def too_low(self):
        return replace(market_making.reference(self.problem), value=1.0)

    monkeypatch.setattr(MarketMakingRunner, "optimum", too_low)
    run = price(f"{QUOTES} agent=avellaneda_stoikov")
    assert run.metrics["shortfall"] < 0
    assert any("exact value beats its optimum" in note for note in run.notes)
