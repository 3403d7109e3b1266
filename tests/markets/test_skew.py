"""Rough Bergomi, and Heston on several assets."""

import math

import pytest
import torch

from qrl.problems.exercise.env import ExerciseEnv
from tests.building import problem_of

QUICK = "env.steps=4 effort=0.05 eval.paths=1000 eval.control=learned plots=false"
BASKET = "simulator=heston simulator.assets=2 env.payoff=max_call"


def log_returns(overrides, paths=40_000):
    env = ExerciseEnv.build(problem_of(f"{overrides} env.steps=4"), torch.device("cpu"))
    states, _ = env.walk(0, env.steps, env.start(paths), torch.Generator().manual_seed(1))
    return env.named(states[-1]).log_prices.double() - env.named(states[0]).log_prices


@pytest.mark.parametrize("market", ["simulator=rough_bergomi simulator.eta=1", BASKET])
def test_discounted_prices_are_martingales(market):
    grown = (log_returns(f"{market} simulator.rate=0.05") - 0.05).exp()
    assert ((grown.mean(0) - 1).abs() < 4 * grown.std(0) / math.sqrt(len(grown))).all()


def test_hestons_assets_have_their_correlation():
    returns = log_returns(f"{BASKET} simulator.correlation=0.6 simulator.xi=0.05")
    assert float(returns.T.corrcoef()[0, 1]) == pytest.approx(0.6, abs=0.015)


def test_rough_bergomi_with_no_vol_of_vol_is_black_scholes(price):
    run = price(f"simulator=rough_bergomi simulator.eta=0 simulator.variance=0.09 {QUICK}")
    tree = price(f"simulator.vol=0.3 simulator.rate=0.05 agent=lsm {QUICK}").benchmark.value
    assert run.interval[0] - 1e-3 < tree < run.interval[1] + 1e-3
    assert run.interval[1] - run.interval[0] < 0.005 * tree


def test_assets_that_move_as_one_price_as_one(price):
    run = price(f"{BASKET.replace('max_call', 'basket_put')} simulator.correlation=1 {QUICK}")
    one = price(f"simulator=heston {QUICK}").benchmark.value
    assert run.interval[0] < one < run.interval[1]
    assert run.interval[1] - run.interval[0] < 0.05 * one
