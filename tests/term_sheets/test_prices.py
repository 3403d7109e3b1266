"""Term sheets against grids and closed forms."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

import qrl
from qrl import gym
from tests.building import HISTORY
from tests.expected import holds
from tests.term_sheets import grids
from tests.term_sheets.drawn import NAMES, SHEETS, drawn

NOTE = "contract=callable_note terms.maturity=0.25 terms.barrier=0.85 terms.coupon=0.1"


def note(market=None, **terms):
    return grids.callable_note(market or grids.Market(), 0.1, 0.85, maturity=0.25, **terms)


def near(metrics, name, exact, widest):
    return abs(metrics[name] - exact) < 3.3 * metrics[f"{name}_stderr"] < 3.3 * widest


@pytest.mark.parametrize("name", NAMES)
def test_the_interval_holds_a_grids_value_on_random_parameters(price, name):
    overrides, value = drawn(name, random.Random(name), most_steps=8)
    run = price(f"{overrides} effort=0.2 eval.paths={20_000 if name == 'autocall' else 500}")
    assert holds(run, value, 3e-4)
    assert run.interval[1] - run.interval[0] < 0.01 * value


def test_gauss_newton_fits_an_asian_over_many_dates(price):
    run = price("contract=asian_call terms.steps=16 effort=0.4 eval.paths=500")
    assert run.config["agent"]["newton_steps"]
    assert holds(run, grids.asian_call(grids.Market(), steps=16), 3e-4)
    assert run.interval[1] - run.interval[0] < 0.002 * run.value


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "ppo", "lsm"])
def test_every_agent_learns_when_to_call_a_note(price, agent):
    run = price(f"{NOTE} agent={agent} effort=0.1 eval.paths=300")
    assert run.minimise and run.metrics["lower"] <= run.value == run.upper
    assert holds(run, note())
    assert run.value - note() < 0.3 * (note(callable=False) - note())


def test_a_notes_greeks_and_its_value_without_the_right_are_the_grids(price):
    found, market = price(f"{NOTE} greeks=true effort=0.3").metrics, grids.Market()

    def slope(key, size):
        down, up = (replace(market, **{key: getattr(market, key) + x}) for x in (-size, size))
        return (note(up) - note(down)) / (2 * size)

    assert near(found, "without_right", note(callable=False), 0.03)
    assert near(found, "right", note(callable=False) - note(), 0.03)
    assert near(found, "vega", slope("vol", 1e-3), 1)
    assert near(found, "rho", slope("rate", 1e-3), 3)
    assert sum(each["chance"] for each in found["endings_by_date"]) == pytest.approx(1)


def test_delta_is_right_next_to_a_barrier(price):
    found = price("contract=knock_out_put simulator.spot=107 greeks=true effort=0.1").metrics
    assert near(found, "delta", -0.3958, 0.004)


def test_a_digital_on_two_assets_has_its_closed_forms(price, file):
    text = "flows:\n  - when: 1\n    pays: 100 * (min(S) > 100)\n"
    run = price(f"contract={file(text, '.yaml')} simulator.spot=[100,110] greeks=true effort=0.1")
    d2 = (np.log([1, 1.1]) + 0.03) / 0.2
    value, densities = 100 * math.exp(-0.05) * ndtr(d2).prod(), np.exp(-(d2**2) / 2) / 2.506628
    assert holds(run, value)
    deltas = value * densities / ndtr(d2) / 0.2 / [100, 110]
    misses = abs(np.array(run.metrics["delta"]) - deltas) / run.metrics["delta_stderr"]
    assert misses.max() < 3.3 and max(run.metrics["delta_stderr"]) < 0.03


def test_an_exchange_option_has_margrabes_price(price):
    run = price(
        "contract=spread_option simulator.vol=[0.2,0.3] simulator.correlation=0.5 terms.steps=3 "
        "effort=0.2 eval.paths=500"
    )
    assert holds(run, 100 * (2 * ndtr(math.sqrt(0.07) / 2) - 1))
    assert run.stderr < 0.03
    assert near(run.metrics, "european", 100 * (2 * ndtr(math.sqrt(0.07) / 2) - 1), 1)


@pytest.mark.parametrize(
    "market",
    [
        "simulator.cash_dividends=[[0.25,2],[0.4,3]]",
        "simulator.zero_rates=[[0.5,0.02],[1,0.06]] simulator.term_vols=[[0.5,0.3],[1,0.25]]",
        "simulator=markov_chain",
        "simulator=heston",
        "simulator=sabr",
        f"{HISTORY} simulator.spot=100",
    ],
)
def test_a_put_with_dates_that_only_watch_agrees_with_the_american_env(price, file, market):
    text = (
        "memory:\n  seen: {start: 0, when: {steps: 8, until: 0.5}, update: 1}\n"
        "rights:\n  - {who: holder, when: [0.25, 0.5], pays: 'seen * max(105 - S, 0)'}\n"
    )
    small = f"{market} agent=lsm effort=0.1 eval.paths=1000"
    if "markov" in market:  # a chain's moves depend on the length of its steps
        text = text.replace("steps: 8", "steps: 2")
    ours = price(f"contract={file(text, '.yaml')} {small}")
    theirs = price(f"env.dates=[0.25,0.5] env.strike=105 {small}")
    assert holds(ours, theirs.value, theirs.interval[1] - theirs.interval[0])
    assert ours.stderr < 0.01 * ours.value


def test_the_order_on_a_date_is_memory_flows_ends_rights(price, file):
    text = """
memory:
  count: {start: 0, when: [0, 1, 2, 3], update: count + 1}
  twice: {start: 0, when: [0, 1, 2, 3], update: 2 * count}
flows: [{when: [0, 1, 2, 3], pays: twice}]
ends:
  - {when: [1, 2, 3], if: count >= 3, pays: 100}
  - {when: 2, pays: 1000}
rights: [{who: holder, when: [1, 2], pays: 10000 * (t > 1)}]
"""
    run = price(f"contract={file(text, '.yaml')} simulator.rate=0 effort=0.02")
    assert run.value == pytest.approx(2 + 4 + 6 + 100, abs=1e-3)
    assert run.metrics["expected_life"] == pytest.approx(2)
    assert [(each["way"], each["chance"]) for each in run.metrics["endings"]] == [("ends[0]", 1)]


def test_a_right_that_only_loses_is_never_used_and_one_for_today_may_be(price, file):
    losing = "rights: [{who: holder, when: [0.5, 1], pays: -S}]\nflows: [{when: 1, pays: -1}]"
    run = price(f"contract={file(losing, '.yaml')} simulator.rate=0 effort=0.05")
    assert run.value == pytest.approx(-1, abs=1e-3)
    today = "rights: [{who: issuer, when: 0, pays: 5}]\nflows: [{when: [0, 1], pays: 7}]"
    run = price(f"contract={file(today, '.yaml')} effort=0.05")
    assert run.value == pytest.approx(12) and run.metrics["expected_life"] == 0


def test_memory_may_hold_a_number_for_each_asset(price, file):
    text = """
memory: {first: {start: 0, when: 0.5, update: S}}
flows: [{when: 1, pays: sum(S / first)}]
"""
    run = price(f"contract={file(text, '.yaml')} simulator.dividend=[0,0.1] eval.paths=20000")
    assert holds(run, math.exp(-0.05) * (math.exp(0.025) + math.exp(-0.025)), 1e-6)


@pytest.mark.parametrize("right", ["", "rights: [{who: holder, when: 0.5, pays: 1}]"])
def test_the_error_covers_a_jackpot_that_no_path_meets(price, file, right):
    text = f"flows: [{{when: 1, pays: 1 + 1e4 * (S > 235)}}]\n{right}"
    run = price(f"contract={file(text, '.yaml')} simulator.rate=0 eval.paths=2000 effort=0.1")
    assert holds(run, 1 + 1e4 * ndtr(-(math.log(2.35) + 0.02) / 0.2))


def test_a_value_that_lies_in_paths_out_of_reach_fails(price, file):
    text = "flows: [{when: 1, pays: (S / 100) ** 25}]"
    with pytest.raises(qrl.RunFailed, match="too rare to sample"):
        price(f"contract={file(text, '.yaml')}")


def test_a_running_trade_takes_its_initial_levels_and_its_memory_as_terms(price):
    words = "contract=callable_note terms.maturity=0.25 terms.coupon=0 simulator.rate=0"
    run = price(f"{words} terms.S0=125 terms.hit=1 eval.paths=500 effort=0.2")
    d1 = math.log(0.8) / 0.1 + 0.05
    assert holds(run, 80 * ndtr(-d1) + 100 * ndtr(d1 - 0.1), 1e-3)


def test_gymnasium_pays_what_the_sheet_does():
    envs = gym.make_vec(20_000, "contract=autocall")
    envs.reset(seed=0)
    total, playing = np.zeros(20_000), np.ones(20_000, bool)
    while playing.any():
        _, reward, ended, *_ = envs.step(np.ones(20_000, int))
        total, playing = total + reward * playing, playing & ~ended
    assert abs(total.mean() - grids.autocall(grids.Market())) < 4 * total.std() / 20_000**0.5

    env = gym.make(f"contract={SHEETS / 'put.yaml'}", "terms.strike=150", "simulator.vol=0")
    env.reset(seed=0)
    assert env.step(1)[1:3] == (0, False)  # today allows no exercise
    _, reward, ended, *_ = env.step(1)
    assert ended and reward == pytest.approx(150 * math.exp(-0.001) - 100, abs=1e-3)
