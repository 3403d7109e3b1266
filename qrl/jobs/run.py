"""One job: learn a policy or load it, evaluate it, and set it beside its benchmark."""

import json
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from qrl.agents.fqi import Fqi
from qrl.agents.protocol import Critic, Progress
from qrl.benchmarks.american import Reference, one_asset, reference
from qrl.benchmarks.binomial import tree_value
from qrl.config.agents import CRITIC
from qrl.config.fields import plain
from qrl.config.job import JobConfig, Lesson, Problem
from qrl.errors import RunFailed
from qrl.evaluation.pricing import Bounds, Evaluator
from qrl.jobs.build import build_agent, build_device, build_env, stream
from qrl.jobs.policies import Learned
from qrl.jobs.watching import Stopwatch, Watcher
from qrl.reports.run import curve_table, result_table
from qrl.results.folder import RESULT, write
from qrl.results.record import Benchmark, CurvePoint, Result

CURVE_VALUES = 12  # how often the policy is valued while it trains


class Job:
    """Making one checks all that can be checked before any work is done."""

    def __init__(self, config: JobConfig, watcher: Watcher) -> None:
        self.config, self.watcher = config, watcher
        self.problem = Problem(config.env, config.simulator)
        self.device = device = build_device(config.device)
        self.env = build_env(self.problem, device)
        self.evaluator = Evaluator(self.env.shaped(), config.env.strike, config.eval)
        self.saved = Learned.load(Path(config.run), device) if config.run else None
        self.stream = partial(stream, config.seed, device=device)
        self.watch = Stopwatch(partial(torch.get_device_module(device).synchronize, device))
        self.curve: list[CurvePoint] = []

    def run(self, folder: Path, plots: bool) -> Result:
        """Fills the folder. result.json comes last, so that it marks a whole run."""
        write(folder / "versions.json", json.dumps(_versions(self.device), indent=2))
        with torch.inference_mode(), _threads(self.config.device.threads):
            critic = self._fit_critic()
            learned = self.saved or self._train(critic)
            learned.save(folder)
            if critic is None and isinstance(learned.policy, Critic) and self._own_critic():
                critic = learned.policy
            bounds = self._evaluate(learned, critic)
            with self.watch.stage("benchmark"):
                self.watcher.progress("benchmark", 0)
                known = reference(self.problem)
                metrics = known.beside | self._shortfall(learned)
            result = self._result(bounds, known, metrics, folder)
            write(folder / "learning_curve.csv", curve_table(self.curve).csv())
            result_table(result).save(folder, "table")
            if plots:
                from qrl.jobs.pictures import draw

                self.watcher.progress("plots", 0)
                draw(self.problem, self.evaluator.env, learned, self.curve, result, folder)
        write(folder / RESULT, result.to_json(indent=2))
        return result

    def _own_critic(self) -> bool:
        """Whether the policy's own values are about this very problem, and fit to bound it."""
        if self.saved:
            lesson, policy = self.saved.lesson, self.saved.policy
            if Problem(lesson.env, lesson.simulator) != self.problem:
                return False
        else:
            policy = build_agent(self.config.agent).untrained(self.env)
        return self.env.shaping and isinstance(policy, Critic)

    def _fit_critic(self) -> Critic | None:
        """The evaluator's own value function, where it needs one and the policy will have none."""
        if not self.evaluator.needs_critic or self._own_critic():
            return None
        with self.watch.stage("evaluate"):
            return Fqi(CRITIC).train(
                self.evaluator.env,
                self.stream("critic"),
                lambda progress: self.watcher.progress("critic", progress.done),
            )

    def _train(self, critic: Critic | None) -> Learned:
        config, valued = self.config, 0
        lesson, remark = Lesson(config.env, config.simulator, config.agent), ""

        def report(progress: Progress) -> None:
            nonlocal valued, remark
            value = stderr = None
            with self.watch.stage("curve"):
                if progress.policy and progress.done * CURVE_VALUES >= valued:
                    valued = math.floor(progress.done * CURVE_VALUES) + 1
                    exercises = Learned(lesson, self.env, progress.policy).exercises
                    glance = self.evaluator.glance(exercises, critic, self.stream("curve"))
                    value, stderr, remark = glance.value, glance.stderr, f"{glance.value:.6g}"
                seconds = self.watch.seconds["train"]
                self.curve.append(
                    CurvePoint(progress.transitions, seconds, progress.loss, value, stderr)
                )
                self.watcher.progress("train", progress.done, remark and f"earns {remark}")

        with self.watch.stage("train"):
            policy = build_agent(config.agent).train(self.env, self.stream("train"), report)
        if not all(tensor.isfinite().all() for tensor in policy.tensors().values()):
            raise RunFailed("training diverged: the policy holds numbers that are not finite.")
        return Learned(lesson, self.env, policy)

    def _evaluate(self, learned: Learned, critic: Critic | None) -> Bounds:
        evaluator, gap = self.evaluator, None
        with self.watch.stage("evaluate"):
            progress = partial(self.watcher.progress, "evaluate")
            holding = evaluator.holding(
                learned.exercises, critic, self.stream("evaluate"), progress
            )
        if self.config.eval.upper:
            with self.watch.stage("bound"):
                progress = partial(self.watcher.progress, "bound")
                gap = evaluator.gap(
                    learned.exercises, critic, holding, self.stream("bound"), progress
                )
        if not math.isfinite(holding.mean + holding.stderr + (gap.mean if gap else 0)):
            raise RunFailed("the evaluation overflowed: prices left the range of single precision.")
        return evaluator.bounds(learned.exercises, holding, gap)

    def _shortfall(self, learned: Learned) -> dict[str, float]:
        """What the policy loses against the best one, with both played out on the same tree."""
        if not (option := one_asset(self.problem)):
            return {}

        def rule(t: int, nodes: np.ndarray) -> np.ndarray:
            level = torch.tensor(nodes, dtype=torch.float32, device=self.device)
            state = level[:, None].expand(-1, self.env.factors)
            return learned.exercises(self.env.observe(t, state)).bool().cpu().numpy()

        lost = tree_value(option, levels=60_000) - tree_value(option, rule, levels=60_000)
        return {"shortfall": max(lost, 0.0) * self.config.env.strike}

    def _result(
        self, bounds: Bounds, known: Reference, metrics: dict[str, float], folder: Path
    ) -> Result:
        figures = asdict(bounds)
        transitions = self.curve[-1].transitions if self.curve else 0
        stages = dict.fromkeys(("train", "evaluate", "bound", "benchmark"), 0.0)
        notes = [f"No benchmark: {known.why}."] if known.why else []
        return Result.of(
            plain(self.config),
            status="ok",
            metrics=metrics | {"transitions": transitions, "paths": figures.pop("paths")},
            benchmark=Benchmark(known.name, known.value, known.error) if known.name else None,
            seconds={name: round(time, 4) for name, time in (stages | self.watch.seconds).items()},
            notes=notes + _warnings(bounds, self.config),
            run_dir=str(folder),
            **figures,
        )


def _warnings(bounds: Bounds, config: JobConfig) -> list[str]:
    if bounds.upper is None or bounds.interval is None:
        return []
    if bounds.upper - bounds.value < max(0.005 * bounds.upper, 1e-4 * config.env.strike):
        return []
    return [
        f"The best policy may earn up to {bounds.upper - bounds.value:.3g} more than this one. "
        "The interval allows for that; the value alone does not."
    ]


@contextmanager
def _threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _versions(device: torch.device) -> dict[str, str]:
    packages = {name: version(name) for name in ("qrl-finance", "hydra-core", "QuantLib")}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return packages | {
        "torch": torch.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
        "system": platform.system(),
        "hardware": hardware,
    }
