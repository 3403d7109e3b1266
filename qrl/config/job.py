"""The schema of a whole job."""

from dataclasses import dataclass

from qrl.config.agents import AGENTS, AgentConfig, TabularConfig
from qrl.config.envs import ENVS, AmericanConfig
from qrl.config.fields import Group, Section, Text, checked, choice, count, number
from qrl.config.simulators import SIMULATORS, SimulatorConfig
from qrl.errors import BadInput

MOST_PATHS = 1_000_000_000
SMALLEST_STDERR = 1e-7  # of the strike, which is about what single precision resolves


@dataclass(frozen=True)
class CpuConfig:
    name: str
    threads: int | None = count(1, 1024, optional=True)


@dataclass(frozen=True)
class CudaConfig(CpuConfig):
    index: int = count(0, 127)


@dataclass(frozen=True)
class EvalConfig:
    stderr: float | None = number(0, 1e15, optional=True)
    paths: int | None = count(2, MOST_PATHS, optional=True)
    upper: bool = choice(True, False)
    control: str | None = choice("learned", "european", optional=True)
    draws: int | None = count(2, 4096, optional=True)

    def __post_init__(self) -> None:
        if self.stderr is not None and self.paths is not None:
            raise BadInput("give eval.stderr or eval.paths, not both: set the other to null.")


@dataclass(frozen=True)
class Problem:
    """A contract in a market. Runs can be compared if and only if they share one."""

    env: AmericanConfig = checked(Group(ENVS))
    simulator: SimulatorConfig = checked(Group(SIMULATORS))

    def __post_init__(self) -> None:
        object.__setattr__(self, "env", self.env.in_market(self.simulator))


@dataclass(frozen=True)
class Lesson(Problem):
    """What a policy is learned from."""

    agent: AgentConfig = checked(Group(AGENTS))

    def __post_init__(self) -> None:
        super().__post_init__()
        one_factor = self.simulator.name == "gbm" and len(self.simulator.spots) == 1
        if isinstance(self.agent, TabularConfig) and not one_factor:
            others = [name for name, schema in AGENTS.items() if schema is not TabularConfig]
            raise BadInput(
                f"agent={self.agent.name} is tabular, so it needs one asset under simulator=gbm. "
                f"On several assets or under stochastic volatility, use {', '.join(others)}."
            )


@dataclass(frozen=True)
class JobConfig(Lesson):
    device: CpuConfig = checked(Group({"cpu": CpuConfig, "cuda": CudaConfig}))
    eval: EvalConfig = checked(Section(EvalConfig))
    seed: int = count(0, 2**63 - 1)
    run: str | None = checked(Text(), optional=True)
    plots: bool | None = choice(True, False, optional=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        smallest = SMALLEST_STDERR * self.env.strike
        if self.eval.stderr is not None and self.eval.stderr < smallest:
            raise BadInput(
                f"eval.stderr must be at least {smallest:.3g} at this strike, "
                f"not {self.eval.stderr:g}: paths are simulated in single precision."
            )
