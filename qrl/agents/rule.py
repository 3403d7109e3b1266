"""The base of fixed rules, which stand where an agent does but learn nothing."""

from copy import copy
from typing import Generic, Self, TypeVar

from torch import Generator, Tensor

from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import AgentConfig

EnvT = TypeVar("EnvT")


class Rule(Generic[EnvT]):
    """An agent whose policy is a copy of itself that knows its `env`."""

    env: EnvT

    def __init__(self, config: AgentConfig | None = None) -> None:
        self.config = config

    def untrained(self, env: EnvT) -> Self:
        policy = copy(self)
        policy.env = env
        return policy

    def train(self, env: EnvT, rng: Generator, monitor: TrainingMonitor) -> Self:
        return self.untrained(env)

    def tensors(self) -> dict[str, Tensor]:
        return {}
