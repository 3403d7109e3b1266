"""Schemas of the problems about an option: when to exercise it, and how to hedge it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from qrl.config.envs import MOST_STEPS, EnvConfig
from qrl.config.fields import Choice, checked, choice, count, number
from qrl.config.simulators import LARGEST_PRICE, SMALLEST_PRICE, Market
from qrl.errors import BadInput

# Paths are single precision. These keep every price and discount factor far inside its range.
LARGEST_TOTAL_VOL = 5.0
LARGEST_TOTAL_RATE = 10.0
LARGEST_MONEYNESS = 1e4
SMALLEST_STDERR = 1e-7  # of the strike, which is about what single precision resolves


@dataclass(frozen=True)
class Payoff:
    """A call (sign 1) or a put (sign -1). A user's own is on `level` of the assets' log prices."""

    sign: int
    several: bool = True
    level: Callable[[Any], Any] | None = None


PAYOFFS = {
    "put": Payoff(-1, several=False),
    "call": Payoff(1, several=False),
    "max_call": Payoff(1),
    "basket_put": Payoff(-1),
    "geometric_put": Payoff(-1),
}


@dataclass(frozen=True)
class ContractConfig(EnvConfig):
    takes = "prices"
    fixed = ("payoff", "maturity", "steps", "shaping", "exercise")

    payoff: str = checked(Choice(PAYOFFS))
    strike: float = number(SMALLEST_PRICE, LARGEST_PRICE, optional=True)
    maturity: float = number(0, 100)
    steps: int = count(1, MOST_STEPS, optional=True)

    @property
    def sign(self) -> int:
        return PAYOFFS[self.payoff].sign

    @property
    def smallest_stderr(self) -> float:
        return SMALLEST_STDERR * self.strike

    def schedule(self, market: Market) -> tuple[list[float], list[float]]:
        """The dates from today on, and the cash that the spot drops by just after each."""
        dates = market.calendar(self.maturity, self.steps)
        return dates, [0.0] * len(dates)

    def _filled(self, market: Market, steps: int) -> Self:
        spots, most = market.spots, market.most_steps(self.maturity)
        if self.steps and self.steps > most:
            raise BadInput(
                f"env.steps must be at most {most}, not {self.steps}: steps are whole trading "
                f"days, and env.maturity={self.maturity:g} years holds that many."
            )
        contract = replace(
            self,
            strike=self.strike or fmean(spots),
            maturity=market.calendar(self.maturity, 1)[-1],
            steps=self.steps or int(min(steps, most)),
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
        rates = (market.rate, market.drift or 0, *market.dividends)
        if max(map(abs, rates)) * self.maturity > LARGEST_TOTAL_RATE:
            raise BadInput(
                "simulator.rate, dividend and drift, times env.maturity, must be between "
                f"-{LARGEST_TOTAL_RATE:g} and {LARGEST_TOTAL_RATE:g}."
            )
        if (parts := market.parts(self.maturity)) > MOST_STEPS:
            raise BadInput(
                f"simulator={market.name} needs {parts:,.0f} time steps to be accurate over this "
                f"env.maturity, and the limit is {MOST_STEPS:,}."
            )
        return contract


@dataclass(frozen=True)
class AmericanConfig(ContractConfig):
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

    def schedule(self, market: Market) -> tuple[list[float], list[float]]:
        """An ex-date adds a date just before the drop; continuous exercise, one after it too."""
        regular, _ = super().schedule(market)
        payouts = [(time, cash) for time, cash in market.payouts if time <= self.maturity]
        if self.exercise == "continuous":
            regular += [time for time, _ in payouts]
        paying = [*payouts, *((time, 0.0) for time in regular)]
        paying.sort(key=lambda date: (round(date[0], 12), -date[1]))
        dates, cash = zip(*paying, strict=True)
        return sorted(dates), list(cash)

    def default_agent(self, market: Market) -> str:
        return "fqi" if PAYOFFS[self.payoff].several else "dqn"

    def offers(self, market: Market) -> tuple[str, ...]:
        return ("stopping", "choices", *["table"] * (market.one_factor and len(market.spots) == 1))


@dataclass(frozen=True)
class HedgingConfig(ContractConfig):
    minimise = True
    extras = ("now",)

    payoff: str = choice("put", "call")
    maturity: float = number(1e-6, 100)
    objective: str = choice("qlbs", "entropic", "cvar")
    risk_aversion: float = number(0, 1e9)
    level: float = number(0.01, 0.999)
    cost: float = number(0, 0.2)
    hedge: str = choice("risk", "drift")

    def in_market(self, market: Market) -> Self:
        if len(market.spots) > 1 or market.payouts:
            raise BadInput(
                "env=hedging is on one asset with a yield: simulator.assets must be 1, "
                "and simulator.cash_dividends null."
            )
        if market.typical_vol(self.maturity) < 1e-3:
            raise BadInput(
                "env=hedging needs a risk to hedge: the simulator's vol must be 0.001 or more."
            )
        if self.objective == "qlbs" and self.cost:
            raise BadInput(
                "env.objective=qlbs has no costs, so env.cost must be 0. "
                "The objectives that take one are entropic and cvar."
            )
        if self.hedge == "drift" and (self.objective != "qlbs" or not self.risk_aversion):
            raise BadInput(
                "env.hedge=drift needs env.objective=qlbs and env.risk_aversion above 0."
            )
        if self.objective == "entropic" and not self.risk_aversion:
            raise BadInput("env.objective=entropic needs env.risk_aversion above 0.")
        return self._filled(market, 24)

    def default_agent(self, market: Market) -> str:
        return "qlbs_dp" if self.objective == "qlbs" else "deep_hedging"

    def offers(self, market: Market) -> tuple[str, ...]:
        quadratic, local = self.objective == "qlbs", self.hedge == "risk"
        offered = {
            "delta": True,
            "quadratic": quadratic,
            "log": quadratic and (local or market.one_factor),
            "paths": local,
            "amounts": local and self.objective != "cvar",
            "table": quadratic and local and market.one_factor,
        }
        return tuple(view for view, fits in offered.items() if fits)
