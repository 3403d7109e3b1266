import errno
import json
import shutil
from pathlib import Path

import pytest

import qrl
from qrl.results import folder as folders

QUICK = ("agent=lsm", "env.steps=3")


def values(comparison):
    return [result.value for result in comparison.results]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_numbers_of_a_plain_sweep_and_keeps_a_failure_as_a_row(cli, launcher):
    words = (*QUICK, "simulator.vol=0.2,-1,0.3")
    workers = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    done = cli(
        "compare", *words, f"hydra/launcher={launcher}", *workers, "hydra.sweep.dir=there", "--json"
    )
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 3)
    there = qrl.compare("there")
    assert values(there) == values(qrl.compare(*words))
    assert "simulator.vol" in there.table.rows[-1][-1]


def test_a_tuned_winner_is_valued_again_on_fresh_paths():
    tuned = qrl.compare(
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=4",
        "hydra.sweeper.sampler.seed=1",
        "agent.lr=choice(1e-9,0.03,1e9)",
        "env.steps=3",
        "effort=0.05",
    )
    *trials, winner = tuned.results
    best = max((trial for trial in trials if trial.ok), key=lambda trial: trial.value)
    assert (winner.config["run"], winner.config["agent"]["lr"]) == (best.run_dir, 0.03)
    assert winner.seed != best.seed
    assert winner.value == pytest.approx(best.value, abs=0.01) and winner.value != best.value
    assert "fresh paths" in tuned.table.notes[0]


@pytest.mark.parametrize(
    "searched",
    [
        "simulator.vol=0.2,0.4",
        "env.strike=interval(90,110)",
        "simulator=gbm,heston",
        "case=max_call_2,max_call_3",
        "experiment=longstaff_schwartz",
    ],
)
def test_a_tuner_is_refused_whatever_changes_the_problem(searched):
    with pytest.raises(qrl.BadInput, match="cannot be tuned"):
        qrl.compare("hydra/sweeper=optuna", searched, "hydra.sweep.dir=none")
    assert not Path("none").exists()


def test_trials_of_different_problems_have_no_winner():
    Path("experiment").mkdir()
    Path("experiment/tied.yaml").write_text("# @package _global_\nsimulator:\n  vol: ${effort}")
    tuned = qrl.compare(
        *(*QUICK, "--config-dir", ".", "experiment=tied"),
        *("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "effort=interval(0.1,0.2)"),
    )
    assert len(tuned.results) == 2
    assert "no winner" in tuned.table.notes[0]


def test_a_sweep_of_nothing_but_bad_input_is_refused_and_leaves_nothing():
    with pytest.raises(qrl.BadInput, match=r"simulator\.vol"):
        qrl.compare("simulator.vol=-1,-2", "hydra.sweep.dir=none")
    assert not Path("none").exists()


def test_no_run_writes_over_another(price):
    price("", *QUICK, "hydra.run.dir=mine")
    before = {path: path.read_bytes() for path in Path("mine").iterdir()}
    for again in (
        lambda: price("", *QUICK, "hydra.run.dir=mine"),
        lambda: qrl.compare(*QUICK, "hydra.sweep.dir=mine"),
    ):
        with pytest.raises(qrl.BadInput, match="not empty"):
            again()
    assert {path: path.read_bytes() for path in Path("mine").iterdir()} == before


def test_a_full_disk_loses_no_finished_result_and_resume_runs_the_rest(monkeypatch):
    words, sync = (*QUICK, "seed=0,1,2"), folders.os.fsync

    def fills_up(descriptor):
        if Path("sweep/0/result.json").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(folders.os, "fsync", fills_up)
        qrl.compare(*words, "hydra.sweep.dir=sweep")
    assert not list(Path("sweep").rglob("*.partial"))
    assert "2 job(s) never finished" in qrl.compare("sweep").table.notes[0]
    assert values(qrl.compare("resume=sweep")) == values(qrl.compare(*words))


def test_a_strangers_folder_runs_nothing_when_it_is_opened(price, tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    qrl.compare(*QUICK, "seed=0,1", "hydra.sweep.dir=theirs")
    config = Path("theirs/0/config.yaml")
    clean = config.read_text()
    for planted in (
        "plugins: [trap]",
        "_target_: trap.x",
        "x: !!python/name:trap.x",
        "effort: ${oc.env:HOME}",
    ):
        config.write_text(f"{clean}{planted}\n")
        with pytest.raises(qrl.BadInput, match="cannot be read"):
            price("run=theirs/0")
    plan = json.loads(Path("theirs/plan.json").read_text())
    plan["words"] += [
        "plugins=[trap]",
        "hydra.launcher._target_=trap.x",
        "+hydra.launcher.setup=[touch sprung]",
    ]
    plan["jobs"]["1"]["plugins"] = ["trap"]
    Path("theirs/plan.json").write_text(json.dumps(plan))
    shutil.rmtree("theirs/1")
    assert "unknown key plugins" in qrl.compare("resume=theirs").results[1].error
    Path("theirs/plan.json").write_text(
        json.dumps(plan | {"jobs": {"../elsewhere": plan["jobs"]["0"]}})
    )
    with pytest.raises(qrl.BadInput, match="outside"):
        qrl.compare("resume=theirs")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["result.json", "config.yaml", "policy.safetensors"])
@pytest.mark.parametrize("damage", ["missing", "cut short", "changed"])
def test_a_damaged_run_folder_is_refused_with_the_files_name(price, name, damage):
    path = Path(price("", *QUICK).run_dir, name)
    content = path.read_bytes()
    path.write_bytes(
        content[: len(content) // 2] if damage == "cut short" else content[:-9] + b"[" * 9
    )
    if damage == "missing":
        path.unlink()
    with pytest.raises(qrl.BadInput, match=name):
        price(f"run={path.parent}")


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).with_name("format_1").glob("*/")), ids=lambda path: path.name
)
def test_a_released_run_folder_opens_and_earns_what_it_did(price, folder):
    then = qrl.compare(folder).results[0]
    now = price("", f"run={folder}")
    assert abs(now.value - then.value) <= 4 * then.stderr + 1e-5 * abs(then.value)
