"""Whatever stops a job, it goes on to the right answer, and where it was meant to run."""

import json
from pathlib import Path

import pytest
import yaml

import qrl
from qrl.envs.contract_paths import ContractPaths
from qrl.launch.arguments import Arguments
from qrl.launch.launch import launch
from qrl.launch.task import Task
from qrl.results.watching import Watcher
from qrl.runs.checkpoints import CheckpointingMonitor

QUICK = ("agent=lsm", "env.steps=3", "eval.paths=200")
LSM = "agent=lsm env.steps=20 agent.paths=600 eval.paths=2000 checkpoint=0"
CHECKPOINT = Path("broken/checkpoint.safetensors")

# Its first training sends itself the signal with which a cluster pre-empts a job.
PREEMPTED = """
import os, signal
from qrl.runs.checkpoints import CheckpointingMonitor

save = CheckpointingMonitor._save

def save_and_be_preempted(monitor, behind, *more):
    save(monitor, behind, *more)
    with open("saves", "a") as file:
        print(behind, os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)
    if behind == 2:
        os.kill(os.getpid(), signal.SIGUSR2)

if "SUBMITIT_LOCAL_JOB_ID" in os.environ:
    CheckpointingMonitor._save = save_and_be_preempted
"""


@pytest.fixture
def interrupt(price, monkeypatch):
    """Starts a run in the folder `broken`, and stops it at its first checkpoint."""

    def run(overrides):
        save = CheckpointingMonitor._save

        def save_then_stop(*arguments):
            save(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(CheckpointingMonitor, "_save", save_then_stop)
            price(f"{overrides} hydra.run.dir=broken")

    return run


@pytest.fixture
def saves(monkeypatch):
    """How far training had got at each checkpoint."""
    found, save = [], CheckpointingMonitor._save
    monkeypatch.setattr(
        CheckpointingMonitor, "_save", lambda *given: (found.append(given[1]), save(*given))
    )
    return found


def dates_at_once(monkeypatch, dates):
    monkeypatch.setattr("qrl.envs.contract_paths.block_size", lambda device: dates * 600 * 8)


def test_a_preempted_submitit_job_sees_the_gpus_and_goes_on_from_its_checkpoint(price, monkeypatch):
    Path("preempted.py").write_text(PREEMPTED)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "6,7")
    words = (*QUICK, "agent.paths=20000", "checkpoint=0")
    plugin = ("--config-dir", ".", "plugins=[preempted]")

    sweep = Arguments.split(["-m", *words, *plugin, "hydra/launcher=submitit_local"])
    (result,) = launch(sweep, Watcher()).results
    assert Path("saves").read_text().splitlines() == ["1 6,7", "2 6,7", "3 6,7"]
    assert result.value == price("", *words).value


def test_a_requeued_job_keeps_its_result_and_never_takes_another_jobs_folder(price):
    first = price("", *QUICK)
    folder, task = Path(first.run_dir), Task(Watcher())
    assert task.run(folder, first.config, in_sweep=True).seconds == first.seconds
    assert "not empty" in task.run(folder, first.config | {"seed": 1}, in_sweep=True).error
    (folder / "result.json").unlink()
    (folder / "config.yaml").write_text("")
    assert task.run(folder, first.config, in_sweep=True).value == first.value


@pytest.mark.parametrize("damage", ["emptied", "cut short", "renamed tensor", "another rate"])
def test_a_checkpoint_that_is_damaged_or_another_trainings_means_training_afresh(
    price, interrupt, monkeypatch, damage
):
    dates_at_once(monkeypatch, 7)
    interrupt(LSM + " simulator.rate=0.2" * (damage == "another rate"))
    unbroken, content = price(LSM), CHECKPOINT.read_bytes()
    Path("broken/config.yaml").write_text(yaml.safe_dump(unbroken.config))
    damaged = {
        "emptied": b"",
        "cut short": content[: len(content) // 2],
        "renamed tensor": content.replace(b'"0/carried"', b'"0/carries"'),
    }
    CHECKPOINT.write_bytes(damaged.get(damage, content))
    assert qrl.price("resume=broken").value == unbroken.value


@pytest.mark.parametrize(("before", "after"), [(3, 12), (12, 3), (7, 100)])
def test_with_another_block_size_induction_goes_on_from_the_date_that_it_reached(
    price, interrupt, monkeypatch, saves, before, after
):
    dates_at_once(monkeypatch, before)
    interrupt(LSM)
    dates_at_once(monkeypatch, after)
    resumed = qrl.price("resume=broken")
    assert saves == sorted(set(saves)) and saves[-1] == 20
    assert resumed.metrics["shortfall"] < 1e-3
    assert resumed.interval[0] - 1e-3 < resumed.benchmark.value < resumed.interval[1] + 1e-3


def test_where_a_seed_draws_other_paths_induction_starts_afresh(interrupt, monkeypatch, saves):
    dates_at_once(monkeypatch, 10)
    interrupt(LSM)
    noise = ContractPaths.noise
    monkeypatch.setattr(ContractPaths, "noise", lambda *given: noise(*given).flip(-2))
    assert qrl.price("resume=broken").metrics["shortfall"] < 1e-3
    assert saves[0] == saves[1] < saves[-1] == 20


def test_a_book_that_is_batched_otherwise_on_resuming_is_priced_right(interrupt, monkeypatch, file):
    rows = "".join(f"put,{strike},1,100,0.05,0,0.2\n" for strike in (90, 100, 110))
    book = file(f"payoff,strike,maturity,spot,rate,dividend,vol\n{rows}")
    interrupt(f"book={book} {LSM}")
    dates_at_once(monkeypatch, 1)
    for row in qrl.rows(qrl.price("resume=broken")):
        assert abs(row.value - row.benchmark.value) < 4 * row.stderr + 2e-3


def unfinished_sweep(*words, **launcher):
    """A sweep with a job left to do, whose plan says that it was launched otherwise."""

    launch(Arguments.split(["-m", *QUICK, "hydra.sweep.dir=all/sweep"]), Watcher())
    Path("all/sweep/0/result.json").write_text('{"format": 2, "sta')
    plan = json.loads(Path("all/sweep/plan.json").read_text())
    plan["words"] += words
    plan["launcher"] |= launcher
    Path("all/sweep/plan.json").write_text(json.dumps(plan))
    return plan


SLURM = "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher"


@pytest.mark.parametrize(
    ("words", "launcher", "named"),
    [
        (["hydra/launcher=our_cluster"], {}, "our_cluster"),
        ([], {"_target_": SLURM}, "SlurmLauncher"),
        (["hydra/launcher=slurm_cpu", "hydra.launcher.setup=[x]"], {}, "hydra.launcher.setup"),
        (["hydra/launcher=slurm_cpu"], {"_target_": SLURM, "qos": "x"}, "hydra.launcher.qos"),
    ],
)
def test_resume_asks_for_a_launcher_that_it_cannot_replay(words, launcher, named):
    unfinished_sweep(*words, **launcher)
    with pytest.raises(qrl.BadInput, match=f"{named}.*Give hydra/launcher="):
        qrl.compare("resume=all/sweep")


def test_an_older_plans_launcher_is_found_in_hydras_record_and_may_be_replaced(monkeypatch):
    monkeypatch.setattr("qrl.launch.compare.write_page", lambda *_: [])
    plan = unfinished_sweep()
    del plan["launcher"]
    Path("all/sweep/plan.json").write_text(json.dumps(plan))
    record = Path("all/sweep/multirun.yaml")
    record.write_text(record.read_text().replace("BasicLauncher", "ClusterLauncher"))
    for folder in ("all/sweep", "all"):
        with pytest.raises(qrl.BadInput, match="ClusterLauncher"):
            qrl.compare(f"resume={folder}")
    assert qrl.compare("resume=all/sweep", "hydra/launcher=basic").results[0].ok


def test_a_plot_or_a_page_that_fails_is_a_note_beside_the_result(price, monkeypatch):
    def fails(*_):
        raise ZeroDivisionError("no axis")

    monkeypatch.setattr("qrl.problems.exercise.runner.ExerciseRunner.figures", fails)
    monkeypatch.setattr("qrl.reports.plots.image", fails)
    monkeypatch.setattr("qrl.reports.page._learning", fails)
    run = price("report=true", *QUICK)
    assert "Could not draw the policy: no axis" in run.notes
    assert "no axis" in qrl.report(run.run_dir).read_text()
    sweep = qrl.compare(*QUICK)
    assert "Could not draw the policy: no axis" in qrl.report(sweep.folder).read_text()

    monkeypatch.setattr("qrl.reports.page._write", fails)
    assert price("report=true", *QUICK).notes[-1] == "Could not draw the page: no axis"
    assert qrl.compare(sweep.folder).table.notes[-1] == "Could not draw the page: no axis"


def test_a_plugin_agent_with_only_act_and_tensors_is_valued_and_drawn(price, monkeypatch):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    monkeypatch.delattr("mine.Threshold.holding")
    run = price("agent=threshold env.steps=3 effort=0.05 plots=true", "--config-dir", str(examples))
    assert Path(run.run_dir, "exercise_boundary.png").exists()
    assert not any("Could not draw" in note for note in run.notes)
