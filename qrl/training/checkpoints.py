"""A training that keeps its learning curve, and can go on from where it was stopped."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from pathlib import Path

from torch import Generator

from qrl.agents.protocol import Course, Kept, Policy, Progress, Stretch
from qrl.results.folder import reading
from qrl.results.record import CurvePoint
from qrl.results.watching import Stopwatch
from qrl.training.tensor_files import read_tensors, write_tensors

CURVE_VALUES = 12  # how often the policy is valued while it trains

Glance = Callable[[Policy], tuple[float, float]]  # a quick value, and its error


class Recorded(Course):
    def __init__(
        self,
        checkpoint: Path,
        interval: float,
        effort: float,
        watch: Stopwatch,
        glance: Glance | None,
        show: Callable[[float, str], None],
    ) -> None:
        super().__init__(effort)
        self.checkpoint, self.interval = checkpoint, interval
        self.watch, self.glance, self.show = watch, glance, show
        self.curve: list[CurvePoint] = []
        self.done, self.remark = 0.0, ""

    def report(self, progress: Progress) -> None:
        value = stderr = None
        due = int(progress.done * CURVE_VALUES + 0.5) > int(self.done * CURVE_VALUES + 0.5)
        with self.watch.stage("curve"):
            if progress.policy and self.glance and (due or progress.done == 1):
                value, stderr = self.glance(progress.policy)
                self.remark = f"value {value:.6g}"
            self.done, seconds = progress.done, self.watch.seconds["train"]
            self.curve.append(
                CurvePoint(progress.transitions, seconds, progress.loss, value, stderr)
            )
            self.show(progress.done, self.remark)

    def stretches(
        self, stretches: Iterable[Stretch], rng: Generator, *kept: Kept
    ) -> Iterator[Stretch]:
        behind = self._restore(rng, kept) if self.checkpoint.exists() else 0
        saved_at = time.monotonic()
        for count, stretch in enumerate(stretches, 1):
            if count > behind:
                yield stretch
                if time.monotonic() - saved_at >= self.interval:
                    with self.watch.stage("checkpoint"):
                        self._save(count, rng, kept)
                    saved_at = time.monotonic()

    def _save(self, behind: int, rng: Generator, kept: tuple[Kept, ...]) -> None:
        tensors = {
            f"{index}/{name}": tensor
            for index, part in enumerate(kept)
            for name, tensor in part.snapshot().items()
        }
        record = {
            "behind": behind,
            "done": self.done,
            "seconds": self.watch.seconds["train"],
            "curve": [astuple(point) for point in self.curve],
        }
        write_tensors(self.checkpoint, tensors | {"rng": rng.get_state()}, record)

    def _restore(self, rng: Generator, kept: tuple[Kept, ...]) -> int:
        tensors, record = read_tensors(self.checkpoint, rng.device)
        with reading(self.checkpoint, RuntimeError):
            rng.set_state(tensors.pop("rng").cpu())
            for index, part in enumerate(kept):
                prefix = f"{index}/"
                part.restore(
                    {
                        name.removeprefix(prefix): tensor
                        for name, tensor in tensors.items()
                        if name.startswith(prefix)
                    }
                )
            self.curve, self.done = (
                [CurvePoint(*point) for point in record["curve"]],
                record["done"],
            )
            self.watch.seconds["train"] = record["seconds"]
            return int(record["behind"])
