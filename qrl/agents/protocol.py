"""What a job may ask of a learner, and of the policy that it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from torch import Generator, Tensor


class Policy(Protocol):
    def act(self, seen: Any) -> Tensor:
        """The index of the action taken in each of the observed states."""

    def tensors(self) -> dict[str, Tensor]:
        """All that was learned, as the policy's own storage."""

    def holding(self, seen: Any) -> Tensor:
        """Its estimate of the rewards to come without an exit, to set against `seen.exit`."""


@dataclass(frozen=True)
class Progress:
    """A point on the learning curve."""

    done: float  # the fraction of training that is behind
    transitions: int
    loss: float
    policy: Policy | None = None  # where there is a whole one yet


Report = Callable[[Progress], None]


class Agent(Protocol):
    """A learner, made from its config. `needs` is the protocol that its env must have."""

    needs: type

    def train(self, env: Any, rng: Generator, report: Report) -> Policy: ...

    def untrained(self, env: Any) -> Policy:
        """A blank policy. Writing to its tensors restores a saved one."""


@runtime_checkable
class Critic(Protocol):
    """A policy whose estimates are close enough to the option's value to build bounds on."""

    def value(self, seen: Any) -> Tensor:
        """The option's value less the env's control, at any dates up to the last."""
