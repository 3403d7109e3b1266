import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

QUICK = ("agent=lsm", "env.steps=4")


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "words",
    [
        ["--help"],
        ["price", "--help"],
        ["price", "simulator.vol=-1"],
        ["list"],
        ["compare", "--cfg", "job"],
    ],
)
def test_help_and_config_errors_do_not_import_torch(cli, words):
    done = cli(*words, python=("-X", "importtime"))
    assert done.returncode == 2 * ("simulator.vol=-1" in words)
    assert "typer" in imported(done)
    assert "torch" not in imported(done)


def test_bad_input_is_one_line_and_exit_2_and_leaves_nothing(cli):
    done = cli("price", "+agent.typo=1")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "agent.typo" in done.stderr
    assert not list(Path("outputs").iterdir())


def test_price_shows_a_table_and_fills_its_folder(cli):
    done = cli("price", *QUICK, "hydra.run.dir=a b [1] é")
    assert done.returncode == 0
    assert all(
        text in done.stdout for text in ("4 dates", "shaping on", "Binomial tree", "Black-Scholes")
    )
    assert "\x1b" not in done.stdout + done.stderr
    assert {path.name for path in Path("a b [1] é").iterdir()} == {
        *(
            "result.json",
            "config.yaml",
            "chosen.json",
            "versions.json",
            "policy.safetensors",
            "learning_curve.csv",
        ),
        *("table.csv", "table.md", "table.tex"),
        *("exercise_boundary.png", "q_values.png"),
    }
    compared = cli("compare", "a b [1] é", python=("-X", "importtime"))
    assert compared.returncode == 0
    assert "torch" not in imported(compared)


def test_json_is_a_result_a_line_and_repeats_in_a_new_process(cli, price):
    done = cli("train", "seed=0,1", "--json", *QUICK, "simulator.vol=0.2,-1", "-m")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [result["status"] for result in results] == ["ok", "failed"] * 2
    assert results[0]["value"] == price("", *QUICK).value != results[2]["value"]
    assert not list(Path("outputs").rglob("*.png"))


def test_a_value_too_far_from_its_benchmark_exits_1(cli):
    done = cli("price", "--json", "agent.transitions=20", "env.steps=4", "eval.max_gap=0.01")
    assert done.returncode == 1
    assert "eval.max_gap" in json.loads(done.stdout)["breach"]
    assert cli("compare", "outputs", "eval.max_gap=5").returncode == 0


def test_a_book_prints_a_result_for_each_row_and_a_bad_one_exits_1(cli, file):
    book = file("id,payoff,spot,strike,maturity,vol\nA,put,36,40,1,0.2\nB,put,36,40,1,20\n")
    done = cli("price", f"book={book}", "simulator.rate=0.06", "simulator.dividend=0", "--json")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [(row["id"], row["status"], row["agent"]) for row in rows] == [
        ("A", "ok", "lsm"),
        ("B", "failed", "lsm"),
    ]
    assert "row 3" in done.stderr


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_sweep_that_is_stopped_keeps_its_results_and_resumes(cli, sent, code):
    words = [
        "compare",
        "--json",
        "effort=0.2",
        "env.steps=4",
        "seed=0,1,2,3",
        "hydra.sweep.dir=sweep",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "qrl", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        first = json.loads(process.stdout.readline())
        process.send_signal(sent)
        assert process.wait() == code
    written = Path("sweep/0/result.json").stat().st_mtime_ns
    assert not Path("sweep/3/result.json").exists()
    done = cli("compare", "resume=sweep", "--json")
    results = {result["seed"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, sorted(results), results[0]) == (0, [0, 1, 2, 3], first)
    assert Path("sweep/0/result.json").stat().st_mtime_ns == written
