"""The guards against fooling oneself."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qrl.envs.hedging import Paths
from qrl.problems.sequential.returns import totals
from tests.building import HISTORY, env_of, price_file, seeded
from tests.expected import cases

ALL = "env.observe=[regime,position,returns,time]"
GAMES = [
    f"env=trading {ALL} env.impact_decay=0.5",
    f"env=trading {HISTORY} env.steps=20",
    "env=execution env.impact_decay=0.5",
    "env=market_making",
    "env=hedging env.objective=entropic env.cost=0.01",
]


def at_random(env, rng):
    def decide(t, state):
        if env.continuous:
            return env.order(t, state, torch.randn(len(state), env.actions, generator=rng))
        return env.order(t, state, torch.randint(env.actions, (len(state),), generator=rng))

    return decide


@pytest.mark.parametrize("overrides", GAMES)
def test_no_observation_contains_the_future(overrides):
    env = env_of(overrides).view("amounts")
    state, noise = env.draw(50, seeded(), False)
    other = torch.cat([noise[:3], env.draw(50, seeded(1), False)[1][3:]])
    obs, seen_otherwise = (
        env.observe(
            slice(0, env.steps + 1), env.roll(at_random(env, seeded(2)), state, each).states
        ).features
        for each in (noise, other)
    )
    assert torch.equal(obs[:4], seen_otherwise[:4])
    assert torch.equal(obs, seen_otherwise) == (
        "execution" in overrides
    )  # which never sees a price


@pytest.mark.parametrize(
    "overrides",
    [
        *GAMES[::2][:2],
        GAMES[3],
        "env=market_making env.steps=12 env.terminal_penalty=3 env.max_inventory=2",
        "env=trading env.observe=[imbalance]",
    ],
)
def test_the_luck_that_shaping_takes_out_has_mean_zero(overrides):
    env = env_of(overrides)
    decide = at_random(env, seeded(1))
    if "imbalance" in overrides:
        decide = lambda t, state: state[:, 3].sign()  # noqa: E731
    rewards = env.roll(decide, *env.draw(20_000, seeded(), False)).rewards
    control_variate = (rewards.reward - rewards.expected_reward).sum(0)
    assert abs(control_variate.mean()) < 3.3 * control_variate.std() / 20_000**0.5


def test_a_hedges_luck_has_mean_zero_under_any_drift():
    env = env_of("env=hedging simulator.drift=0.3 simulator.dividend=0.04 env.steps=4")
    paths = Paths(env, env.walk(0, 4, env.start(200_000), seeded())[0])
    control_variate = paths.control_variate(paths.before.price - 1).sum(0)
    assert abs(control_variate.mean()) < 3.3 * control_variate.std() / 200_000**0.5


@given(st.lists(st.integers(-3, 3), min_size=7, max_size=7), st.sampled_from([0, 0.5, 1]))
def test_no_round_trip_profits_from_its_own_impact(positions, decay):
    env = flat_market(decay)
    plan = [*positions, 0]
    played = env.roll(lambda t, state: state.new_full((1,), plan[t]), *env.draw(1, seeded(), False))
    assert totals(env, played)[2] <= 1e-5


def flat_market(decay, built={}):  # noqa: B006 (a cache)
    market = "simulator.means=[0,0] simulator.vols=0 env.cost=0 env.steps=8"
    return built.get(decay) or built.setdefault(
        decay, env_of(f"env=trading {market} env.impact_decay={decay}")
    )


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "ppo"])
def test_no_agent_profits_from_a_driftless_market(price, agent):
    free = "env.cost=0 env.impact=0 env.risk_aversion=0 env.shaping=false env.steps=10"
    run = price(
        f"env=trading simulator=gbm simulator.drift=0 {free} agent={agent} effort=0.02 "
        "eval.paths=50000"
    )
    assert run.metrics["turnover"] > 0
    assert abs(run.metrics["profit_before_costs"]) < 3.3 * run.metrics["profit_before_costs_stderr"]


@pytest.mark.parametrize("memory", [0, 0.5])
def test_a_planted_signal_is_found_and_noise_is_not(price, file, memory):
    returns = np.random.default_rng(1).normal(0, 0.01, 3000)
    for day in range(1, 3000):
        returns[day] += memory * returns[day - 1]
    run = price(
        f"env=trading simulator.file={file(price_file(returns))} simulator.spot=100 "
        "env.steps=10 env.cost=0.01 env.impact=0.01 env.risk_aversion=0.01 effort=0.2"
    )
    assert (run.value > 3 * run.stderr) == bool(memory)
    assert run.metrics["training_value"] > 0


def test_one_step_long_in_the_calm_regime_is_worth_its_mean(price):
    run = price(cases("markets")[0]["overrides"])
    assert run.value == pytest.approx(0.8 * 2 - 0.2 * 5, rel=1e-5)


def test_twap_costs_what_almgren_and_chriss_say(price):
    case = cases("markets")[3]
    run = price(f"{case['overrides']} agent=twap")
    for name in ("mean_cost", "std_cost", "holdings"):
        assert run.metrics[name] == pytest.approx(case[name], rel=1e-5)


def test_a_rules_exact_shortfall_is_what_fresh_paths_show(price):
    run = price("env=market_making agent=avellaneda_stoikov eval.paths=30000")
    assert run.metrics["shortfall"] > 0.05
    assert abs(run.benchmark.value - run.metrics["shortfall"] - run.value) < 3.3 * run.stderr


def test_a_saved_trader_loses_in_another_market_and_shows_what_it_was_used_to(price):
    usual = price("env=trading env.steps=10 effort=0.1")
    for change in ("simulator.means=[-2,5]", "simulator=gbm"):
        other = price(f"run={usual.run_dir} {change}")
        assert other.value < 0 <= other.benchmark.value
        assert other.metrics["training_value"] == pytest.approx(usual.value, rel=0.03)
