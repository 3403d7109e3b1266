"""Hydra's flags, working directories and callbacks behave as they do in any Hydra program."""

import json
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from typer.testing import CliRunner

import qrl
from qrl.cli.app import COMMANDS, app
from qrl.launch.arguments import Arguments
from qrl.launch.launch import configured, launch
from qrl.results.watching import Watcher
from tests.building import PRICE_FILES

QUICK = ("agent=lsm", "env.steps=3", "eval.paths=200", "effort=0.1")
RECORDER = """
import json, os
from hydra.experimental.callback import Callback

class Recorder(Callback):
    def __init__(self, path):
        self.path = path

    def record(self, *event):
        with open(self.path, "a") as file:
            print(json.dumps(event), file=file)

    def on_job_start(self, config, **_):
        open(os.path.join(config.hydra.runtime.output_dir, "mine.json"), "w").close()
        self.record("job_start", config.seed, config.agent.name, os.getcwd())

    def on_job_end(self, config, job_return, **_):
        folder = config.hydra.runtime.output_dir
        self.record("job_end", job_return.cfg.seed, job_return.return_value, folder)

for event in ("run_start", "run_end", "multirun_start", "multirun_end"):
    setattr(Recorder, f"on_{event}", lambda self, config, event=event, **_: self.record(event))
"""


def shown(*words, **variables):
    done = CliRunner().invoke(app, words, env=variables)
    assert done.exit_code == 0, done.output
    return done.stdout


def results_of(*words):
    return launch(Arguments.split(words), Watcher()).results


@pytest.fixture
def recorder(tmp_path):
    """The words that add a callback from a module of the user's."""
    Path("recorder.py").write_text(RECORDER)
    callback = f"{{_target_:recorder.Recorder,path:'{tmp_path / 'events'}'}}"
    return "--config-dir", ".", f"+hydra.callbacks.recorder={callback}"


def events():
    """Those recorded since the last call."""
    lines = Path("events").read_text().splitlines()
    Path("events").unlink()
    return [json.loads(line) for line in lines]


def assert_saw(kind, results):
    first, *jobs, last = events()
    assert (first, last) == ([f"{kind}_start"], [f"{kind}_end"])
    assert sorted(event[1:3] for event in jobs if event[0] == "job_start") == sorted(
        [result.seed, result.agent] for result in results
    )
    assert sorted(event[1:] for event in jobs if event[0] == "job_end") == sorted(
        [result.seed, result.value, str(Path(result.run_dir).absolute())] for result in results
    )


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_command_has_h_and_version(command):
    assert shown(*command, "-h") == shown(*command, "--help")
    assert shown(*command, "--version").startswith("qrl ")


def test_a_primary_config_may_extend_or_copy_the_packaged_one():
    Path("mine").mkdir()
    Path("mine/hedge.yaml").write_text(
        "defaults: [config, override env: hedging, _self_]\nenv: {objective: cvar}"
    )
    config = configured(["-cp", "mine", "-cn", "hedge", "simulator=heston"])
    assert (config.agent.name, config.simulator.name) == ("deep_hedging", "heston")
    assert "cvar" in shown("price", "-cp=mine", "-cn=hedge", "--cfg", "job")

    packaged = files("qrl.conf") / "config.yaml"
    Path("mine/config.yaml").write_text(packaged.read_text().replace("seed: 0", "seed: 7"))
    assert qrl.price("--config-path", "mine", *QUICK).seed == 7
    with pytest.raises(qrl.BadInput, match="--config-path nowhere is not a folder"):
        configured(["-cp", "nowhere"])
    Path("mine/config.yaml").write_text("defaults: [config, _self_]")
    with pytest.raises(qrl.BadInput, match="includes itself"):
        configured(["-cp", "mine"])


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("qrl pr", "price"),
        ("qrl price env=", "env=american env=execution env=hedging env=market_making env=trading"),
        ("qrl price --json simulator=heston simulator.k", "simulator.kappa="),
        ("qrl compare seed=0,1 case=max_call_5 agent.mo", "agent.model="),
        ("qrl price simulator.file=prices.csv simulator.col", "simulator.column="),
        ("qrl price env=nothing agent.", ""),
    ],
)
def test_completion_offers_the_options_and_keys_that_fit_the_line(line, choices):
    assert shown("-sc", "query=bash", COMP_LINE=line).split() == choices.split()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_with_the_script_that_is_installed(tmp_path):
    Path("qrl").write_text(f"#!{sys.executable}\nfrom qrl.cli.app import main\nmain()")
    Path("qrl").chmod(0o755)
    script = """eval "$(qrl -sc install=bash)"; complete -p qrl >&2 &&
        COMP_LINE='qrl price env=h' COMP_POINT=15 COMP_CWORD=2 && hydra_bash_completion
        echo $COMPREPLY"""
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=variables)
    assert done.stdout.split() == ["env=hedging"]


def test_with_chdir_a_job_works_in_its_folder_and_finds_relative_inputs(recorder):
    shutil.copy(PRICE_FILES / "plain.csv", "prices.csv")
    chdir, here = "hydra.job.chdir=true", Path.cwd()
    words = (*QUICK, "simulator.file=prices.csv", "env.maturity=0.02", chdir)
    run = qrl.price(*words, "hydra.run.dir=run", *recorder)
    assert Path(run.run_dir) == here / "run" == Path(events()[1][3])
    assert qrl.price("run=run", chdir).value == qrl.price("run=run").value
    idiom = "simulator.file=${hydra:runtime.cwd}/prices.csv"
    sweep = results_of("-m", *words, idiom, "seed=0,1", "hydra.sweep.dir=sweep")
    assert [Path(result.run_dir) for result in sweep] == [here / "sweep/0", here / "sweep/1"]
    shutil.rmtree("sweep/0")
    assert results_of("resume=sweep", chdir)[0].value == run.value
    with pytest.raises(qrl.BadInput, match=r"simulator\.vol"):
        qrl.price(chdir, "simulator.vol=-1", "hydra.run.dir=none")
    assert Path.cwd() == here and not Path("none").exists()


def test_callbacks_see_a_single_run_and_its_resumption(recorder):
    assert_saw("run", [run := qrl.price(*QUICK, "seed=5", *recorder)])
    Path(run.run_dir, "result.json").unlink()
    assert qrl.price(f"resume={run.run_dir}", *recorder).value == run.value
    assert_saw("run", [run])


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_callbacks_see_each_job_of_a_sweep_and_of_its_resumption(recorder, launcher):
    how = [f"hydra/launcher={launcher}", *recorder]
    if launcher == "joblib":
        how.append("hydra.launcher.n_jobs=2")
    results = results_of("-m", *QUICK, "seed=4,5,6", "hydra.sweep.dir=sweep", *how)
    assert_saw("multirun", results)
    shutil.rmtree("sweep/2")
    Path("sweep/1/result.json").unlink()
    results_of("resume=sweep", *recorder)
    assert_saw("multirun", results[1:])


def test_callbacks_see_a_tuned_winner(recorder):
    tuner = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "agent.cells=range(5,9)")
    assert_saw("multirun", results_of("-m", *QUICK, *tuner, *recorder))


def test_a_resumed_folder_cannot_interpolate_for_a_callback(recorder):
    results_of("-m", *QUICK, "hydra.sweep.dir=sweep")
    shutil.rmtree("sweep/0")
    plan, planted = json.loads(Path("sweep/plan.json").read_text()), r"${effort} \${effort}"
    plan["jobs"]["0"]["seed"] = planted
    Path("sweep/plan.json").write_text(json.dumps(plan))
    assert not results_of("resume=sweep", *recorder)[0].ok
    assert events()[1][1] == planted


def test_a_sweep_interpolates_each_jobs_own_values():
    words = ("seed=${hydra:job.num}", "env.strike=90,110", "hydra.sweep.subdir=k${env.strike}")
    results = results_of("-m", *QUICK, *words)
    assert [(run.seed, Path(run.run_dir).name) for run in results] == [(0, "k90"), (1, "k110")]


def test_only_one_file_imports_hydras_internals():
    files = Path(qrl.__file__).parent.rglob("*.py")
    using = [path.name for path in files if "hydra._internal" in path.read_text()]
    assert using == ["hydra_internals.py"]
