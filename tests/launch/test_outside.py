"""qrl.evaluate."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import qrl
from qrl import gym

POLICIES = {
    "env.steps=6": lambda seen: seen[:, 2] < -0.5,
    "env.steps=6 env.strike=130 env.shaping=false": lambda seen: np.zeros(len(seen), int),
    "env.steps=6 env.features=raw simulator=heston effort=0.1": lambda seen: (
        seen[:, 0] < 0.1 * seen[:, 1] - 0.1
    ),
    "contract=callable_note terms.maturity=0.25 effort=0.1": lambda seen: seen[:, 4] > 0,
    "env=hedging env.steps=5 env.objective=entropic env.cost=0.01": lambda seen: np.tanh(
        seen[:, -1:]
    ),
    "env=trading env.steps=8 env.discount=1": lambda seen: (seen[:, 0] > 0) * 3 + 1,
    "env=execution": lambda seen: np.tanh(seen[:, 0]) / 4,
    "env=market_making env.steps=20 env.arrival_rate=15": lambda seen: np.tanh(seen[:, :2]) / 2,
}


def rolled_out(act, overrides, count=20_000):
    envs = gym.make_vec(count, *overrides)
    seen, total, live = envs.reset(seed=1)[0], np.zeros(count), np.ones(count, bool)
    while live.any():
        seen, reward, ended, *_ = envs.step(act(seen))
        total, live = total + live * reward, live & ~ended
    return total.mean(), total.std() / count**0.5


@pytest.mark.parametrize("overrides", POLICIES)
def test_it_agrees_with_plain_roll_outs(overrides):
    found = qrl.evaluate(act := POLICIES[overrides], *overrides.split())
    value = found.metrics.get("gym_return", -found.value if found.minimise else found.value)
    mean, error = rolled_out(act, overrides.split())
    assert abs(value - mean) < 3.3 * np.hypot(
        error, found.metrics.get("gym_return_stderr", found.stderr)
    )


def test_it_gets_the_bound_and_the_shortfall_and_its_folder_can_be_compared(price):
    theirs = qrl.evaluate(POLICIES["env.steps=6"], "env.steps=6", name="mine, v2")
    best = theirs.benchmark.value
    assert theirs.interval[0] < best < theirs.interval[1]
    assert theirs.metrics["shortfall"] == pytest.approx(
        best - theirs.value, abs=4 * theirs.stderr + 1e-3
    )
    table = qrl.compare(theirs.run_dir, price("agent=lsm env.steps=6").run_dir).table
    assert [row["agent"] for row in table.record()["rows"]] == ["mine, v2", "lsm"]
    with pytest.raises(qrl.BadInput, match="does not keep"):
        qrl.load(theirs.run_dir)


def test_what_is_observed_does_not_depend_on_shaping():
    plain, unshaped = (gym.make(f"env.shaping={x}").reset(seed=0)[0] for x in ("true", "false"))
    assert (plain == unshaped).all()


@pytest.mark.parametrize(
    ("env", "act", "message"),
    [
        ("american", lambda seen: 0, "shape"),
        ("american", lambda seen: np.full(len(seen), 2), "out of range.* from 0 to 1, not 2"),
        ("american", lambda seen: (np.zeros(len(seen)), None), "Return the actions alone"),
        ("trading", lambda seen: np.full(len(seen), 0.5), "whole number"),
        ("market_making", lambda seen: np.zeros(len(seen)), r"shape \(\d+, 2\)"),
        ("execution", lambda seen: np.full((len(seen), 1), np.nan), "NaN"),
        ("hedging", lambda seen: np.full((len(seen), 1), 1.5), "from -1 to 1, not 1.5"),
    ],
)
def test_a_bad_action_is_named(env, act, message):
    with pytest.raises(qrl.BadInput, match=message):
        qrl.evaluate(act, f"env={env}")


def test_the_policys_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        qrl.evaluate(lambda seen: 1 // 0, "env=execution")


def test_the_example_trains_stable_baselines_to_near_our_own_value(capsys):
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sb3_ppo.py"))
    assert names["theirs"].value == pytest.approx(names["ours"].value, rel=0.05)
    assert "sb3" in capsys.readouterr().out
