"""Schemas of the problems in which the agent's own orders change what it sees next."""

from dataclasses import dataclass, replace
from typing import Any, Self

from qrl.config.envs import MOST_STEPS, EnvConfig
from qrl.config.fields import Subset, checked, choice, count, number
from qrl.config.simulators import SimulatorConfig
from qrl.errors import BadInput

OBSERVABLE = ("regime", "position", "returns", "time", "imbalance")
MOST_EXECUTION_STEPS = 1000


def _refuse_free_profit(impacts: dict[str, float], decay: float) -> None:
    for key, impact in impacts.items():
        if impact < 0:
            raise BadInput(f"env.{key} must be 0 or more: below that, trading is free profit.")
    if not 0 <= decay <= 1:
        raise BadInput(
            f"env.impact_decay must be from 0 to 1, not {decay:g}: "
            "a push that grows makes a round trip free profit."
        )


@dataclass(frozen=True)
class TradingConfig(EnvConfig):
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
        _refuse_free_profit({"impact": self.impact}, self.impact_decay)
        market.daily()  # refuses a market that cannot be traded
        return replace(self, observe=self.observe or (market.signal, "position", "time"))

    def default_agent(self, market: SimulatorConfig) -> str:
        return "q_learning" if "table" in self.offers(market) else "dqn"

    def offers(self, market: SimulatorConfig) -> tuple[str, ...]:
        # A table has a row for each date, and a cell for each regime and position.
        countable = not self.impact_decay and set(self.observe) <= {"regime", "position", "time"}
        return ("choices", *["table"] * (countable and "time" in self.observe))


@dataclass(frozen=True)
class ExecutionConfig(EnvConfig):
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
        _refuse_free_profit(impacts, self.impact_decay)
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


@dataclass(frozen=True)
class MarketMakingConfig(EnvConfig):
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
