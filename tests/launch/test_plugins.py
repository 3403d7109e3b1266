from pathlib import Path

import pytest

import qrl

MINE = ("--config-dir", str(Path(__file__).parents[2] / "examples"))


def test_a_users_payoff_is_priced_with_an_interval(price):
    # Where two assets move as one, the worse of them is the only one.
    run = price(
        "plugins=[mine] env.payoff=worst_put simulator.assets=2 simulator.correlation=1 "
        "env.steps=4 effort=0.1",
        *MINE,
    )
    assert run.benchmark is None
    assert (
        run.interval[0]
        < price("agent=lsm env.steps=4").benchmark.value
        < run.interval[1]
        < run.value + 0.05
    )


def test_a_users_simulator_without_its_jumps_is_gbm(price):
    run = price("simulator=jumps simulator.intensity=0 agent=lsm env.steps=4 effort=0.1", *MINE)
    expected = price("agent=lsm env.steps=4 simulator.vol=0.15").benchmark.value
    assert abs(run.value - expected) < 4 * run.stderr + 1e-4


def test_ppo_learns_a_users_env(price):
    # The best position is -speed * spread, which earns half its square.
    variances = [0.95**2 * sum(0.25**k for k in range(t + 1)) for t in range(10)]
    assert price("env=reversion effort=0.2", *MINE).value == pytest.approx(
        sum(variances) / 8, rel=0.02
    )


def test_a_users_agent_is_bounded_listed_and_needs_its_module_to_run_again(price, cli):
    run = price("agent=threshold env.steps=4 plots=true", *MINE)
    assert run.value < run.benchmark.value - 0.05 < run.benchmark.value < run.interval[1]
    assert "threshold" in cli("list", *MINE).stdout
    assert cli("compare", run.run_dir).returncode == 0
    assert cli("price", f"run={run.run_dir}").returncode == 2
    assert qrl.price(f"run={run.run_dir}", *MINE).value == run.value


def test_a_users_agent_trains_with_autograd_and_torch_optim(price):
    words = "env=hedging simulator=heston env.steps=4 eval.paths=4000 effort=0.3 checkpoint=0"
    run, delta = price(f"{words} agent=min_variance", *MINE), price(f"{words} agent=delta")
    assert run.metrics["std_cost"] < 0.97 * delta.metrics["std_cost"]
    assert (run.config["agent"]["updates"], run.chosen) == (60, ["agent.updates"])
    assert qrl.price(f"run={run.run_dir}", *MINE).value == run.value
