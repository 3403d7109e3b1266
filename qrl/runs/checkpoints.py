"""A training that keeps its learning curve, and can go on from where it was stopped."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import torch
from torch import Generator

from qrl.agents.protocol import (
    CURVE_BEND,
    CURVE_VALUES,
    Checkpointed,
    DatedStates,
    Epoch,
    Progress,
    Saveable,
    Tensors,
    TrainingMonitor,
)
from qrl.errors import BadInput
from qrl.results.record import CurvePoint
from qrl.results.watching import Stopwatch
from qrl.runs.tensor_files import read_tensors, write_tensors

PROBED_PATHS = 32  # whose order at expiry tells one set of training paths from another

ValidationValue = Callable[[Saveable], tuple[float, float]]  # a quick value, and its error


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    interval: float  # seconds of training between two saves
    training: str  # all that decides what is learned; another training's file is never restored


class CheckpointingMonitor(TrainingMonitor):
    """A checkpoint that is damaged, or is of another training, is ignored: it starts afresh."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        effort: float,
        watch: Stopwatch,
        validation_value: ValidationValue | None,
        show: Callable[[float, str], None],
    ) -> None:
        super().__init__(effort)
        self.checkpoint, self.fingerprint, self.saved_at = checkpoint, "", 0.0
        self.watch, self.validation_value, self.show = watch, validation_value, show
        self.curve: list[CurvePoint] = []
        self.done, self.remark = 0.0, ""
        self.log: Callable[[CurvePoint], None] = lambda point: None

    @torch.no_grad()
    def report(self, progress: Progress) -> None:
        value = stderr = None
        before, now = (
            int(x ** (1 / CURVE_BEND) * CURVE_VALUES + 1e-6) for x in (self.done, progress.done)
        )
        due = now > before
        with self.watch.stage("curve"):
            if progress.policy and self.validation_value and (due or progress.done == 1):
                value, stderr = self.validation_value(progress.policy)
                self.remark = f"value {value:.6g}"
            self.done, seconds = progress.done, self.watch.seconds["train"]
            self.curve.append(
                CurvePoint(progress.transitions, seconds, float(progress.loss), value, stderr)
            )
            self.show(progress.done, self.remark)
            self.log(self.curve[-1])

    def epochs(
        self, epochs: Iterable[Epoch], rng: Generator, *kept: Checkpointed
    ) -> Iterator[Epoch]:
        finished = self._restore(rng, kept, paths=[])
        for count, epoch in enumerate(epochs, 1):
            if count > finished:
                yield epoch
                self._save_if_due(count, rng, kept)

    def dates(
        self, runs: Iterable[DatedStates], rng: Generator, *kept: Checkpointed
    ) -> Iterator[DatedStates]:
        """Progress is counted in dates, so the runs may be cut otherwise than they were before."""
        finished = passed = 0
        for dates, states in runs:
            if not passed:
                # What is kept belongs to these paths, and another GPU may draw others from a seed.
                order = states[-1, ..., -PROBED_PATHS:, 0].argsort(dim=-1, stable=True)
                finished = self._restore(rng, kept, paths=order.flatten().tolist())
            passed += dates.stop - dates.start
            if (left := min(passed - finished, dates.stop - dates.start)) > 0:
                yield slice(dates.start, dates.start + left), states[: left + 1]
                self._save_if_due(passed, rng, kept)

    def _save_if_due(self, finished: int, rng: Generator, kept: tuple[Checkpointed, ...]) -> None:
        if time.monotonic() - self.saved_at >= self.checkpoint.interval:
            with self.watch.stage("checkpoint"):
                self._save(finished, rng, kept)
            self.saved_at = time.monotonic()

    def _save(self, finished: int, rng: Generator, kept: tuple[Checkpointed, ...]) -> None:
        tensors = _snapshot(rng, kept)
        record = {
            "fingerprint": self.fingerprint,
            "layout": _layout(tensors),
            "behind": finished,
            "done": self.done,
            "seconds": self.watch.seconds["train"],
            "curve": [astuple(point) for point in self.curve],
        }
        write_tensors(self.checkpoint.path, tensors, record)

    @torch.no_grad()
    def _restore(self, rng: Generator, kept: tuple[Checkpointed, ...], paths: list[int]) -> int:
        """How far the training had got. Nothing is changed unless all of it can be restored."""
        start = json.dumps([self.checkpoint.training, _layout(_snapshot(rng, kept)), paths])
        self.fingerprint = hashlib.sha256(start.encode()).hexdigest()
        self.saved_at, record = time.monotonic(), None
        if self.checkpoint.path.exists():
            with suppress(BadInput):
                tensors, record = read_tensors(self.checkpoint.path, rng.device)
        if not (
            isinstance(record, dict)
            and record.get("fingerprint") == self.fingerprint
            and record.get("layout") == _layout(tensors)
        ):
            return 0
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
        self.curve, self.done = [CurvePoint(*point) for point in record["curve"]], record["done"]
        self.watch.seconds["train"] = record["seconds"]
        return int(record["behind"])


def _snapshot(rng: Generator, kept: tuple[Checkpointed, ...]) -> Tensors:
    return {"rng": rng.get_state()} | {
        f"{index}/{name}": tensor
        for index, part in enumerate(kept)
        for name, tensor in part.snapshot().items()
    }


def _layout(tensors: Tensors) -> dict[str, str]:
    return {name: f"{tensor.dtype}{list(tensor.shape)}" for name, tensor in tensors.items()}
