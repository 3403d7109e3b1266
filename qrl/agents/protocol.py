"""What a job may ask of a learner and its policy, and what a learner may ask of the job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

from torch import Generator, Tensor

from qrl.config.agents import AgentConfig
from qrl.envs.hedging import Hedger, Hedging
from qrl.envs.protocol import Actor, Env, Obs, Stopping, StoppingObservation

# How often a policy is valued while it trains: at the shares (n / CURVE_VALUES) ^ CURVE_BEND.
CURVE_VALUES, CURVE_BEND = 24, 1.5

Tensors = dict[str, Tensor]
Epoch = TypeVar("Epoch")
DatedStates = tuple[slice, Tensor]  # a run of dates, and the states at them and at the date after
View = Env | Stopping | Hedging  # the forms in which an env shows itself to an agent
EnvT = TypeVar("EnvT", contravariant=True)
DataT = TypeVar("DataT", contravariant=True)


class Saveable(Protocol):
    """What every policy is, however it acts."""

    def tensors(self) -> Tensors:
        """All that was learned, as the policy's own storage."""


class Policy(Saveable, Actor[Obs], Protocol[Obs]):
    """A policy that chooses an action from an observation."""


@runtime_checkable
class Estimating(Protocol[Obs]):
    """A policy that can say what it expects from carrying on. Only plots ask for that."""

    def holding(self, obs: Obs) -> Tensor: ...


class HedgePolicy(Saveable, Hedger, Protocol):
    """A policy that gives a position in shares, and a no-trade band around it."""


@dataclass(frozen=True)
class Progress:
    """A point on the learning curve."""

    done: float  # the fraction of training that is behind
    transitions: int
    loss: float
    policy: Saveable | None = None  # to be valued; backward induction has none until it ends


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
    """Takes a learner's progress reports, and checkpoints it. This base class does neither."""

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort  # what the learner's budget is multiplied by

    def report(self, progress: Progress) -> None:
        pass

    def epochs(
        self, epochs: Iterable[Epoch], rng: Generator, *kept: Checkpointed
    ) -> Iterator[Epoch]:
        """The epochs that are still to do, once any checkpoint has been restored.

        A checkpoint holds `rng` and `kept`, so nothing else may carry over between two epochs.
        """
        return iter(epochs)

    def dates(
        self, runs: Iterable[DatedStates], rng: Generator, *kept: Checkpointed
    ) -> Iterator[DatedStates]:
        """As `epochs`, for the runs of a backward induction, whose length suits the device."""
        return iter(runs)


class Agent(Protocol[EnvT, DataT]):
    """A learner, made from its config.

    `EnvT` is the view of the env that its catalogue entry needs. `DataT` is what it trains on:
    that same view, or a log for an offline learner.
    """

    def train(self, data: DataT, rng: Generator, monitor: TrainingMonitor, /) -> Saveable:
        """It is called with autograd on. The policy that it returns is run with autograd off."""

    def untrained(self, env: EnvT) -> Saveable:
        """A blank policy. Writing to its tensors restores a saved one."""


@runtime_checkable
class Resolving(Protocol[EnvT]):
    """An agent whose null hyperparameters depend on the problem."""

    def resolved(self, env: EnvT, effort: float) -> AgentConfig:
        """Its config, with a value in each null key that applies. The job trains from that."""


@runtime_checkable
class Batching(Protocol):
    """A learner that can take many contracts along a leading axis."""

    def together(self, env: Stopping) -> int:
        """How many contracts like this one to learn at once."""


@runtime_checkable
class Critic(Protocol):
    """A policy whose estimates are close enough to the option's value to build bounds on."""

    def value(self, obs: StoppingObservation) -> Tensor:
        """The option's value less the env's control, at any dates up to the last."""

    def act(self, obs: StoppingObservation) -> Tensor:
        """1 where exercise is worth more than holding."""
