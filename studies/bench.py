"""Timings, side by side with the peers: `make bench`. Run it on a machine that is otherwise idle.

A Monte Carlo peer is timed on a moderate number of paths, and scaled by the square of the error.
"""

import csv
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

import qrl
from qrl.benchmarks.binomial import Vanilla
from qrl.config.job import BOOK_KEYS
from qrl.launch.compare import finished_in
from qrl.launch.launch import configured
from qrl.problems.exercise.benchmark.quantlib import american
from qrl.runs.build import build_env
from studies import contracts
from studies.combinations import sizes
from studies.contracts import PUT_36
from studies.harness import Finding, main, price, price_book, seconds
from studies.models import TIMINGS as ON_MODELS
from studies.peers import apart, baselines, quantlib_engines
from studies.term_sheets import TIMINGS as ON_SHEETS
from studies.timing import fastest, least_training, process, ratio
from tests.expected import cases


def put(seed: int) -> Iterator[Finding]:
    """lsm to an error and a shortfall of 0.001, against the faster of QuantLib and FinancePy"""
    _, error, spent = quantlib_engines.put_36()
    (theirs,) = apart("financepy", "financepy_put.py", [[36.0, 40.0, 1.0, 0.06, 0.0, 0.2, -1]], 30)
    peers = {
        "QuantLib": spent * (error / 0.001) ** 2,
        "FinancePy": theirs["seconds"] * (theirs["stderr"] / 0.001) ** 2,
    }
    words = f"{PUT_36} agent=lsm eval.stderr=0.001 seed={seed}"
    run, said = fastest(words), ", ".join(f"{name} {time:.1f} s" for name, time in peers.items())
    assert max(run.stderr, run.metrics["shortfall"]) <= 0.001
    yield ratio("with its upper bound", seconds(run), min(peers.values()), 100, said)
    whole = min(process(f"price --json {words}")[0] for _ in range(3))
    bare = min(process("", module="-m torch.version")[0] for _ in range(3))
    yield ratio(
        "as a whole process", whole, min(peers.values()), 5, f"importing torch takes {bare:.2f} s"
    )


def dqn(seed: int) -> Iterator[Finding]:
    """dqn to a shortfall of 0.001, against 600,000 steps of Stable-Baselines3's on 16 envs"""
    theirs, lost = baselines.dqn(f"{PUT_36} env.shaping=false")
    words, more = f"{PUT_36} eval.upper=false eval.paths=100", f"its shortfall is {lost:.4f}"
    run = least_training(words, lambda run: run.metrics["shortfall"] <= 0.001, seed)
    yield ratio("with shaping", run.seconds["train"], theirs, 10, more)
    runs = [price(f"{words} env.shaping=false seed={3 * seed + n}") for n in range(3)]
    more = "shortfalls " + ", ".join(f"{run.metrics['shortfall']:.4f}" for run in runs)
    yield ratio(
        "without, by default", max(run.seconds["train"] for run in runs), theirs, None, more
    )


def footprint(seed: int) -> Iterator[Finding]:
    """whole processes"""
    spent, memory = process("price")
    yield Finding("qrl price", f"{spent:.1f} s, {memory:.0f} MB", spent < 10 and memory < 1000)
    yield Finding("qrl --help", f"{process('--help')[0]:.2f} s")
    few, many = (
        process(f"price --json agent=lsm env.steps=4 eval.paths={n}") for n in (10**6, 10**8)
    )
    yield Finding(
        "1 and 100 million paths", f"{few[1]:.0f} and {many[1]:.0f} MB", many[1] < 1.15 * few[1]
    )


def max_call(seed: int) -> Iterator[Finding]:
    """whole processes, against the published seconds on a GPU; then lsm against QuantLib"""
    for case in cases("max_call"):
        spent, memory = process(f"price --json {case['overrides']} seed={seed}")
        subject = f"{case['assets']} assets" + ", unequal vols" * ("vol=[" in case["overrides"])
        found = ratio(subject, spent, case["seconds"], 2, f"{memory:.0f} MB")
        yield replace(found, met=found.met and memory < 4000)
    value, error, spent = quantlib_engines.max_call_5()
    case = cases("max_call")[2]
    run = fastest(f"{case['overrides']} agent=lsm eval.upper=false eval.stderr=0.01 seed={seed}")
    assert abs(run.value - case["lower"]) <= 0.03
    more = f"{run.value:.3f}, QuantLib {value:.3f}, published {case['lower']}"
    yield ratio(
        "5 assets, to an error of 0.01", seconds(run), spent * (error / 0.01) ** 2, 30, more
    )


def scaling(seed: int) -> Iterator[Finding]:
    """the time that four times the size takes, at fixed numbers of paths"""
    basket = "env.payoff=max_call agent=lsm agent.paths=4096 eval.paths=1024"
    for subject, words, pair in [
        ("assets", f"{basket} env.steps=9 simulator.assets=", (25, 100)),
        ("dates", f"{basket} simulator.assets=5 env.steps=", (10, 40)),
        ("qlbs_dp's steps", "env=hedging eval.paths=2 env.steps=", (100, 400)),
        ("qlbs_dp's paths", "env=hedging eval.paths=2 agent.paths=", (10_000, 40_000)),
    ]:
        runs = [fastest(f"{words}{size}", 2) for size in pair]
        small, large = (run.seconds["train"] if run.minimise else seconds(run) for run in runs)
        yield Finding(
            subject, f"{large / small:.1f} times, from {small:.2f} s", large < 5.5 * small
        )


def hedging(seed: int) -> Iterator[Finding]:
    """qlbs_dp on Halperin's put; the whole of deep hedging's training against pfhedge's"""
    run = fastest(f"{cases('hedging')[0]['overrides']} seed={seed}")
    yield Finding("qlbs_dp", f"fits in {run.seconds['train']:.3f} s", run.seconds["train"] <= 0.25)
    for case in cases("hedging")[6:]:
        cost = float(case["overrides"].rpartition("=")[2])
        theirs = apart("pfhedge", "pfhedge_band.py", cost)
        run = fastest(f"{case['overrides']} eval.paths=200000 seed={seed}")
        assert run.value + 3 * run.stderr < min(theirs["value"], case["pfhedge_band_net"])
        more = f"{run.value:.6f} against {theirs['value']:.6f}"
        yield ratio(f"deep_hedging, cost {cost}", run.seconds["train"], theirs["seconds"], 20, more)


def markets(seed: int) -> Iterator[Finding]:
    """each default agent to within 1% of the optimum, against Stable-Baselines3's PPO"""

    def near(run: qrl.Result) -> bool:
        return (
            run.metrics.get("shortfall", run.value - run.benchmark.value)
            <= 0.01 * run.benchmark.value
        )

    for env in ("trading", "execution", "market_making"):
        theirs, lost = baselines.ppo(f"env={env}", within=0.01, patience=300)
        run = least_training(f"env={env} eval.paths=2", near, seed)
        yield ratio(
            f"{env}: {run.agent}", run.seconds["train"], theirs, 10, f"it came within {lost:.2%}"
        )
    env, paths = build_env(configured(["env=market_making"]).problem, torch.device("cpu")), 65_536
    depths, rng, times = torch.ones(paths, 2), torch.Generator(), []
    with torch.inference_mode():
        for _ in range(3):
            start, (state, noise) = time.perf_counter(), env.draw(paths, rng, False)
            for t, step_noise in enumerate(noise):
                state, _ = env.step(t, state, depths, step_noise)
            times.append(time.perf_counter() - start)
    rate = paths * env.steps / min(times) / 1e6
    yield Finding(
        "market making's steps",
        f"{rate:.0f} million a second, noise and rewards counted",
        rate >= 20,
    )


def sweeps(seed: int) -> Iterator[Finding]:
    """200 small jobs, as whole processes; then 2,000 finished runs"""
    words = (
        f"train -m --json agent=lsm seed=range({200 * seed},{200 * seed + 200}) hydra.sweep.dir="
    )
    with tempfile.TemporaryDirectory() as folder:
        serial, memory = process(f"{words}serial", folder)
        own = sum(sum(run.seconds.values()) for run in finished_in([Path(folder, "serial")])[0])
        few = process("train -m --json agent=lsm seed=range(20)")[1]
        extra = (serial - own) / 200
        yield Finding("added to each job", f"{extra:.3f} s, start-up counted", extra < 0.15)
        yield Finding("20 and 200 jobs", f"{few:.0f} and {memory:.0f} MB", memory < 1.15 * few)
        one, two = (
            process(
                f"{words}{n} device.threads=1 hydra/launcher=joblib hydra.launcher.n_jobs={n}",
                folder,
            )[0]
            for n in (1, 2)
        )
        with ThreadPoolExecutor() as pool:
            half = "train -m --json agent=lsm seed=range(100) device.threads=1"
            halves = max(spent for spent, _ in pool.map(process, [half, half]))
        yield ratio(
            "two workers against one",
            two,
            one,
            1.7,
            f"two separate commands of 100 take {halves:.3g} s",
        )
        for copy in range(10):
            shutil.copytree(Path(folder, "serial"), Path(folder, "many", str(copy)))
            for path in Path(folder, "many", str(copy)).glob("*/result.json"):
                path.write_text(path.read_text().replace('"vol": 0.2', f'"vol": 0.2{copy}'))
        spent = process("compare many", folder)[0]
        yield Finding("comparing 2,000 runs", f"{spent:.1f} s", spent < 5)


def books(seed: int) -> Iterator[Finding]:
    """1,000 mixed contracts, against loops that are timed on a sample of them"""
    text = contracts.book(random.Random(seed), 1000)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 10_000):
            Path(folder, f"{rows}.csv").write_text(contracts.book(random.Random(seed), rows))
        (small, memory), large = (
            process(f"price --json book={n}.csv hydra.run.dir={n}", folder) for n in (1000, 10_000)
        )
        priced = qrl.rows(finished_in([Path(folder, "1000")])[0][0])
    sample = list(csv.DictReader(text.splitlines()))[:30]
    numbers = [
        [
            *(
                float(row[name])
                for name in ("spot", "strike", "maturity", "rate", "dividend", "vol")
            ),
            1 if row["payoff"] == "call" else -1,
        ]
        for row in sample[:8]
    ]
    theirs = apart("financepy", "financepy_put.py", numbers, 8)
    # Ours is at least as close as a millionth of the strike, the benchmark's own error, can show.
    errors = [
        max(row.stderr, abs(row.value - row.benchmark.value), 1e-6 * row.config["env"]["strike"])
        for row in priced
    ]
    each = sorted(
        peer["seconds"] * (peer["stderr"] / error) ** 2
        for peer, error in zip(theirs, errors, strict=False)
    )
    loose = sum(
        peer["seconds"] * (peer["stderr"] / (1e-4 * row[1] / 3)) ** 2
        for peer, row in zip(theirs, numbers, strict=True)
    )
    more = (
        f"it needs {1000 * loose / len(theirs):,.0f} s for an error of a third of 0.0001 "
        "of each strike"
    )
    yield ratio("FinancePy at equal error", small, 1000 * each[len(each) // 2], 100, more)
    start = time.perf_counter()
    for row in sample:
        price("agent=lsm " + " ".join(f"{key}={row[name]}" for name, key in BOOK_KEYS.items()))
    yield ratio(
        "a loop over qrl.price", small, (time.perf_counter() - start) * 1000 / len(sample), 3
    )
    figures = f"{large[0] / small:.1f} times the time; {memory:.0f} and {large[1]:.0f} MB"
    start = time.perf_counter()
    for row in csv.DictReader(text.splitlines()):
        spot, strike, years, *market = (float(row[name]) for name in list(row)[2:])
        american(Vanilla(1 if row["payoff"] == "call" else -1, spot / strike, *market, [0, years]))
    spent = time.perf_counter() - start
    yield Finding("QuantLib's QdFp", f"{spent:.2f} s, with continuous exercise and no interval")
    yield Finding("10,000 rows", figures, large[0] < 11 * small and large[1] < 1.25 * memory)


def greeks(seed: int) -> Iterator[Finding]:
    """the time with all five Greeks, as a multiple of that of the price alone"""
    runs = {
        agent: fastest(f"{PUT_36} agent={agent} greeks=true seed={seed}")
        for agent in ("lsm", "dqn")
    }
    runs["heston"] = price(f"simulator=heston greeks=true seed={seed}")
    runs["a book of 200"] = price_book(contracts.book(random.Random(seed), 200), "greeks=true")[0]
    for subject, run in runs.items():
        multiple = seconds(run) / (seconds(run) - run.seconds["greeks"])
        yield Finding(subject, f"{multiple:.1f} times, {seconds(run):.2f} s in all", multiple <= 3)


if __name__ == "__main__":
    main(
        [
            put,
            dqn,
            footprint,
            max_call,
            scaling,
            hedging,
            markets,
            sweeps,
            books,
            greeks,
            *ON_SHEETS,
            *ON_MODELS,
            sizes,
        ]
    )
