"""The keys of env=trading."""

from dataclasses import dataclass, replace
from typing import Self

from qrl.config.envs import MOST_STEPS, EnvConfig
from qrl.config.fields import Subset, checked, choice, count, number
from qrl.config.job import Problem
from qrl.config.simulators import SimulatorConfig
from qrl.errors import BadInput
from qrl.problems.sequential.impact import refuse_free_profit

OBSERVABLE = ("regime", "position", "returns", "time", "imbalance")


@dataclass(frozen=True)
class TradingConfig(EnvConfig[SimulatorConfig]):
    takes = "moves"
    fixed = ("steps", "max_position", "observe")

    max_position: int = count(1, 25)
    cost: float = number(0, 1e9)
    impact: float = number(-1e9, 1e9)
    impact_decay: float = number(-1e9, 1e9)
    risk_aversion: float = number(0, 1e9)
    discount: float = number(0, 1)
    steps: int = count(1, MOST_STEPS)
    observe: tuple[str, ...] = checked(Subset(OBSERVABLE), optional=True)
    shaping: bool = choice(True, False)

    def in_market(self, market: SimulatorConfig) -> Self:
        refuse_free_profit({"impact": self.impact}, self.impact_decay)
        if market.curves:
            raise BadInput(
                f"env=trading has the same market on every day, so it takes no curve: "
                f"simulator.{min(market.curves)} must be null."
            )
        market.daily()  # refuses a market that cannot be traded
        return replace(self, observe=self.observe or (market.signal, "position", "time"))

    def default_agent(self, market: SimulatorConfig) -> str:
        return "q_learning" if "table" in self.offers(market) else "dqn"

    def offers(self, market: SimulatorConfig) -> tuple[str, ...]:
        # A table has a row for each date, and a cell for each regime and position.
        countable = not self.impact_decay and set(self.observe) <= {"regime", "position", "time"}
        return ("choices", *["table"] * (countable and "time" in self.observe))


TradingProblem = Problem[TradingConfig, SimulatorConfig]
