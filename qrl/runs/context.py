"""What a problem's runner is given: a device, random numbers, a clock, and training."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar, cast

import torch
from torch import Generator

from qrl.agents.protocol import Resolving, Saveable, View
from qrl.config.agents import AgentConfig
from qrl.config.catalogue import AGENTS
from qrl.config.fields import plain
from qrl.config.job import JobConfig, TrainSpec
from qrl.envs.logs import Log
from qrl.errors import RunFailed
from qrl.numerics.blocks import reuse_freed_blocks
from qrl.results.folder import CHECKPOINT, CHOSEN, POLICY, write, write_config
from qrl.results.record import FORMAT, CurvePoint
from qrl.results.watching import Stopwatch, Watcher
from qrl.runs.build import build_agent, build_device, stream
from qrl.runs.checkpoints import Checkpoint, CheckpointingMonitor, ValidationValue
from qrl.runs.hyperparameters import chosen_keys, recordable
from qrl.runs.policies import AnyTrained, TrainedPolicy
from qrl.runs.tensorboard import TensorBoard

EnvT = TypeVar("EnvT", bound=View)
PolicyT = TypeVar("PolicyT", bound=Saveable)


class RunContext:
    """A job may learn several policies, each under a name. The main one's is empty."""

    def __init__(self, config: JobConfig, folder: Path, watcher: Watcher, turn: int = 0) -> None:
        self.config, self.folder, self.watcher = config, folder, watcher
        self.device = device = build_device(config.device, turn)
        self.watch = Stopwatch(partial(torch.get_device_module(device).synchronize, device))
        self.curve: list[CurvePoint] = []
        self.transitions, self.board = 0, TensorBoard(folder) if config.tensorboard else None
        self.agent = config.agent  # with its null keys filled in, once the main policy is trained
        reuse_freed_blocks()

    def stream(self, purpose: str, name: str = "") -> Generator:
        return stream(self.config.seed, f"{purpose}/{name}", self.device)

    @contextmanager
    def stage(self, name: str, shown: str = "") -> Iterator[Callable[[float], None]]:
        """Times a stage of the job, and yields a function to report the share that is done."""
        progress = partial(self.watcher.progress, shown or name)
        with self.watch.stage(name):
            progress(0)
            yield progress

    def saved(self, name: str = "") -> AnyTrained | None:
        if not self.config.run:
            return None
        return AnyTrained.load(Path(self.config.run, _named(POLICY, name)), self.device)

    def keep(self, learned: AnyTrained, name: str = "") -> None:
        learned.save(self.folder / _named(POLICY, name))

    def train(
        self,
        spec: TrainSpec,
        env: EnvT,
        name: str = "",
        validation_value: Callable[[PolicyT], tuple[float, float]] | None = None,
        given: Log | None = None,
    ) -> TrainedPolicy[EnvT, PolicyT]:
        """Train the spec's agent on `env`, the view that it needs, or offline on a `given` log.

        `validation_value` gives the learning curve a policy's value and its standard error. The
        spec that comes back holds the values that the agent's null keys came to.
        """
        config, show = self.config, partial(self.watcher.progress, "train")
        training = [FORMAT, plain(spec), config.seed, config.effort, self._files]
        checkpoint = Checkpoint(
            self.folder / _named(CHECKPOINT, name), config.checkpoint, json.dumps(training)
        )
        validate = cast(ValidationValue | None, validation_value)
        monitor = CheckpointingMonitor(checkpoint, config.effort, self.watch, validate, show)
        if self.board and not name:
            monitor.log = self.board.learned
        agent = build_agent(spec.agent)
        if isinstance(agent, Resolving):
            resolved = agent.resolved(env, config.effort)
            agent = build_agent(resolved)
            spec = replace(spec, agent=recordable(spec.agent, resolved))
        with self.watch.stage("train"), torch.set_grad_enabled(AGENTS[spec.agent.name].autograd):
            policy = agent.train(given or env, self.stream("train", name), monitor)
        if not all(tensor.isfinite().all() for tensor in policy.tensors().values()):
            raise RunFailed("training diverged: the policy holds numbers that are not finite.")
        self.transitions += monitor.curve[-1].transitions if monitor.curve else 0
        if not name:
            self.curve = monitor.curve
            self._record(spec.agent)
        return TrainedPolicy(spec, env, cast(PolicyT, policy))

    def _record(self, agent: AgentConfig) -> None:
        """Put the filled keys in config.yaml. Their names go first, for `resume=` to null them."""
        self.agent = agent
        if chosen := chosen_keys(self.config.agent, agent):
            write(self.folder / CHOSEN, json.dumps(chosen))
            write_config(self.folder, plain(self.config) | {"agent": plain(agent)})

    @cached_property
    def _files(self) -> str:
        """A digest of the job's price history and book, which may change while it is stopped."""
        read = repr([self.config.simulator.history, self.config.contracts])
        return hashlib.sha256(read.encode(errors="replace")).hexdigest()


def _named(file: str, name: str) -> str:
    return f"{name}.{file}" if name else file
