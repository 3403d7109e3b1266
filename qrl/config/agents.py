"""Schemas of the agents. Their defaults, and what each key means, are in conf/agent."""

from dataclasses import dataclass, replace
from typing import Any, Self

from qrl.config.fields import attached, choice, count, number, text
from qrl.errors import BadInput

MOST_TRANSITIONS = 2_000_000_000
MOST_TRAINING_PATHS = 5_000_000


@dataclass(frozen=True)
class AgentConfig:
    name: str
    recorded: Any = attached()  # the user's log if it learns from one, or their own policy

    def filled(self, **defaults: float | str | None) -> Self:
        """A copy with these values in the keys that are null. Keys that were given are kept."""
        changes: dict[str, Any] = {
            key: float(f"{value:.12g}") if isinstance(value, float) else value
            for key, value in defaults.items()
            if getattr(self, key) is None
        }
        return replace(self, **changes)


@dataclass(frozen=True)
class NetworkConfig(AgentConfig):
    lr: float | None = number(1e-9, 1e30, optional=True)
    width: int = count(1, 1024)
    depth: int = count(1, 8)
    activation: str | None = choice("silu", "relu", "tanh", optional=True)  # null is silu

    def sizes(self, inputs: int, outputs: int) -> list[int]:
        return [inputs, *[self.width] * self.depth, outputs]


@dataclass(frozen=True)
class DqnConfig(NetworkConfig):
    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)
    batch: int = count(1, 65536)
    reuse: float = number(0.01, 100)
    replay: int = count(1, 10_000_000)
    epsilon: float = number(0, 1)
    target_rate: float = number(1e-3, 1)
    trace: float | None = number(0, 1, optional=True)
    priority: float = number(0, 1e4)
    # Older run folders lack these keys. Null is the value that conf/agent has.
    epsilon_decay: float | None = number(1e-6, 1, optional=True)
    target_period: int | None = count(1, 1_000_000, optional=True)
    double: bool | None = choice(True, False, optional=True)
    relative: bool | None = choice(True, False, optional=True)
    averaging: bool | None = choice(True, False, optional=True)


@dataclass(frozen=True)
class ReinforceConfig(NetworkConfig):
    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)
    batch: int | None = count(1, 1_000_000, optional=True)
    entropy: float | None = number(0, 10, optional=True)
    # Older run folders lack these keys. Null is true.
    baseline: bool | None = choice(True, False, optional=True)
    sharpen: bool | None = choice(True, False, optional=True)
    averaging: bool | None = choice(True, False, optional=True)


@dataclass(frozen=True)
class TabularConfig(AgentConfig):
    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)
    bins: int | None = count(2, 10_000, optional=True)
    epsilon: float = number(0, 1)


@dataclass(frozen=True)
class PathBudget(AgentConfig):
    """Of a learner that counts its training in paths, which `transitions` may stand for."""

    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)

    def paths_for(self, steps: int, fewest: int) -> int | None:
        """The paths that `transitions` comes to, if that is given. Raises BadInput."""
        if self.transitions is None:
            return None
        if not fewest <= (paths := round(self.transitions / steps)) <= MOST_TRAINING_PATHS:
            raise BadInput(
                f"agent={self.name} takes {fewest:,} to {MOST_TRAINING_PATHS:,} paths, and "
                f"agent.transitions={self.transitions} over {steps} steps is {paths:,}."
            )
        if getattr(self, "paths", None) not in (None, paths):
            raise BadInput("give agent.paths or agent.transitions, not both.")
        return paths


@dataclass(frozen=True)
class RegressionConfig(PathBudget):
    paths: int | None = count(2, MOST_TRAINING_PATHS, optional=True)
    draws: int | None = count(2, 1024, optional=True)
    cells: int | None = count(1, 500, optional=True)


@dataclass(frozen=True)
class FqiConfig(RegressionConfig, NetworkConfig):
    width: int = count(1, 1024, optional=True)
    model: str | None = choice("spline", "network", optional=True)
    newton_steps: int | None = count(0, 1000, optional=True)
    updates: int | None = count(1, 1_000_000, optional=True)


@dataclass(frozen=True)
class PpoConfig(NetworkConfig):
    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)
    rollout: int | None = count(1, 10_000_000, optional=True)
    minibatches: int = count(1, 1024)
    epochs: int = count(1, 100)
    clip: float = number(0.01, 10)
    trace: float | None = number(0, 1, optional=True)
    noise: float = number(1e-3, 10)
    entropy: float | None = number(0, 10, optional=True)


@dataclass(frozen=True)
class QlbsConfig(PathBudget):
    paths: int | None = count(100, MOST_TRAINING_PATHS, optional=True)
    cells: int | None = count(1, 500, optional=True)


@dataclass(frozen=True)
class QlbsFqiConfig(QlbsConfig):
    log: str | None = text()
    actions: str = choice("on_policy", "random", "logged")
    noise: float = number(0, 10)


@dataclass(frozen=True)
class DeepHedgingConfig(NetworkConfig):
    transitions: int | None = count(1, MOST_TRANSITIONS, optional=True)
    updates: int | None = count(1, 10_000_000, optional=True)
    paths: int | None = count(16, 1_000_000, optional=True)


@dataclass(frozen=True)
class AvellanedaStoikovConfig(AgentConfig):
    risk_aversion: float | None = number(0, 1e6, optional=True)


# How the evaluator fits its own value function. It is fixed, so that no agent's keys reach it.
CRITIC = FqiConfig(
    name="fqi",
    lr=None,
    width=None,  # type: ignore[arg-type]
    depth=2,
    activation=None,
    transitions=None,
    paths=None,
    draws=None,
    cells=None,
    model=None,
    newton_steps=None,
    updates=None,
)
