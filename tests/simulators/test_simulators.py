import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qrl.problems.exercise.benchmark.quantlib import finite_differences
from qrl.simulators.curves import Curve
from qrl.simulators.gbm import Gbm
from qrl.simulators.state import State
from tests.building import HISTORY, env_of, problem_of, seeded

MARKETS = [
    "simulator.dividend=0.03",
    "env.payoff=max_call simulator.vol=[0.1,0.3,0.5] simulator.correlation=-0.3",
    "simulator=heston simulator.xi=1 simulator.kappa=0.5 simulator.rho=-0.9 env.maturity=5",
    "simulator=heston simulator.xi=0",
    "simulator=sabr simulator.dividend=0.01",
    "simulator=sabr simulator.beta=0 simulator.alpha=60 simulator.nu=0.6 env.maturity=2",
    "simulator=sabr simulator.beta=1 simulator.alpha=0.2 simulator.nu=0 simulator.rho=1",
    f"{HISTORY} env.maturity=0.2",
    "simulator.zero_rates=[[0.3,0.01],[2,0.2]] simulator.term_vols=[[0.2,0.5],[1,0.3]]",
    "simulator=heston simulator.dividend_yields=[[0.3,0.3],[0.8,0.1]]",
]


def last_prices(env, paths=40_000):
    return (
        env.named(env.walk(0, env.steps, env.start(paths), seeded())[0][-1])
        .log_prices.double()
        .exp()
    )


@pytest.mark.parametrize("overrides", MARKETS)
def test_the_discounted_spot_is_a_martingale(overrides):
    env = env_of(f"{overrides} env.steps=2")
    growth = torch.exp(env.market.growth(env.times[0], env.times[-1]))
    ratio = last_prices(env) / growth / env.market.initial.log_prices.exp()
    assert ((ratio.mean(0) - 1).abs() < 3.5 * ratio.std(0) / len(ratio) ** 0.5).all()


@pytest.mark.parametrize("overrides", [MARKETS[2], MARKETS[5]])
def test_one_long_step_prices_a_european_put_as_quantlib_does(overrides):
    problem, env = problem_of(f"{overrides} env.steps=1"), env_of(f"{overrides} env.steps=1")
    payoff = (1 - last_prices(env)).relu() * env.contract.discount[-1]
    expected, error = finite_differences(problem.env, problem.simulator, "european")
    assert abs(payoff.mean() - expected) < 3.3 * payoff.std() / len(payoff) ** 0.5 + error


@pytest.mark.parametrize("correlation", [0.6, -0.4, 1])
def test_assets_have_the_correlation_that_was_asked_for(correlation):
    env = env_of(
        f"env.payoff=max_call simulator.assets=3 simulator.correlation={correlation} env.steps=1"
    )
    assert float(last_prices(env).log().T.corrcoef()[0, 2]) == pytest.approx(correlation, abs=0.02)


def test_an_absorbed_sabr_price_stays_at_zero():
    env = env_of(f"{MARKETS[5]} env.steps=8")
    dead = env.walk(0, 8, env.start(5000), seeded())[0][..., 0] < -25
    assert dead[4].any()
    assert (dead[:-1] <= dead[1:]).all()


def test_the_chain_knows_its_own_mean_return():
    env = env_of(
        "env=hedging simulator=markov_chain simulator.states=7 simulator.vol=0.5 env.steps=2"
    )
    returns = env.walk(0, 1, env.start(200_000), seeded())[0][1, :, 0].double().expm1()
    expected = float(env.market.mean_return(env.times[0], env.times[1], env.contract.initial))
    assert len(returns.unique()) <= 7
    assert float(returns.mean()) == pytest.approx(
        expected, abs=3.3 * float(returns.std()) / 200_000**0.5
    )


def test_a_history_starts_from_the_vol_that_it_is_given():
    env = env_of(f"{HISTORY} simulator.vol=0.5 env.maturity=0.004")
    assert float(last_prices(env).log().std()) == pytest.approx(0.5 / math.sqrt(252), rel=0.02)


def test_a_stack_of_models_steps_each_as_it_would_alone():
    models = [env_of(f"simulator.vol={vol} simulator.rate={vol / 5}").market for vol in (0.1, 0.4)]
    noise, dt = torch.randn(2, 7, 1, generator=seeded()), torch.tensor([[0.1], [0.3]])
    together = Gbm.stack(models).step(dt * 0, dt, State(torch.zeros(2, 7, 1)), noise)
    for index, model in enumerate(models):
        alone = model.step(dt[index] * 0, dt[index], State(torch.zeros(7, 1)), noise[index])
        torch.testing.assert_close(together.log_prices[index], alone.log_prices)


@given(st.lists(st.floats(-0.1, 0.2), min_size=1, max_size=6), st.floats(0, 9), st.floats(0, 3))
def test_a_curve_meets_its_points_and_its_integrals_add_up(rates, t, dt):
    means = torch.tensor(rates, dtype=torch.float64)
    times = torch.arange(1.0, len(rates) + 1, dtype=torch.float64) ** 1.3
    curve, (t, dt) = Curve.through(times, means), torch.tensor([t, dt], dtype=torch.float64)
    torch.testing.assert_close(curve.until(times), means * times)
    torch.testing.assert_close(curve.until(t) + curve.over(t, dt), curve.until(t + dt))


def test_a_state_keeps_the_parts_that_a_step_does_not_name():
    state = State(torch.zeros(3, 2)).replace(variance=torch.tensor(0.04), total=torch.arange(3.0))
    moved = state.replace(torch.ones(5, 3, 2), variance=torch.tensor(0.09))
    assert (moved.assets, moved.packed.shape) == (2, (5, 3, 4))
    assert moved["total"][4].tolist() == [0, 1, 2]
