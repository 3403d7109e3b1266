"""Schemas of the decision problems. Their defaults are in conf/env."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from qrl.config.fields import choice, count, number
from qrl.config.simulators import LARGEST_PRICE, SMALLEST_PRICE, SimulatorConfig
from qrl.errors import BadInput

ONE_ASSET_PAYOFFS = ("put", "call")
MANY_ASSET_PAYOFFS = ("max_call", "basket_put", "geometric_put")
MOST_STEPS = 5000

# Paths are single precision. These keep every price and discount factor far inside its range.
LARGEST_TOTAL_VOL = 5.0
LARGEST_TOTAL_RATE = 10.0
LARGEST_MONEYNESS = 1e4


@dataclass(frozen=True)
class AmericanConfig:
    name: str
    payoff: str = choice(*ONE_ASSET_PAYOFFS, *MANY_ASSET_PAYOFFS)
    strike: float = number(SMALLEST_PRICE, LARGEST_PRICE, optional=True)
    maturity: float = number(0, 100)
    steps: int = count(1, MOST_STEPS, optional=True)
    shaping: bool = choice(True, False)

    @property
    def sign(self) -> int:
        """1 for a call of any kind, -1 for a put."""
        return 1 if self.payoff.endswith("call") else -1

    @property
    def dates(self) -> list[float]:
        return [self.maturity * step / self.steps for step in range(self.steps + 1)]

    def in_market(self, market: SimulatorConfig) -> "AmericanConfig":
        """This contract with its strike and steps filled in, if it fits the market."""
        spots = market.spots
        contract = replace(
            self,
            strike=self.strike or fmean(spots),
            steps=self.steps or max(50, math.ceil(round(50 * self.maturity, 9))),
        )
        if market.drift is not None:
            raise BadInput(
                "simulator.drift must be null with env=american: prices are risk-neutral, "
                "so they grow at simulator.rate less simulator.dividend."
            )
        if len(spots) > 1 and self.payoff in ONE_ASSET_PAYOFFS:
            raise BadInput(
                f"env.payoff={self.payoff} is on one asset. On {len(spots)} assets it must be "
                f"one of {', '.join(MANY_ASSET_PAYOFFS)}."
            )
        if max(max(spots) / contract.strike, contract.strike / min(spots)) > LARGEST_MONEYNESS:
            raise BadInput(
                f"env.strike={contract.strike:g} must be within a factor of "
                f"{LARGEST_MONEYNESS:,.0f} of simulator.spot."
            )
        total_vol = market.typical_vol(self.maturity) * math.sqrt(self.maturity)
        if total_vol > LARGEST_TOTAL_VOL:
            raise BadInput(
                f"the simulator's vol times the root of env.maturity is {total_vol:.3g}, "
                f"and the limit is {LARGEST_TOTAL_VOL:g}."
            )
        if max(map(abs, (market.rate, *market.dividends))) * self.maturity > LARGEST_TOTAL_RATE:
            raise BadInput(
                "simulator.rate and simulator.dividend, times env.maturity, must be between "
                f"-{LARGEST_TOTAL_RATE:g} and {LARGEST_TOTAL_RATE:g}."
            )
        if (parts := market.parts(self.maturity)) > MOST_STEPS:
            raise BadInput(
                f"simulator={market.name} needs {parts:,.0f} time steps to be accurate over this "
                f"env.maturity, and the limit is {MOST_STEPS:,}. Its volatility moves too fast."
            )
        return contract


ENVS = {"american": AmericanConfig}
