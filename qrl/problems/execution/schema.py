"""The keys of env=execution."""

from dataclasses import dataclass
from typing import Any, Self

from qrl.config.envs import EnvConfig
from qrl.config.fields import choice, count, number
from qrl.config.job import Problem
from qrl.config.simulators import BrownianConfig, SimulatorConfig
from qrl.errors import BadInput
from qrl.problems.sequential.impact import refuse_free_profit

MOST_EXECUTION_STEPS = 1000


@dataclass(frozen=True)
class ExecutionConfig(EnvConfig[SimulatorConfig]):
    takes = "mid"
    minimise = True

    shares: float = number(1e-6, 1e12)
    steps: int = count(1, MOST_EXECUTION_STEPS)
    horizon: float = number(1e-9, 1e9)
    half_spread: float = number(0, 1e9)
    permanent_impact: float = number(-1e9, 1e9)
    temporary_impact: float = number(-1e9, 1e9)
    impact_decay: float = number(-1e9, 1e9)
    risk_aversion: float = number(0, 1e9)
    shaping: bool = choice(True, False)

    @property
    def impact(self) -> float:
        """What a trade costs at once, for each share squared."""
        return self.temporary_impact * self.steps / self.horizon

    def kernel(self) -> Any:
        """Impact costs n' kernel n on trades n, beside a part that depends on their sum alone."""
        import numpy as np

        steps = np.arange(self.steps)
        lasting = self.impact_decay ** abs(steps[:, None] - steps)
        return self.impact * lasting - self.permanent_impact / 2 * np.eye(self.steps)

    def in_market(self, market: SimulatorConfig) -> Self:
        import numpy as np

        impacts = {key: getattr(self, key) for key in ("permanent_impact", "temporary_impact")}
        refuse_free_profit(impacts, self.impact_decay)
        round_trips = np.eye(self.steps) - 1 / self.steps
        lowest = np.linalg.eigvalsh(round_trips @ self.kernel() @ round_trips)[0]
        if lowest < -1e-9 * (self.impact + self.permanent_impact):
            raise BadInput(
                f"env.permanent_impact={self.permanent_impact:g} is so large beside "
                "env.temporary_impact that a round trip is free profit. Lower it or "
                "env.impact_decay, or raise env.temporary_impact."
            )
        return self

    def offers(self, market: SimulatorConfig) -> tuple[str, ...]:
        return ("amounts", "schedule")


ExecutionProblem = Problem[ExecutionConfig, BrownianConfig]
