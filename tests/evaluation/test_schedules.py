"""Listed dates, lockouts, European exercise and curves, from the overrides to the interval."""

import numpy as np
import pytest

from qrl import gym
from tests.expected import cases, holds

CASES = cases("schedules")
CURVES = (
    "simulator.zero_rates=[[0.3,0.01],[1,0.08]] simulator.dividend_yields=[[0.5,0.04],[1,0.02]]"
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["overrides"])
def test_the_interval_and_the_greeks_hold_the_references(price, case):
    run = price(f"{case['overrides']} agent=lsm greeks=true")
    assert holds(run, case["value"], 2e-5)
    assert run.interval[1] - run.interval[0] < 0.002 * case["value"]
    assert set(run.benchmark.metrics) == {"delta", "gamma", "vega", "theta", "rho"}
    for name, exact in run.benchmark.metrics.items():
        allowed = 3.3 * run.metrics[f"{name}_stderr"] + 3e-3 * abs(exact)
        assert abs(run.metrics[name] - exact) < allowed


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "ppo", "q_learning", "sarsa", "fqi"])
def test_every_agent_waits_for_the_lockout_to_end(price, agent):
    run = price(
        f"env.lockout=0.5 env.steps=4 simulator.spot=70 env.strike=100 agent={agent} effort=0.05"
    )
    assert run.value == pytest.approx(run.benchmark.value, rel=2e-3)
    assert run.interval[1] < 28 < 100 - 70


@pytest.mark.parametrize(
    "overrides",
    [
        f"simulator=heston env.dates=[0.2,0.7,1] {CURVES} effort=0.2",
        f"simulator=markov_chain env.steps=5 env.lockout=0.4 {CURVES}",
        f"simulator.cash_dividends=[[0.3,4]] env.dates=[0,0.5,1] env.payoff=call {CURVES}",
        "env.exercise=continuous env.steps=20 env.lockout=0.33 simulator.spot=85 env.strike=100 "
        + CURVES,
        "env.payoff=geometric_put simulator.assets=3 simulator.term_vols=[[0.5,0.4],[1,0.3]] "
        f"env.steps=5 {CURVES}",
    ],
)
def test_schedules_and_curves_agree_with_each_models_benchmark(price, overrides):
    run = price(f"{overrides} agent=lsm")
    assert holds(run, run.benchmark.value, run.benchmark.error)
    assert run.interval[1] - run.interval[0] < 0.005 * run.value


def test_a_hedge_follows_the_curves(price):
    run = price(f"env=hedging env.steps=6 env.risk_aversion=0.05 {CURVES} eval.paths=40000")
    assert abs(run.value - run.benchmark.value) < 3.3 * run.stderr + 1e-3 * run.value


@pytest.mark.parametrize(
    ("schedule", "answers"),
    [
        ("env.lockout=0.45 env.steps=4", [False, False, True, True]),
        ("env.dates=[0.5,1]", [False, False, True, False]),
    ],
)
def test_advice_never_exercises_where_the_terms_forbid_it(price, schedule, answers):
    saved = price(f"agent=lsm simulator.spot=75 env.strike=100 {schedule}").run_dir
    asked = (price(f"run={saved} now.time_left={left}") for left in (0.75, 0.6, 0.5, 0.3))
    assert [run.metrics["exercise_now"] for run in asked] == answers


def test_in_gymnasium_a_european_option_cannot_be_exercised_early():
    envs = gym.make_vec(8, "env.exercise=european", "env.steps=3", "env.strike=150")
    envs.reset(seed=0)
    ended = [envs.step(np.ones(8, int))[2].any() for _ in range(3)]
    assert ended == [False, False, True]
