import numpy as np
import pytest
import torch

import qrl
from qrl.numerics.estimates import Estimate, SampleSize, estimate, mean_and_error, over_windows
from tests.building import HALPERIN, PUT_36, seeded
from tests.expected import cases, covers, holds, last_digit


class Normals:
    chunk = 1000

    def __init__(self):
        self.sizes = []

    def sample(self, paths, rng):
        self.sizes.append(paths)
        draws = torch.randn(paths, generator=rng).double()
        return torch.stack([draws.sum(), draws.square().sum()])

    def summarise(self, sums, paths):
        return Estimate(*mean_and_error(sums, paths), paths)


def test_paths_are_drawn_in_chunks_until_the_error_is_small_enough():
    loose, tight = Normals(), Normals()
    estimate(loose, SampleSize(100, 10**6, lambda mean: 0.02), seeded())
    found = estimate(tight, SampleSize(100, 10**6, lambda mean: 0.005), seeded())
    assert 0.003 < found.stderr <= 0.005
    assert max(tight.sizes) == 1000
    assert tight.sizes[: len(loose.sizes)] == loose.sizes


def test_the_error_over_overlapping_windows_is_honest():
    rng = np.random.default_rng(0)
    sums = (np.convolve(rng.standard_normal(400), np.ones(20), "valid") for _ in range(300))
    found = [over_windows(values, 20) for values in sums]
    ratio = np.mean([each.stderr for each in found]) / np.std([each.mean for each in found])
    assert 0.9 < ratio < 1.25


@pytest.mark.parametrize("setting", ["agent=lsm", "agent=dqn agent.transitions=20"])
def test_the_interval_covers_the_true_price_for_a_good_policy_and_a_bad(setting):
    seeds = ",".join(map(str, range(40)))
    runs = qrl.compare(
        *f"{PUT_36} env.steps=4 eval.paths=300 {setting} seed={seeds}".split()
    ).results
    assert covers(
        sum(run.interval[0] <= run.benchmark.value <= run.interval[1] for run in runs), 40
    )
    assert (max(run.metrics["shortfall"] for run in runs) > 0.05) == ("dqn" in setting)


@pytest.mark.parametrize("case", cases("awkward_contracts"), ids=lambda case: case["why"])
def test_awkward_contracts_are_right(price, case):
    run = price(f"{case['overrides']} agent=lsm")
    contract, spot = run.config["env"], run.config["simulator"]["spot"]
    assert abs(run.value - case["value"]) <= 1e-4 * case["strike"]
    assert holds(run, case["value"], last_digit(case["value"]))
    assert (
        run.value
        >= (spot - contract["strike"]) * (1 if contract["payoff"] == "call" else -1) - 1e-9
    )


def test_an_estimate_with_no_path_in_the_money_does_not_claim_to_be_exact(price):
    assert price("agent=lsm env.strike=10").stderr > 0


def test_a_geometric_put_on_many_assets_holds_its_exact_value(price):
    run = price(
        "env.payoff=geometric_put simulator.assets=40 simulator.correlation=0.4 env.steps=10"
    )
    assert run.benchmark.name == "binomial"
    assert holds(run, run.benchmark.value, run.benchmark.error)


def test_an_error_that_is_out_of_reach_is_refused(price):
    with pytest.raises(qrl.BadInput, match="paths"):
        price("agent=lsm env.steps=2 simulator=markov_chain eval.control=european eval.stderr=1e-5")


def test_greeks_are_the_references(price):
    case = cases("desk")[0]
    run = price(f"{case['overrides']} agent=lsm greeks=true")
    found = run.metrics
    assert found["delta"] == pytest.approx(case["delta"], abs=0.005)
    for name, share in (("gamma", 0.05), ("vega", 0.02), ("rho", 0.02)):
        assert found[name] == pytest.approx(case[name], rel=share)
    assert abs(found["theta"] - run.benchmark.metrics["theta"]) < 3.3 * found["theta_stderr"]
    assert 0.5 < found["early_exercise_probability"] < 0.9
    assert 0 < found["mean_exercise_time"] < 1


def test_exercise_at_once_has_a_delta_of_one_and_no_gamma(price):
    found = price("agent=lsm simulator.spot=50 env.strike=100 greeks=true").metrics
    assert (found["delta"], found["gamma"], found["early_exercise_probability"]) == (
        pytest.approx(-1),
        0,
        1,
    )


def test_each_assets_delta_is_its_share_of_the_geometric_means(price):
    basket = price(
        "env.payoff=geometric_put simulator.spot=[50,200] env.strike=100 "
        "simulator.correlation=1 env.steps=5 greeks=true"
    )
    single = price("agent=lsm env.steps=5 greeks=true").benchmark.metrics["delta"]
    assert basket.metrics["delta"] == pytest.approx([single, single / 4], abs=0.005)


def test_greeks_under_heston_agree_with_finite_differences(price):
    run = price("simulator=heston agent=lsm env.steps=4 env.maturity=0.25 greeks=true effort=0.2")
    for name in ("delta", "gamma", "vega"):
        expected = run.benchmark.metrics[name]
        assert abs(run.metrics[name] - expected) < 3.3 * run.metrics[f"{name}_stderr"] + 0.01 * abs(
            expected
        )


@pytest.mark.parametrize(
    ("case", "precision"), list(zip(cases("desk")[1:3], (0.05, 0.001), strict=True))
)
def test_cash_dividends_keep_the_interval_valid(price, case, precision):
    run = price(f"{case['overrides']} agent=lsm")
    assert holds(run, case["value"], precision)
    assert run.metrics["dates"] == run.config["env"]["steps"] + 1


def test_continuous_exercise_is_extrapolated_and_can_be_run_again(price):
    run = price(f"{PUT_36} agent=lsm env.exercise=continuous")
    assert run.interval[0] < 4.48667 < run.interval[1] < run.interval[0] + 0.004
    assert run.value > run.metrics["on_dates"] + 0.008
    assert price(f"run={run.run_dir}").value == run.value


def test_the_ask_has_the_references_parts(price):
    case = cases("hedging")[3]
    run = price(f"{case['overrides']} eval.paths=60000")
    assert abs(run.value - case["value"]) < 3.3 * run.stderr
    for name in ("mean_cost", "risk_premium", "std_cost", "cross_sectional_price", "initial_hedge"):
        assert run.metrics[name] == pytest.approx(case[name], rel=0.02)


@pytest.mark.parametrize("case", cases("hedging")[6:])
def test_the_rules_cost_what_pfhedge_says_and_the_learned_band_less(price, case):
    run = price(f"{case['overrides']} effort=0.3")
    for rule in ("delta", "whalley_wilmott"):
        assert run.metrics[rule] == pytest.approx(case[rule], abs=1e-4)
    assert case["value"] - 3.3 * run.stderr - 2e-6 < run.value < case["pfhedge_band_net"]


def test_cvar_is_the_mean_loss_plus_its_tail(price):
    run = price(f"{HALPERIN} env.objective=cvar env.level=0.9 env.steps=5 agent=delta effort=0.1")
    assert run.value == pytest.approx(run.metrics["mean_cost"] + run.metrics["tail"], abs=0.05)
