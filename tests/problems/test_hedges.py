"""A hedge's ask and advice are right within their errors, or the run says why there are none."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import qrl
from qrl.agents.protocol import TrainingMonitor
from qrl.agents.qlbs_fqi import QlbsFqi
from qrl.config.agents import QlbsFqiConfig
from qrl.envs.logs import Log
from qrl.problems.format_1 import as_it_was
from qrl.problems.hedging.benchmark import reference
from qrl.problems.hedging.evaluation.objectives import fresh_paths
from qrl.problems.tails import shocked_noise
from qrl.reports.published import published
from tests.building import HALPERIN, env_of, problem_of, seeded

ENTROPIC = "env=hedging env.objective=entropic"
SMALL = "effort=0.05 eval.paths=2000"
WILD_SABR = "env=hedging simulator=sabr env.payoff=call simulator.nu=1.5 simulator.rho=0.5"


def test_weighted_shocks_count_as_standard_normal_far_into_the_tail():
    noise, weights = shocked_noise(env_of("env=hedging env.steps=6"), 200_000, seeded())
    last, total = noise[-1, :, 0], noise[..., 0].sum(0) / 6**0.5
    assert float(weights.mean()) == pytest.approx(1, rel=0.01)
    assert float((weights * (last > 6)).mean()) == pytest.approx(9.866e-10, rel=0.15)
    assert float((weights * (total < -4)).mean()) == pytest.approx(3.167e-5, rel=0.15)


@pytest.mark.parametrize("aversion", [1, 2, 100])
def test_an_entropic_ask_that_depends_on_the_cut_off_fails(price, aversion):
    with pytest.raises(qrl.RunFailed, match=r"cut off.*env.risk_aversion=.*cvar"):
        price(f"{ENTROPIC} agent=delta env.risk_aversion={aversion} {SMALL}")


def test_the_risk_aversion_that_the_failure_names_works(price):
    with pytest.raises(qrl.RunFailed) as failure:
        price(f"{ENTROPIC} agent=delta env.steps=4 env.risk_aversion=5 {SMALL}")
    named = re.search(r"env.risk_aversion=\S+", str(failure.value))[0]
    assert price(f"{ENTROPIC} agent=delta env.steps=4 {named} {SMALL}").ok


def test_few_paths_hold_a_heavy_tailed_entropic_ask_within_their_error(price):
    for seed in range(4):
        run = price(
            f"{ENTROPIC} agent=delta simulator.vol=0.8 env.maturity=0.5 env.steps=4 "
            f"env.risk_aversion=0.05 effort=0.01 eval.paths=200 seed={seed}"
        )
        assert abs(run.value - 23.205) < 3.3 * run.stderr  # by a grid recursion for delta


def test_cvar_has_an_error_even_where_no_path_reaches_its_tail(price):
    run = price(
        "env=hedging env.objective=cvar env.level=0.999 agent=delta effort=0.01 eval.paths=64"
    )
    assert abs(run.value - 12.3) < 3.3 * run.stderr


def test_the_entropic_grid_gives_no_benchmark_that_its_cut_off_decides():
    assert reference(problem_of(f"{ENTROPIC} env.steps=6 env.risk_aversion=100")).name is None


def test_the_default_hedger_beats_delta_under_a_high_vol_of_vol(price):
    learned, delta = (
        price(f"{WILD_SABR} env.steps=8 effort=0.3 eval.paths=8000 agent={agent}")
        for agent in ("qlbs_dp", "delta")
    )
    assert learned.value < delta.value
    assert not any("fixed rule" in note for note in learned.notes)


@pytest.mark.parametrize("agent", ["qlbs_dp", "qlbs_fqi"])
def test_a_call_at_a_high_vol_is_hedged_as_the_quadrature_says(price, agent):
    run = price(
        f"env=hedging env.payoff=call simulator.vol=2 env.steps=8 agent={agent} effort=0.2 "
        "eval.paths=10000"
    )
    assert abs(run.value - run.benchmark.value) < 3.3 * run.stderr < 0.5


def test_delta_stands_in_for_a_default_learner_that_is_clearly_worse(price):
    problem = f"{ENTROPIC} env.risk_aversion=0.1 env.steps=4 {SMALL}"
    run = price(f"{problem} agent.updates=2 agent.lr=1 plots=true")
    assert any("that rule is the policy" in note for note in run.notes)
    assert run.value == price(f"{problem} agent=delta").value == price(f"run={run.run_dir}").value
    assert Path(run.run_dir, "hedge.png").exists()


def test_policies_of_format_1_neither_taper_nor_start_from_delta():
    env = as_it_was(env_of("env=hedging simulator=heston"))
    assert (env.knee, env.from_delta) == (float("inf"), False)


def test_advice_near_expiry_is_for_the_time_that_is_left(price):
    saved = f"run={price(f'env=hedging {SMALL}').run_dir} now.options=100 now.shares=-100"
    run = price(f"{saved} now.spot=98 now.time_left=0.001")
    assert run.metrics["shares_to_hold"] == pytest.approx(-99.9, abs=0.2)
    run = price(f"{saved} now.spot=98 now.time_left=0.06")
    assert run.metrics["shares_to_hold"] == pytest.approx(-62.8, abs=1)  # Black-Scholes's delta
    with pytest.raises(qrl.BadInput, match="expiry"):
        price(f"{saved} now.time_left=0")


def test_a_band_is_not_trusted_within_half_a_step_of_expiry(price):
    with pytest.raises(qrl.BadInput, match=r"env\.maturity=0\.001"):
        price(f"{ENTROPIC} env.cost=0.01 agent=whalley_wilmott now.time_left=0.001")


def first_logged_hedge(low, high):
    """Of a put whose best is -0.37, from a log whose actions are uniform between two ends."""
    env, rng = env_of(f"{HALPERIN} env.steps=2"), seeded()
    paths = fresh_paths(env, 40_000, rng)
    positions = low + (high - low) * torch.rand(paths.move.shape, generator=rng)
    config = QlbsFqiConfig("qlbs_fqi", None, None, None, None, "on_policy", 0.0)
    agent = QlbsFqi(replace(config, actions="logged"))
    policy = agent.train(Log.of(paths, positions), rng, TrainingMonitor(1.0))
    return float(policy.band(env.example())[0])


def test_a_fit_at_the_logged_actions_finds_the_best_among_them_and_goes_no_further():
    best = reference(problem_of(f"{HALPERIN} env.steps=2")).own["initial_hedge"]
    assert first_logged_hedge(-1, 0) == pytest.approx(best, abs=0.02)
    assert first_logged_hedge(-0.2, 0) == pytest.approx(-0.2, abs=0.02)


def test_noise_changes_the_fit_at_the_logged_actions(price):
    logged = f"{HALPERIN} env.steps=6 agent=qlbs_fqi agent.actions=logged {SMALL}"
    runs = [price(f"{logged} agent.noise={noise}") for noise in (0.15, 0.5)]
    assert runs[0].metrics["q_price"] != runs[1].metrics["q_price"]
    for run in runs:
        assert run.value == pytest.approx(run.benchmark.value, rel=0.005)


def test_halperins_put_has_its_published_figure(price):
    known = published(price(f"{HALPERIN} {SMALL}").config)
    assert known.figures == {"published": 4.9, "published error": 0.12}


def test_a_bet_on_the_drift_is_explained_and_so_is_an_ask_below_its_benchmark(price):
    problem = f"{HALPERIN} env.steps=4 env.hedge=drift {SMALL}"
    assert any("bet on the drift" in note for note in price(problem).notes)
    assert any("below the benchmark" in note for note in price(f"{problem} agent=delta").notes)


def test_a_hedge_that_runs_away_under_a_huge_drift_gives_way_to_delta(price):
    run = price(
        "env=hedging env.steps=12 env.maturity=0.2 env.strike=125 simulator.vol=0.001 "
        "simulator.dividend=0.8 simulator.drift=0.1 eval.paths=2000 effort=0.1"
    )
    assert run.value == pytest.approx(run.metrics["black_scholes"], rel=0.02)


def test_a_drift_that_rewards_huge_bets_fails_and_is_named(price):
    words = "env=hedging env.objective=entropic env.steps=2 simulator.vol=0.02"
    with pytest.raises(qrl.RunFailed, match=r"simulator\.drift=null"):
        price(f"{words} env.risk_aversion=0.03 simulator.drift=0.9")
