"""Contracts that the engine knows nothing of: memory, coupons, automatic ends and an issuer."""

import math

import numpy as np
import pytest
import torch
from scipy.special import ndtr

from qrl import gym, plugins
from qrl.config.options import PAYOFFS, Payoff
from tests.building import env_of, seeded
from tests.expected import holds


class Put(plugins.CustomContract):
    def payoff(self, time, state):
        return (1 - state.log_prices[..., 0].exp()).relu()


class GeometricAsian(plugins.CustomContract):
    """Pays at its last date alone, so it has a closed form."""

    memory = {"total": 0.0}  # noqa: RUF012

    def remember(self, time, state):
        return state.replace(total=state["total"] + state.log_prices[..., 0])

    def payoff(self, time, state):
        return torch.where(time > 0.99, ((state["total"] / 4).exp() - 1).relu(), -1)


class CallableNote(plugins.CustomContract):
    """A coupon of 3% while the price is above 90%, which ends at a loss once it is below 70%."""

    side = -1

    def flow(self, time, state):
        return 0.03 * (state.log_prices[..., 0] > math.log(0.9))

    def ends(self, time, state):
        price = state.log_prices[..., 0].exp()
        return price < 0.7, price

    def payoff(self, time, state):
        return torch.where(time > 0, 1.0, 2.0).expand_as(state.log_prices[..., 0])


def note_on_a_grid(spot=1.0, rate=0.05, vol=0.2, steps=4):
    """Cells have an edge at each barrier."""
    dt, size = 1 / steps, math.log(0.9 / 0.7) / 60
    edges = math.log(0.7) + size * np.arange(-300, 400)
    prices = np.exp(edges[1:] - size / 2)

    def mean(starts, values):
        moves = edges - np.log(starts)[:, None] - (rate - vol**2 / 2) * dt
        return math.exp(-rate * dt) * np.diff(ndtr(moves / (vol * dt**0.5))) @ values

    kept = np.ones_like(prices)
    for _ in range(steps):
        value = 0.03 * (prices > 0.9) + np.where(prices < 0.7, prices, np.minimum(kept, 1))
        kept = mean(prices, value)
    return 100 * float(mean(np.array([spot]), value)[0])


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for contract in (Put, GeometricAsian, CallableNote):
        monkeypatch.setitem(PAYOFFS, contract.__name__, Payoff(0, contract=contract))


@pytest.mark.parametrize("agent", ["fqi", "lsm", "dqn"])
def test_a_put_that_is_written_as_a_contract_has_the_puts_price(price, agent):
    run = price(f"env.payoff=Put env.steps=4 agent={agent} effort=0.2")
    assert holds(run, price("agent=lsm env.steps=4").benchmark.value)
    assert run.interval[1] - run.interval[0] < 0.01 * run.value


def test_a_contract_with_memory_has_its_closed_form(price):
    times = np.arange(1, 5) / 4
    mean, variance = 0.03 * times.mean(), 0.04 * np.minimum.outer(times, times).mean()
    d2 = mean / variance**0.5
    exact = math.exp(mean + variance / 2) * ndtr(d2 + variance**0.5) - ndtr(d2)
    run = price("env.payoff=GeometricAsian env.steps=4 effort=0.2")
    assert holds(run, 100 * math.exp(-0.05) * exact)
    assert run.stderr < 0.002 * run.value


@pytest.mark.parametrize("agent", ["fqi", "dqn"])
def test_an_issuers_policy_bounds_a_note_from_above_and_the_dual_from_below(price, agent):
    run = price(f"env.payoff=CallableNote env.steps=4 agent={agent} effort=0.2 greeks=true")
    exact, found = note_on_a_grid(), run.metrics
    assert run.minimise and found["lower"] <= run.value
    assert run.interval[0] - 2 * run.stderr < exact < run.interval[1] + 2 * run.stderr
    assert run.interval[1] - run.interval[0] < 0.003 * exact
    delta = (note_on_a_grid(spot=1.001) - note_on_a_grid(spot=0.999)) / 0.2
    vega = (note_on_a_grid(vol=0.201) - note_on_a_grid(vol=0.199)) / 0.002
    assert abs(found["delta"] - delta) < 3.3 * found["delta_stderr"] < 0.02
    assert abs(found["vega"] - vega) < 3.3 * found["vega_stderr"] < 0.5 * abs(vega)


def test_gymnasium_pays_a_contracts_flows():
    env = env_of("env.payoff=CallableNote env.steps=4")
    obs = env.observe(slice(None), env.walk(0, 4, env.start(40_000), seeded())[0])
    expected = 100 * float((obs.flow[:-1].sum(0) + obs.payoff[-1]).mean())
    envs = gym.make_vec(40_000, "env.payoff=CallableNote", "env.steps=4")
    envs.reset(seed=0)
    total = sum(envs.step(np.zeros(40_000, int))[1] for _ in range(4))
    assert abs(total.mean() - expected) < 5 * total.std() / 200
    assert expected < -100
