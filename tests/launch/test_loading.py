"""qrl.load."""

from pathlib import Path

import numpy as np
import pytest
import torch

import qrl
from qrl.benchmarks.binomial import Vanilla, tree_value

QUICK = "eval.paths=64 eval.upper=false"


@pytest.fixture
def load(price):
    return lambda overrides: qrl.load(price(overrides).run_dir)


def test_a_puts_values_and_decisions_are_the_trees_on_and_between_dates(load):
    policy, spots = load(f"agent=lsm {QUICK}"), np.array([70.0, 80, 90, 100, 120])
    for left, steps in ((0.5, 25), (0.51, 25)):
        dates = np.linspace(0, left, steps + 1).tolist()
        true = [100 * tree_value(Vanilla(-1, spot / 100, 0.05, 0, 0.2, dates)) for spot in spots]
        assert policy.value(spot=spots, time_left=left) == pytest.approx(true, abs=0.003)
        assert policy.act(spot=spots, time_left=left).tolist() == [1, 1, 0, 0, 0]
    assert policy.value(spot=spots, time_left=0) == pytest.approx([30, 20, 10, 0, 0], abs=1e-4)
    assert policy.act(spot=spots[:, None], time_left=[0.1, 0.5, 0.77]).shape == (5, 3)
    assert policy.network is None


def test_the_network_is_the_one_that_acts_and_autograd_goes_through_it(load):
    policy = load(f"agent=dqn effort=0.1 {QUICK}")
    state = {"spot": np.linspace(70, 99, 30), "time_left": 0.5}
    inputs = torch.tensor(policy.features(**state), dtype=torch.float32, requires_grad=True)
    leads = policy.network(inputs)[:, 0]
    assert isinstance(policy.network, torch.nn.Module)
    assert ((leads < 0).numpy() == policy.act(**state)).all()
    assert torch.autograd.grad(leads.sum(), inputs)[0].abs().sum() > 0


@pytest.mark.parametrize(
    ("overrides", "now", "metric"),
    [
        (
            "simulator=heston agent=lsm env.steps=5",
            {"spot": 75, "vol": 0.1, "time_left": 0.4},
            "exercise_now",
        ),
        (
            "simulator=sabr agent=lsm env.steps=5",
            {"spot": 95, "vol": 0.3, "time_left": 0.4},
            "exercise_now",
        ),
        ("contract=knock_out_put terms.steps=4", {"spot": 75, "time_left": 0.5}, "exercise_now"),
        (
            "env=hedging env.steps=4",
            {"spot": 90, "time_left": 0.5, "options": 10},
            "shares_to_hold",
        ),
        (
            "env=hedging contract=autocall terms.maturity=1 env.steps=4 env.objective=cvar "
            "env.cost=0.01",
            {"spot": 85, "time_left": 0.5, "missed": 1, "shares": 0.1},
            "shares_to_hold",
        ),
    ],
)
def test_it_says_what_the_now_keys_say(price, overrides, now, metric):
    asked = price(f"{overrides} effort=0.1 {QUICK}", *(f"now.{k}={v}" for k, v in now.items()))
    assert qrl.load(asked.run_dir).act(**now) == pytest.approx(asked.metrics[metric], rel=1e-4)


@pytest.mark.parametrize(
    ("overrides", "within"),
    [
        ("agent=ppo effort=0.2", 0.05),
        (
            "env.payoff=max_call simulator.assets=2 simulator.dividend=0.1 env.steps=3 effort=0.3",
            0.02,
        ),
        ("contract=callable_note terms.maturity=0.25 effort=0.1", 0.002),
        ("env=hedging env.exercise=dates env.steps=4 agent=delta", 0.01),
        ("env=execution effort=0.2", 0.03),
        ("env=market_making env.steps=40 env.arrival_rate=30 effort=0.3", 0.05),
    ],
)
def test_its_own_estimate_for_today_is_near_the_measured_value(load, overrides, within):
    policy = load(overrides)
    assert abs(policy.value_error) < within * abs(policy.result.value)


def test_the_markets_policies_act_in_the_markets_units(load):
    trader = load("env=trading")
    assert trader.act(position=0, regime=[0, 1]).prod() < 0
    with pytest.raises(qrl.BadInput, match="observes regime"):
        trader.act(position=0)
    seller = load("env=execution agent=twap env.steps=5 env.horizon=5")
    assert seller.act(shares=[900, 300], time_left=3) == pytest.approx([300, 100])
    with pytest.raises(qrl.BadInput, match="no values of its own"):
        seller.value()
    bid, ask = load("env=market_making agent=avellaneda_stoikov").act(inventory=[-2, 2]).T
    assert bid[0] < bid[1] and ask[0] > ask[1]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"spot": [100, 900]}, "spot is outside what the policy was trained for"),
        ({"time_left": 1.5}, "time_left is outside"),
        ({"spot": np.nan}, "finite"),
        ({"vol": 0.3}, "knows no vol"),
        ({"spot": [90, 95], "time_left": [0.1, 0.2, 0.3]}, "do not broadcast"),
    ],
)
def test_a_state_that_was_not_learned_is_refused(load, state, message):
    with pytest.raises(qrl.BadInput, match=message):
        load(f"agent=lsm env.steps=4 {QUICK}").act(**state)


@pytest.mark.parametrize("name", ["dqn", "band", "history", "networks", "quotes", "push"])
def test_a_folder_of_format_1_loads(name):
    assert np.isfinite(qrl.load(Path(__file__).parent / "format_1" / name).act()).all()
