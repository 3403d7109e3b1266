"""The keys of env=american."""

import math
from dataclasses import dataclass, replace
from typing import Self

from qrl.config.envs import MOST_STEPS
from qrl.config.fields import choice
from qrl.config.options import PAYOFFS, OptionConfig, Schedule
from qrl.config.simulators import Market
from qrl.errors import BadInput


@dataclass(frozen=True)
class ExerciseConfig(OptionConfig):
    extras = ("greeks", "book", "now")

    shaping: bool = choice(True, False)
    exercise: str = choice("dates", "continuous")

    def in_market(self, market: Market) -> Self:
        if market.drift is not None:
            raise BadInput(
                "simulator.drift must be null with env=american: prices are risk-neutral, "
                "so they grow at simulator.rate less simulator.dividend."
            )
        if (assets := len(market.spots)) > 1 and not PAYOFFS[self.payoff].several:
            others = ", ".join(name for name, payoff in PAYOFFS.items() if payoff.several)
            raise BadInput(
                f"env.payoff={self.payoff} is on one asset. On {assets} it must be one of {others}."
            )
        return self._filled(market, max(50, math.ceil(round(50 * self.maturity, 9))))

    def other_grids(self, market: Market) -> dict[str, Self]:
        """The contract with half and with twice the dates, if its price is extrapolated."""
        if self.exercise == "dates":
            return {}
        most = min(MOST_STEPS, market.most_steps(self.maturity)) // 2
        if not 4 <= self.steps <= most:
            raise BadInput(
                "env.exercise=continuous also prices with half and with twice the dates, so "
                f"env.steps must be from 4 to {most:,.0f} here, not {self.steps}."
            )
        return {
            "coarse": replace(self, steps=self.steps // 2),
            "fine": replace(self, steps=2 * self.steps),
        }

    def schedule(self, market: Market) -> Schedule:
        """An ex-date adds a date just before the drop; continuous exercise, one after it too."""
        regular = super().schedule(market).times
        payouts = [(time, cash) for time, cash in market.payouts if time <= self.maturity]
        if self.exercise == "continuous":
            regular += [time for time, _ in payouts]
        paying = [*payouts, *((time, 0.0) for time in regular)]
        paying.sort(key=lambda date: (round(date[0], 12), -date[1]))
        dates, cash = zip(*paying, strict=True)
        return Schedule(sorted(dates), list(cash), [True] * len(dates))

    def default_agent(self, market: Market) -> str:
        return "fqi" if PAYOFFS[self.payoff].several else "dqn"

    def offers(self, market: Market) -> tuple[str, ...]:
        return ("stopping", "choices", *["table"] * (market.one_factor and len(market.spots) == 1))
