"""The keys of env=market_making."""

from dataclasses import dataclass
from typing import Self

from qrl.config.envs import MOST_STEPS, EnvConfig
from qrl.config.fields import choice, count, number
from qrl.config.job import Problem
from qrl.config.simulators import BrownianConfig, SimulatorConfig
from qrl.errors import BadInput


@dataclass(frozen=True)
class MarketMakingConfig(EnvConfig[SimulatorConfig]):
    takes = "mid"

    arrival_rate: float = number(1e-9, 1e9)
    fill_decay: float = number(1e-9, 1e9)
    inventory_penalty: float = number(0, 1e9)
    terminal_penalty: float = number(0, 1e9)
    max_inventory: int = count(1, 10_000)
    steps: int = count(1, MOST_STEPS)
    horizon: float = number(1e-9, 1e9)
    shaping: bool = choice(True, False)

    @property
    def dt(self) -> float:
        return self.horizon / self.steps

    def in_market(self, market: SimulatorConfig) -> Self:
        if (chance := self.arrival_rate * self.dt) > 1 + 1e-12:
            raise BadInput(
                f"a fill probability of {chance:g} is above 1: env.arrival_rate * env.horizon / "
                "env.steps must be at most 1. Raise env.steps."
            )
        return self

    def offers(self, market: SimulatorConfig) -> tuple[str, ...]:
        return ("amounts", "quotes")


MarketMakingProblem = Problem[MarketMakingConfig, BrownianConfig]
