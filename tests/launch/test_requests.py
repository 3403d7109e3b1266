"""What a request comes to: its default agent, and its curves."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import qrl
from qrl.cli.app import app
from qrl.launch.arguments import Arguments
from qrl.launch.launch import configured, launch
from qrl.launch.requests import values_of
from qrl.launch.session import session
from qrl.results.record import Result
from qrl.results.watching import Watcher

QUICK = "agent=lsm env.steps=3 eval.paths=200 effort=0.1"
POINTS = [[0.5, 0.02], [1, 0.04]]
CURVE = "[[0.5,0.02],[1,0.04]]"


def asked(overrides, *more):
    """A job's values, before any file is read."""
    with session(Arguments.split([*overrides.split(), *more])) as hydra:
        return values_of(hydra.compose(), hydra.overrides)


@pytest.mark.parametrize(
    ("body", "agent"),
    [
        ("env: {payoff: max_call}\nsimulator: {assets: 5}", "fqi"),
        ("env: {payoff: max_call}\nagent: {paths: 500}", "fqi"),
        ("book: rows.csv", "lsm"),
        ("agent: {name: lsm}", "lsm"),
        ("defaults: [override /env: hedging]\nagent: {log: trades.csv}", "qlbs_fqi"),
        ("defaults: [override /agent: dqn]\nenv: {payoff: max_call}", "dqn"),
    ],
)
def test_a_users_file_gets_its_problems_agent_unless_it_chooses_one(body, agent):
    Path("case").mkdir()
    Path("case/mine.yaml").write_text(f"# @package _global_\n{body}")
    assert asked("-cd . case=mine")["agent"]["name"] == agent


def test_files_that_are_not_yet_read_do_not_change_the_default_agent():
    assert asked("env.payoff=max_call simulator.zero_rates=curve.csv")["agent"]["name"] == "fqi"
    hedge = "env=hedging env.objective=cvar env.strike=5e7 simulator.file=prices.csv"
    assert asked(hedge)["agent"]["name"] == "deep_hedging"


def test_agent_keys_apply_to_the_default_agent_and_cfg_shows_it():
    done = CliRunner().invoke(app, ["price", "case=max_call_5", "agent.draws=4", "--cfg", "job"])
    assert "name: fqi" in done.stdout and "draws: 4" in done.stdout
    with pytest.raises(qrl.BadInput, match=r"unknown key agent\.replay"):
        configured(["case=max_call_5", "agent.replay=1000"])


def test_each_job_of_a_sweep_gets_its_own_problems_agent():
    words = (
        "-m env.payoff=put,max_call,nothing agent.width=8 env.steps=2 effort=0.02 eval.paths=200"
    )
    put, several, failed = launch(Arguments.split(words.split()), Watcher()).results
    assert (put.agent, several.agent, failed.agent) == ("dqn", "fqi", "dqn")
    assert put.config["agent"]["width"] == several.config["agent"]["width"] == 8
    assert "env.payoff" in failed.error


@pytest.mark.parametrize(("typed", "value"), [(CURVE, POINTS), ("a b (1).csv", "a b (1).csv")])
def test_a_curve_is_a_list_or_a_file(typed, value):
    assert asked("", f"simulator.zero_rates={typed}")["simulator"]["zero_rates"] == value


@pytest.mark.parametrize(
    ("curve", "flat"),
    [("zero_rates", "rate"), ("dividend_yields", "dividend"), ("term_vols", "vol")],
)
def test_a_curve_and_its_flat_key_cannot_both_be_typed(curve, flat):
    with pytest.raises(qrl.BadInput, match=f"simulator.{curve} or simulator.{flat}, not both"):
        configured([f"simulator.{curve}={CURVE}", f"simulator.{flat}=0.1"])
    assert configured([f"simulator.{curve}=null", f"simulator.{flat}=0.1"])


def test_a_future_yields_its_rate_curve_unless_a_dividend_is_given():
    sabr = f"simulator=sabr simulator.zero_rates={CURVE}"
    assert asked(sabr)["simulator"]["dividend_yields"] == POINTS
    assert asked(f"{sabr} simulator.dividend=0")["simulator"]["dividend_yields"] is None


def test_a_saved_curve_goes_to_another_simulator_and_gives_way_to_its_flat_key(price):
    run = f"run={price(f'{QUICK} simulator.zero_rates={CURVE}').run_dir}"
    assert asked(f"{run} simulator=heston")["simulator"]["zero_rates"] == POINTS
    flat = asked(f"{run} simulator.rate=0.01")["simulator"]
    assert (flat["zero_rates"], flat["rate"]) == (None, 0.01)


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("value", "1.5", "value"),
        ("stderr", None, "stderr"),
        ("upper", [], "upper"),
        ("interval", [1], "interval"),
        ("metrics", {"delta": "high"}, "metrics.delta"),
        ("benchmark", {"name": "tree", "value": 1}, "benchmark.error"),
    ],
)
def test_a_result_with_a_wrong_field_is_refused_in_a_line_that_names_it(field, value, named):
    good = Result.of({"seed": 1}, status="ok", value=1.0, stderr=0.1, interval=(0.8, 1.2))
    assert Result.from_json(good.to_json()) == good
    Path("result.json").write_text(json.dumps(json.loads(good.to_json()) | {field: value}))
    with pytest.raises(qrl.BadInput, match=rf"^result\.json cannot be read: .*{named}.*$"):
        qrl.compare(".")
