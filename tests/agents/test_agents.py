"""Every learner learns, reloads, repeats under its seed, and goes on from a checkpoint."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import qrl
from qrl.agents.playing import explore
from qrl.runs.checkpoints import CheckpointingMonitor
from tests.building import HALPERIN, PUT_36, seeded
from tests.expected import cases, holds

PUT = f"{PUT_36} env.steps=10 effort=0.2"
HEDGE = f"{HALPERIN} env.steps=6 env.risk_aversion=0.1 eval.paths=20000 effort=0.2"
TRADE = "env=trading env.steps=8 eval.paths=20000 effort=0.1"
# Each with how far short of its benchmark it may fall, as a share of that.
SHORTFALLS = {
    **{
        f"{PUT} agent={agent}": 5e-4
        for agent in ("dqn", "reinforce", "ppo", "q_learning", "sarsa", "lsm", "fqi")
    },
    **{
        f"{PUT} env.shaping=false agent={agent}": 4e-3
        for agent in ("dqn", "q_learning", "lsm", "fqi")
    },
    "simulator=heston env.steps=6 agent=fqi effort=0.1": 2e-3,
    f"{HEDGE} agent=qlbs_dp": 1e-3,
    f"{HEDGE} agent=qlbs_fqi": 3e-3,
    f"{HEDGE} agent=ppo effort=0.1": 0.01,
    f"{HEDGE} agent=q_learning simulator=markov_chain": 0.01,
    f"{HEDGE} agent=deep_hedging env.objective=entropic env.cost=0.01": 3e-3,
    **{
        f"{TRADE} agent={agent}": 0.03
        for agent in ("dqn", "reinforce", "ppo", "q_learning", "sarsa")
    },
    "env=execution effort=0.1": 5e-3,
    "env=market_making env.steps=20 eval.paths=20000 effort=0.15": 0.01,
}


@pytest.mark.parametrize(("overrides", "share"), SHORTFALLS.items())
def test_it_learns_and_its_saved_policy_earns_the_same(price, overrides, share):
    run = price(overrides)
    assert abs(run.value - run.benchmark.value) <= share * run.benchmark.value + 3 * run.stderr
    again = price(f"run={run.run_dir}")
    assert (again.value, again.stderr, again.interval) == (run.value, run.stderr, run.interval)
    assert again.metrics["transitions"] == 0


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"{PUT_36} env.steps=6 agent={agent}" for agent in ("dqn", "reinforce", "ppo", "sarsa")),
        f"{PUT_36} env.steps=6 agent=lsm agent.paths=20000",
        f"{PUT_36} env.steps=6 agent=fqi env.shaping=false agent.paths=20000 "
        "agent.model=network agent.updates=20",
        "env=trading env.steps=5 agent=dqn",
        "env=market_making env.steps=10",
        "env=hedging env.steps=4 env.objective=cvar env.cost=0.01",
    ],
)
def test_an_interrupted_training_goes_on_to_the_same_numbers(price, monkeypatch, overrides):
    overrides += " effort=0.05 eval.paths=500 checkpoint=0"
    unbroken, save, saves = price(overrides), CheckpointingMonitor._save, []

    def save_then_stop(*arguments):
        save(*arguments)
        saves.append(arguments[1])
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(CheckpointingMonitor, "_save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        price(f"{overrides} hydra.run.dir=broken")
    resumed = qrl.train("resume=broken")
    assert saves[:3] == [1, 2, 3]
    assert (resumed.value, resumed.metrics) == (unbroken.value, unbroken.metrics)
    assert (resumed.config, resumed.chosen) == (unbroken.config, unbroken.chosen)
    weights = (load_file(Path(run.run_dir, "policy.safetensors")) for run in (resumed, unbroken))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list(Path("broken").glob("*checkpoint*"))


@pytest.mark.parametrize(
    "overrides",
    [
        "agent=dqn",
        "agent=reinforce",
        "agent=ppo",
        "agent=fqi agent.model=network",
        "env=hedging agent=deep_hedging",
    ],
)
def test_training_that_diverges_fails_and_says_so(price, overrides):
    with pytest.raises(qrl.RunFailed, match="diverged"):
        price(f"{overrides} agent.lr=1e9 env.steps=5 effort=0.05")


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "lsm", "fqi"])
def test_each_prices_a_call_on_two_assets(price, agent):
    case = cases("max_call")[0]
    run = price(f"{case['overrides']} agent={agent} effort=0.3 eval.paths=2000")
    assert holds(run, 13.902, 0.001)
    assert run.interval[1] - run.interval[0] < 0.1


def test_qlbs_fqi_reads_the_price_from_its_q_function_whatever_was_logged(price):
    runs = [price(f"{HEDGE} agent=qlbs_fqi agent.{how}") for how in ("noise=0.5", "actions=random")]
    for run in runs:
        assert run.metrics["q_price"] == pytest.approx(run.benchmark.value, rel=3e-3)
        assert run.metrics["logged_std_cost"] > 1.2 * run.metrics["std_cost"]


def test_qlbs_dp_bets_on_the_drift_when_it_is_asked_to(price):
    case = cases("hedging")[2]
    run = price(f"{case['overrides']} eval.paths=30000")
    assert run.metrics["initial_hedge"] == pytest.approx(case["initial_hedge"], abs=0.005)
    assert abs(run.value - case["value"]) < 3.3 * run.stderr


def test_exploring_never_picks_the_exit_however_a_draw_rounds(monkeypatch):
    for epsilon in torch.linspace(0.01, 0.99, 200).tolist():
        just_below = torch.tensor([epsilon]).nextafter(torch.zeros(1))
        monkeypatch.setattr(torch, "rand", lambda *_, draw=just_below, **__: draw)
        assert explore(torch.zeros(1, dtype=torch.long), 3, epsilon, seeded()) == 2


def test_dqn_carries_a_value_back_through_hundreds_of_dates(price):
    run = price("simulator=markov_chain env.steps=400 eval.upper=false")
    assert run.value > 0.999 * run.benchmark.value


def test_dqn_trades_well_through_a_long_episode_with_no_discount(price):
    long = "env=trading agent=dqn env.steps=200 env.discount=1 effort=0.4 eval.paths=2000"
    runs = [price(f"{long} seed={seed}") for seed in range(3)]  # one alone is 0 to 0.7% short
    assert sum(run.metrics["shortfall"] for run in runs) / 3 < 0.005 * runs[0].benchmark.value
    run = runs[0]
    assert run.metrics["training_value"] == pytest.approx(run.benchmark.value, rel=0.03)
