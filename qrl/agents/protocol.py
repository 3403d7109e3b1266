"""What a job may ask of a learner and its policy, and what a learner may ask of the job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from torch import Generator, Tensor

Tensors = dict[str, Tensor]
Epoch = TypeVar("Epoch")
DatedStates = tuple[slice, Tensor]  # a run of dates, and the states at them and at the date after


class Policy(Protocol):
    """How it acts depends on the view that it was learned from: by `act`, or by a `band`."""

    def tensors(self) -> Tensors:
        """All that was learned, as the policy's own storage."""


@dataclass(frozen=True)
class Progress:
    """A point on the learning curve."""

    done: float  # the fraction of training that is behind
    transitions: int
    loss: float
    policy: Policy | None = None  # where there is a whole one yet


class Checkpointed(Protocol):
    """A part of a learner that a checkpoint holds."""

    def snapshot(self) -> Tensors: ...

    def restore(self, saved: Tensors) -> None: ...


@dataclass(frozen=True)
class InPlaceTensors:
    """Tensors that are only ever changed in place."""

    tensors: Tensors

    def snapshot(self) -> Tensors:
        return self.tensors

    def restore(self, saved: Tensors) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(saved[name])


class TrainingMonitor:
    """One training, as its job oversees it. This one keeps no record."""

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort  # what the learner's budget is multiplied by

    def report(self, progress: Progress) -> None:
        pass

    def epochs(
        self, epochs: Iterable[Epoch], rng: Generator, *kept: Checkpointed
    ) -> Iterator[Epoch]:
        """Those still to do. Between two of them, `rng` and `kept` must be all that has changed."""
        return iter(epochs)

    def dates(
        self, runs: Iterable[DatedStates], rng: Generator, *kept: Checkpointed
    ) -> Iterator[DatedStates]:
        """As `epochs`, for the runs of a backward induction, whose length suits the device."""
        return iter(runs)


class Agent(Protocol):
    """A learner, made from its config. `env` is the view that its catalogue entry needs."""

    def train(self, env: Any, rng: Generator, monitor: TrainingMonitor) -> Policy: ...

    def untrained(self, env: Any) -> Policy:
        """A blank policy. Writing to its tensors restores a saved one."""


@runtime_checkable
class Batching(Protocol):
    """A learner that can take many contracts along a leading axis."""

    def together(self, env: Any) -> int:
        """How many contracts like this one to learn at once."""


@runtime_checkable
class Critic(Protocol):
    """A policy whose estimates are close enough to the option's value to build bounds on."""

    def value(self, obs: Any) -> Tensor:
        """The option's value less the env's control, at any dates up to the last."""

    def act(self, obs: Any) -> Tensor:
        """1 where exercise is worth more than that."""
