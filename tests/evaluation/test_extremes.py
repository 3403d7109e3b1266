"""Tails, biases and scales at which a price could be far off with a small error bar."""

import math
from dataclasses import dataclass, replace

import pytest
import torch

import qrl
from qrl import plugins
from qrl.config.catalogue import SIMULATORS, Entry
from qrl.config.price_models import GbmConfig
from qrl.numerics.estimates import Estimate
from qrl.problems.exercise.evaluation.bounds import PolicyValue
from qrl.problems.exercise.evaluation.sampling import Walker
from qrl.problems.time_step import StepError, time_step_bias
from qrl.results.agreement import beside_benchmark
from qrl.results.record import Benchmark, Result
from tests.building import env_of, seeded
from tests.expected import cases, holds

PRICES = [case for case in cases("extremes") if "value" in case]
DELTAS = [case for case in cases("extremes") if "delta" in case]


@pytest.mark.parametrize("case", PRICES, ids=lambda case: case["overrides"])
def test_the_interval_and_the_standard_error_hold_the_true_price(price, case):
    run = price(f"{case['overrides']} agent=lsm effort={0.2 if 'sabr' in case['overrides'] else 1}")
    precision = case.get("precision", 1e-5)
    assert holds(run, case["value"], precision)
    assert run.value < case["value"] + 3.3 * run.stderr + precision
    assert run.interval[1] - run.interval[0] < 0.03 * case["value"]


@pytest.mark.parametrize("case", DELTAS, ids=lambda case: case["overrides"])
def test_deltas_error_holds_the_true_delta(price, case):
    found = price(f"{case['overrides']} agent=lsm effort=0.5").metrics
    assert abs(found["delta"] - case["delta"]) < 3.3 * found["delta_stderr"] + 1e-4
    assert found["delta_stderr"] < 0.002


@pytest.mark.parametrize(("rate", "loosest"), [(0, 1), (-0.0005, 15)])
def test_rho_is_right_where_waiting_costs_next_to_nothing(price, rate, loosest):
    result = price(
        "agent=lsm greeks=true env.payoff=call simulator.spot=2900 env.strike=2800 env.steps=28 "
        f"env.maturity=0.0767 simulator.rate={rate} simulator.cash_dividends=[[0.074,40]]"
    )
    rho, error = result.metrics["rho"], result.metrics["rho_stderr"]
    assert abs(rho - result.benchmark.metrics["rho"]) < 3.3 * error < 3.3 * loosest


def test_continuous_exercise_takes_steps_that_can_follow_a_strong_drift(price):
    words = "agent=lsm env.exercise=continuous simulator.dividend=-0.9 simulator.vol=0.1"
    with pytest.raises(qrl.BadInput, match=r"env\.steps=91 or more"):
        price(f"{words} env.steps=4")
    result = price(words)
    assert result.config["env"]["steps"] == 91
    assert result.interval[0] < result.benchmark.value < result.interval[1]


@pytest.mark.parametrize(
    ("market", "steps"),
    [
        ("simulator.vol=0.1 simulator.zero_rates=[[0.01,0],[1,0.8]]", 66),
        ("simulator.assets=4 env.payoff=geometric_put simulator.vol=0.04 simulator.rate=0.21", 111),
    ],
)
def test_a_strong_drift_is_seen_later_on_a_curve_and_on_a_basket(price, market, steps):
    with pytest.raises(qrl.BadInput, match=rf"env\.steps={steps} or more"):
        price(f"env.exercise=continuous env.steps=50 {market}")


def test_continuous_exercise_does_not_miss_a_sharp_turn_of_a_curve(price):
    """The put is best exercised at 0.404 years, and each of the three even grids has only 0.4."""
    result = price(
        "agent=lsm env.exercise=continuous simulator.vol=0.04 "
        "simulator.zero_rates=[[0.404,-0.2],[1,0.07]]"
    )
    assert holds(result, result.benchmark.value, result.benchmark.error)
    assert result.stderr < 0.002


def test_single_precision_does_not_pass_for_a_hedges_risk(price):
    """So deep a call is a forward, which delta hedges exactly."""
    words = (
        "env=hedging agent=delta effort=0.05 env.payoff=call env.strike=0.1 env.maturity=100 "
        "env.steps=6 simulator.rate=0.015 simulator.dividend=-0.05 simulator.vol=0.09"
    )
    with pytest.raises(qrl.RunFailed, match=r"rounding in single precision.*env\.risk_aversion="):
        price(f"{words} env.risk_aversion=1e6")
    result = price(f"{words} env.risk_aversion=2000")
    forward = 100 * math.exp(5) - 0.1 * math.exp(-1.5)
    assert abs(result.value - forward) < 3.3 * result.stderr < 0.01 * forward


def test_the_greeks_are_the_options_even_where_the_policy_is_bad(price):
    run = price("agent.transitions=20 env.steps=6 greeks=true")
    assert run.metrics["shortfall"] > 0.05
    for name, exact in run.benchmark.metrics.items():
        assert abs(run.metrics[name] - exact) < 3.3 * run.metrics[f"{name}_stderr"] + 1e-3 * abs(
            exact
        )


@pytest.mark.parametrize(
    "overrides",
    [
        "env.payoff=call simulator.vol=4",
        "env.payoff=max_call simulator.vol=[4,3] simulator.correlation=0.3",
        "env.payoff=call simulator=heston simulator.v0=9 simulator.theta=9 simulator.rho=0.5",
    ],
)
def test_weighted_paths_carry_the_whole_of_a_price_that_plain_ones_miss(overrides):
    env = env_of(f"{overrides} simulator.rate=0 env.steps=12")
    states, _, weights = Walker(env, env.start(20_000), seeded()).walk(12)
    for carried in (weights[-1], weights[-1] * env.observe(12, states[-1]).state[:, 0].exp()):
        assert float(carried.mean()) == pytest.approx(1, abs=0.04)


def test_a_call_on_several_assets_with_too_long_a_step_fails_and_says_what_would_work(price):
    with pytest.raises(qrl.RunFailed, match=r"env\.steps=6 or more"):
        price("env.payoff=max_call simulator.vol=[4,4] env.steps=1")


def test_dqn_learns_a_call_whose_strike_grows_thousandfold(price):
    run = price("env.payoff=call simulator.rate=-0.3 env.maturity=30 env.steps=50")
    assert holds(run, run.benchmark.value, run.benchmark.error)
    assert run.value > 0.99 * run.benchmark.value


def test_the_measured_bias_of_a_time_step_covers_the_real_one():
    # A year in four parts, where the variance reverts in months, and then as qrl cuts them.
    env = env_of("simulator=heston simulator.kappa=8 simulator.xi=1 simulator.rate=0 env.steps=1")
    bounds = []
    for market in (replace(env.market, noises=5), env.market):
        cut = env.on(market)
        visits = PolicyValue(cut, lambda obs: torch.zeros_like(obs.gain), None).visits
        error = StepError(cut, cut.with_half_the_step(), lambda obs: obs.payoff, visits)
        bounds.append(time_step_bias(error, Estimate(1.0, 3e-5, 2), 1, seeded()))
    coarse, fine = (
        float(each.observe(1, each.walk(0, 1, each.start(400_000), seeded())[0][1]).payoff.mean())
        for each in (env.on(replace(env.market, noises=5)), env)
    )
    assert 0.0005 < abs(coarse - fine) < bounds[0]
    assert bounds[1] < bounds[0] / 10


def test_advice_between_dates_knows_the_ex_date_and_the_expiry(price):
    call = price("agent=lsm env.payoff=call simulator.cash_dividends=[[0.51,8]]").run_dir
    answers = [
        price(f"run={call} now.spot=130 now.time_left={left} eval.paths=10").metrics["exercise_now"]
        for left in (0.495, 0.49, 0.487)
    ]
    assert answers == [False, True, False]
    put = price("agent=lsm env.steps=10").run_dir
    answers = [
        price(f"run={put} now.spot=97 now.time_left={left} eval.paths=10").metrics["exercise_now"]
        for left in (0.09, 0.001)
    ]
    assert answers == [False, True]


def test_a_default_learner_that_falls_behind_holding_gives_way_to_it(price, monkeypatch):
    monkeypatch.setattr("qrl.agents.dqn.QPolicy.act", lambda self, obs: (obs.payoff > 0).long())
    run = price("env.steps=5 agent.transitions=20")
    assert run.value == pytest.approx(run.metrics["european"], abs=1e-3)
    assert any("that rule is the policy" in note for note in run.notes)
    assert price(f"run={run.run_dir}").value == pytest.approx(run.value, abs=1e-3)


@pytest.mark.parametrize(
    ("value", "noted", "breached"), [(5.02, False, False), (5.04, True, False), (5.1, True, True)]
)
def test_a_value_that_beats_its_optimum_is_flagged_and_far_beyond_chance_fails(
    value, noted, breached
):
    result = Result.of({}, status="ok", value=value, stderr=0.01, benchmark=Benchmark("x", 5, 0))
    judged = beside_benchmark(result, 0.1, optimal=True)
    assert (any("beats" in note for note in judged.notes), bool(judged.breach)) == (noted, breached)


@dataclass(frozen=True)
class Independent(plugins.Simulator):
    """Several assets, with no `exposure` to say how they move together."""

    @classmethod
    def build(cls, config, unit, dates, device):
        return cls(**cls.basics(config, unit, device), noises=config.assets)

    def step(self, t, dt, state, noise):
        variance = self.variance(t, dt, state)
        return state.shifted((self.growth(t, dt) - variance / 2 + variance.sqrt() * noise).float())

    def variance(self, t, dt, state):
        return 0.04 * dt[..., None].expand(*dt.shape, self.assets)


def test_a_users_simulator_of_several_assets_prices_the_max_call_on_all_of_them(price, monkeypatch):
    monkeypatch.setitem(SIMULATORS, "gbm", Entry(GbmConfig, Independent))
    run = price(f"{cases('max_call')[0]['overrides']} agent=lsm effort=0.3 eval.paths=1000")
    assert holds(run, 13.902, 0.001)
    assert math.isclose(run.value, 13.902, rel_tol=0.01)
