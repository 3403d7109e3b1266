"""Saved policies that are asked what to do, and hedges on the user's own data."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qrl
from tests.building import HALPERIN, PRICE_FILES, PUT_36, price_file


def test_a_saved_policy_says_whether_to_exercise_and_refuses_what_it_does_not_know(price):
    saved = f"run={price(f'{PUT_36} agent=lsm').run_dir}"
    answers = [
        price(f"{saved} now.time_left={left} now.spot={spot}").metrics["exercise_now"]
        for left, spot in ((0.5, 33), (0.5, 36), (0.03, 36), (0, 41))
    ]
    assert answers == [True, False, True, False]
    for outside in (
        "now.spot=5",
        "now.time_left=2",
        "now.spot=36 env.strike=45",
        "now.vol=0.3",
        "env.steps=10",
        "agent=dqn",
    ):
        with pytest.raises(qrl.BadInput, match=outside.split()[-1].partition("=")[0]):
            price(f"{saved} {outside}")


def test_a_policy_of_the_spot_alone_runs_in_another_model_but_not_the_reverse(price):
    plain = price("agent=lsm env.steps=5")
    under_heston = price(f"run={plain.run_dir} simulator=heston effort=0.1")
    assert under_heston.interval[0] < under_heston.benchmark.value < under_heston.interval[1]
    seeing = price("agent=lsm env.steps=2 simulator=heston effort=0.05")
    with pytest.raises(qrl.BadInput, match="observes the state of simulator=heston"):
        price(f"run={seeing.run_dir} simulator=gbm")


def test_a_saved_hedge_says_how_many_shares_to_trade(price):
    saved = f"run={price(f'{HALPERIN} env.steps=12').run_dir} now.options=100 now.time_left=0.5"
    found = price(f"{saved} now.spot=90 now.shares=-40").metrics
    assert found["shares_to_hold"] == pytest.approx(-78.7, abs=1.5)  # Black-Scholes's delta
    assert found["shares_to_trade"] == pytest.approx(found["shares_to_hold"] + 40)


def test_inside_its_band_a_hedge_does_not_trade(price):
    run = price(
        "env=hedging env.objective=entropic env.risk_aversion=0.1 env.cost=0.01 "
        "agent=whalley_wilmott effort=0.01"
    )
    trades = [
        price(f"run={run.run_dir} now.options=100 now.shares={held}").metrics["shares_to_trade"]
        for held in (-37, 0)
    ]
    assert trades[0] == 0 > -10 > trades[1]


def test_a_hedge_is_learned_from_a_users_log_and_valued_on_its_held_out_paths(price, file):
    rng = np.random.default_rng(0)
    returns = rng.normal((0.05 - 0.15**2 / 2) / 6, 0.15 / 6**0.5, (6000, 6))
    prices = 50 * np.exp(np.pad(returns.cumsum(1), ((0, 0), (1, 0))))
    lines = (
        f"{p},{t},{prices[p, t]:.4f},{rng.uniform(-1, 1):.2f}"
        for p in range(6000)
        for t in range(7)
    )
    log = file("path,step,price,position\n" + "\n".join(lines))
    run = price(f"agent.log={log} simulator.rate=0.03 env.risk_aversion=0.1")
    exact = price(
        f"{HALPERIN} simulator.spot=50 env.steps=6 env.risk_aversion=0.1 eval.paths=100"
    ).benchmark
    assert (run.benchmark, run.metrics["paths"]) == (None, 1800)
    assert abs(run.value - exact.value) < 3.3 * run.stderr
    assert run.metrics["q_price"] == pytest.approx(exact.value, rel=0.02)
    assert run.metrics["initial_hedge"] == pytest.approx(exact.metrics["initial_hedge"], abs=0.015)


def clustered(last_vol):
    rng, variance, returns = np.random.default_rng(0), 1e-4, []
    for _ in range(1500):
        returns.append(variance**0.5 * rng.standard_normal())
        variance = 2e-6 + 0.1 * returns[-1] ** 2 + 0.88 * variance
    return [*returns, *(last_vol * np.resize([1, -1], 30))]


def test_a_history_prices_from_todays_vol_and_its_backtest_never_sees_the_later_part(
    price, file, monkeypatch
):
    from qrl.runs.context import RunContext

    fitted, train = [], RunContext.train

    def noting(context, spec, env, name="", **more):
        learned = train(context, spec, env, name, **more)
        fitted.extend([learned.policy.hedge.pieces] * (name == "backtest"))
        return learned

    monkeypatch.setattr(RunContext, "train", noting)
    calm, wild = (
        price(
            f"env=hedging simulator.file={file(price_file(clustered(vol)))} "
            "simulator.spot=100 env.maturity=0.04 effort=0.05"
        )
        for vol in (0.003, 0.03)
    )
    assert wild.data["current_vol"] > 3 * calm.data["current_vol"]
    assert wild.value > 2.5 * calm.value
    assert (wild.config["env"]["steps"], wild.data["rows"]) == (10, 1531)
    assert 0 < wild.metrics["backtest_std_stderr"] < wild.metrics["backtest_std"]
    assert fitted[0].equal(fitted[1])


def test_a_run_on_a_history_opens_without_the_file_that_it_read(price):
    shutil.copy(PRICE_FILES / "german.csv", "mine, 2023.csv")
    run = price("env=hedging env.maturity=0.02 effort=0.05", "simulator.file=mine, 2023.csv")
    Path("mine, 2023.csv").unlink()
    assert run.config["simulator"]["spot"] == 816.78
    assert price(f"run={run.run_dir}").value == run.value
