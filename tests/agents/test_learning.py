"""Training improves on where each learner starts, on problems where that start is poor."""

import math

import pytest
import torch

from qrl.agents import rewinding
from qrl.agents.deep_hedging import _positions
from qrl.config.catalogue import AGENTS
from qrl.envs.hedging import follow
from qrl.runs.runner import Runner
from tests.building import PUT_36, env_of, seeded

PUT = f"{PUT_36} env.steps=6 eval.paths=2000 eval.upper=false effort=0.08"
TRADE = "env=trading env.steps=5 eval.paths=2000 effort=0.03"
# Over few steps with a strong drift, the best hedge is far from delta.
DRIFT = "env=hedging env.steps=2 env.risk_aversion=0.5 simulator.drift=0.4 eval.paths=20000"
COSTS = "env=hedging env.steps=6 env.cost=0.02 eval.paths=5000"
PLAYERS = ("dqn", "reinforce", "ppo", "q_learning", "sarsa")


def assert_better(run, other):
    lead = other.value - run.value if run.minimise else run.value - other.value
    assert lead > 4 * math.hypot(run.stderr, other.stderr)


@pytest.fixture(autouse=True)
def no_rule_stands_in(monkeypatch):
    monkeypatch.setattr(Runner, "no_worse_than_rule", lambda self, learned, lead: learned)


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"{PUT} agent={agent}" for agent in (*PLAYERS, "lsm", "fqi")),
        f"{PUT} agent=fqi agent.model=network agent.paths=1000",
        *(f"{TRADE} agent={agent}" for agent in PLAYERS),
        "env=execution agent=ppo env.steps=5 env.risk_aversion=1e-5 effort=0.03",
        "env=market_making agent=ppo env.steps=20 env.max_inventory=2 eval.paths=20000 effort=0.05",
    ],
)
def test_a_learner_beats_its_untrained_policy(price, monkeypatch, overrides):
    trained = price(overrides)
    learner = AGENTS[trained.agent].load()
    train = learner.train

    def skip_training(self, env, rng, monitor):
        # The evaluator's own critic is an fqi too, and is still trained.
        return self.untrained(env) if hasattr(monitor, "curve") else train(self, env, rng, monitor)

    monkeypatch.setattr(learner, "train", skip_training)
    assert_better(trained, price(overrides))


@pytest.mark.parametrize(
    ("problem", "agent"),
    [
        *((DRIFT, agent) for agent in ("qlbs_dp", "qlbs_fqi", "deep_hedging", "ppo", "q_learning")),
        (f"{COSTS} env.objective=entropic", "deep_hedging"),
        (f"{COSTS} env.objective=entropic", "ppo"),
        (f"{COSTS} env.objective=cvar eval.paths=30000", "deep_hedging"),
    ],
)
def test_a_hedger_beats_delta(price, problem, agent):
    assert_better(*(price(f"{problem} effort=0.05 agent={name}") for name in (agent, "delta")))


def test_training_for_cvar_finds_the_best_single_hedge(price):
    run = price(
        "env=hedging env.objective=cvar env.level=0.9 env.steps=1 env.cost=0.02 simulator.rate=0 "
        "simulator.drift=0 simulator.vol=0.2 agent=deep_hedging effort=0.2 agent.paths=4000 "
        "eval.paths=50000"
    )
    normal = torch.special.ndtri((torch.arange(20_000, dtype=torch.float64) + 0.5) / 20_000)
    prices, shares = 100 * (0.2 * normal - 0.02).exp(), torch.linspace(-1, 0, 101)[:, None]
    losses = (100 - prices).relu() - shares * (prices - 100) + 2 * shares.abs()
    cvar = losses.topk(2000).values.mean(1)
    assert run.metrics["initial_hedge"] == pytest.approx(float(shares[cvar.argmin()]), abs=0.02)
    assert run.value == pytest.approx(float(cvar.min()), abs=3.3 * run.stderr + 0.02)


def test_the_gradient_through_a_band_is_that_of_following_it_date_by_date():
    centre, width, weights = torch.rand(3, 12, 50, generator=seeded())
    band = (centre - 0.5).requires_grad_(), (width / 2).requires_grad_()
    held = [torch.zeros(50)]
    for middle, half in zip(*band, strict=True):
        held.append(held[-1].clamp(middle - half, middle + half))
    gathered, looped = _positions(*band), torch.stack(held[1:])
    with torch.no_grad():
        assert torch.equal(gathered, follow(band[0] - band[1], band[0] + band[1], held[0]))
    torch.testing.assert_close(
        *(torch.autograd.grad((each * weights).sum(), band) for each in (gathered, looped))
    )


@pytest.mark.parametrize("span", [1, 2, 5])
def test_paths_that_are_simulated_again_join_up_and_keep_their_law(monkeypatch, span):
    env, paths = env_of("env.steps=11 simulator.vol=0.2"), 4000
    monkeypatch.setattr(rewinding, "STORED", span * paths)
    dates, path = [], []
    for run, states in rewinding.backwards(env, paths, 8, seeded()):
        assert len(states) - 1 == run.stop - run.start <= span
        assert not path or torch.equal(states[-1], path[0])
        dates, path = [*range(run.start, run.stop), *dates], [*states, *path[1:]]
    assert dates == list(range(11))
    returns = torch.stack(path)[..., 0].diff(dim=0) / (0.2 / math.sqrt(11))
    torch.testing.assert_close(returns.cov(), torch.eye(11), atol=0.08, rtol=0)


def test_a_basket_of_assets_that_move_as_one_is_a_put_on_one(price):
    words = f"{PUT_36} env.steps=4 agent=lsm effort=0.1 eval.paths=2000"
    basket = f"{words} env.payoff=basket_put simulator.assets=3"
    as_one, put = price(f"{basket} simulator.correlation=1"), price(words).benchmark.value
    assert as_one.value == pytest.approx(put, abs=3.3 * as_one.stderr + 1e-3)


def test_a_basket_put_with_one_date_is_its_mean_payoff(price):
    run = price(
        "env.payoff=basket_put simulator.spot=[90,110] simulator.vol=[0.1,0.4] env.strike=100 "
        "simulator.rate=0.05 simulator.correlation=0 env.steps=1 agent=lsm effort=0.1"
    )
    normal = torch.special.ndtri((torch.arange(1000, dtype=torch.float64) + 0.5) / 1000)
    one, other = (s * (v * normal + 0.05 - v * v / 2).exp() for s, v in ((90, 0.1), (110, 0.4)))
    expected = math.exp(-0.05) * float((100 - (one[:, None] + other) / 2).relu().mean())
    assert run.value == pytest.approx(expected, abs=3.3 * run.stderr + 2e-3)


def test_a_policy_learns_from_trained_on_and_is_valued_on_the_simulator(price):
    words = f"{TRADE} agent=q_learning env.cost=0 env.impact=0 env.risk_aversion=0"
    right = price(f"{words} simulator.means=[1,-1]")
    wrong = price(
        f"{words} simulator.means=[1,-1] +simulator@trained_on=regime trained_on.means=[-1,1]"
    )
    assert right.value > 10 * right.stderr
    assert wrong.value == pytest.approx(-right.value, rel=0.05)
    assert wrong.metrics["training_value"] == pytest.approx(right.value, rel=0.05)
