"""What a job lends its referee: a device, random numbers, a clock, and policies."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Generator

from qrl.config.fields import plain
from qrl.config.job import JobConfig, TrainSpec
from qrl.errors import RunFailed
from qrl.numerics.blocks import reuse_freed_blocks
from qrl.results.folder import CHECKPOINT, POLICY
from qrl.results.record import FORMAT, CurvePoint
from qrl.results.watching import Stopwatch, Watcher
from qrl.runs.build import build_agent, build_device, stream
from qrl.runs.checkpoints import Checkpoint, CheckpointingMonitor, ValidationValue
from qrl.runs.policies import TrainedPolicy


class RunContext:
    """A job may learn several policies, each under a name. The main one's is empty."""

    def __init__(self, config: JobConfig, folder: Path, watcher: Watcher, turn: int = 0) -> None:
        self.config, self.folder, self.watcher = config, folder, watcher
        self.device = device = build_device(config.device, turn)
        self.watch = Stopwatch(partial(torch.get_device_module(device).synchronize, device))
        self.curve: list[CurvePoint] = []
        self.transitions = 0
        reuse_freed_blocks()

    def stream(self, purpose: str, name: str = "") -> Generator:
        return stream(self.config.seed, f"{purpose}/{name}", self.device)

    @contextmanager
    def stage(self, name: str, shown: str = "") -> Iterator[Callable[[float], None]]:
        """Times the work, and gives what to tell how far it has got."""
        progress = partial(self.watcher.progress, shown or name)
        with self.watch.stage(name):
            progress(0)
            yield progress

    def saved(self, name: str = "") -> TrainedPolicy | None:
        if not self.config.run:
            return None
        return TrainedPolicy.load(Path(self.config.run, _named(POLICY, name)), self.device)

    def keep(self, learned: TrainedPolicy, name: str = "") -> None:
        learned.save(self.folder / _named(POLICY, name))

    def train(
        self,
        spec: TrainSpec,
        env: Any,
        name: str = "",
        validation_value: ValidationValue | None = None,
        given: Any = None,
    ) -> TrainedPolicy:
        """`env` is the view that the agent needs. It is shown `given` instead, if there is that."""
        config, show = self.config, partial(self.watcher.progress, "train")
        training = [FORMAT, plain(spec), config.seed, config.effort, self._files]
        checkpoint = Checkpoint(
            self.folder / _named(CHECKPOINT, name), config.checkpoint, json.dumps(training)
        )
        monitor = CheckpointingMonitor(
            checkpoint, config.effort, self.watch, validation_value, show
        )
        agent = build_agent(spec.agent)
        with self.watch.stage("train"):
            policy = agent.train(given or env, self.stream("train", name), monitor)
        if not all(tensor.isfinite().all() for tensor in policy.tensors().values()):
            raise RunFailed("training diverged: the policy holds numbers that are not finite.")
        self.transitions += monitor.curve[-1].transitions if monitor.curve else 0
        if not name:
            self.curve = monitor.curve
        return TrainedPolicy(spec, env, policy)

    @cached_property
    def _files(self) -> str:
        """A digest of the job's price history and book, which may change while it is stopped."""
        read = repr([self.config.simulator.history, self.config.contracts])
        return hashlib.sha256(read.encode(errors="replace")).hexdigest()


def _named(file: str, name: str) -> str:
    return f"{name}.{file}" if name else file
