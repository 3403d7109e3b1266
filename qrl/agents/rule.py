"""What makes a rule fit where an agent does."""

from copy import copy
from typing import Any, Self

from torch import Generator, Tensor

from qrl.agents.protocol import TrainingMonitor


class Rule:
    """It is its own policy, once it has been shown its env."""

    env: Any

    def __init__(self, config: Any = None) -> None:
        self.config = config

    def untrained(self, env: Any) -> Self:
        policy = copy(self)
        policy.env = env
        return policy

    def train(self, env: Any, rng: Generator, monitor: TrainingMonitor) -> Self:
        return self.untrained(env)

    def tensors(self) -> dict[str, Tensor]:
        return {}
