"""What the schemas of exercising an option and of hedging one have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, Self

from qrl.config.envs import MOST_STEPS, EnvConfig
from qrl.config.fields import Choice, checked, count, number
from qrl.config.simulators import LARGEST_PRICE, SMALLEST_PRICE, Market
from qrl.errors import BadInput

# Paths are single precision. These keep every price and discount factor far inside its range.
LARGEST_TOTAL_VOL = 5.0
LARGEST_TOTAL_RATE = 10.0
LARGEST_MONEYNESS = 1e4
SMALLEST_STDERR = 1e-7  # of the strike, which is about what single precision resolves


@dataclass(frozen=True)
class Payoff:
    """A call (sign 1) or a put (sign -1). A user's own is on `level` of the assets' log prices.

    Or it is a user's `contract`, which says for itself what it pays, and has a sign of 0.
    """

    sign: int
    several: bool = True
    level: Callable[[Any], Any] | None = None
    contract: type | None = None

    @property
    def built_in(self) -> bool:
        return self.level is None and self.contract is None


PAYOFFS = {
    "put": Payoff(-1, several=False),
    "call": Payoff(1, several=False),
    "max_call": Payoff(1),
    "basket_put": Payoff(-1),
    "geometric_put": Payoff(-1),
}


class Schedule(NamedTuple):
    """A contract's dates, from today on. Each list has an entry for each of them."""

    times: list[float]  # in years
    cash: list[float]  # the dividend that the spot drops by just after the date
    exercisable: list[bool]  # the last date always is


@dataclass(frozen=True)
class OptionConfig(EnvConfig[Market]):
    takes = "prices"
    fixed: ClassVar[tuple[str, ...]] = (
        "payoff",
        "maturity",
        "steps",
        "shaping",
        "exercise",
        "dates",
        "lockout",
    )

    payoff: str = checked(Choice(PAYOFFS))
    strike: float = number(SMALLEST_PRICE, LARGEST_PRICE, optional=True)
    maturity: float = number(0, 100)
    steps: int = count(1, MOST_STEPS, optional=True)

    @property
    def sign(self) -> int:
        return PAYOFFS[self.payoff].sign

    @property
    def smallest_stderr(self) -> float:
        return SMALLEST_STDERR * (self.strike or 0)

    def price_unit(self, market: Market) -> float:
        """What the simulator counts prices in."""
        return self.strike

    def simulated(self, market: Market) -> Market:
        """The market, with as much of it as the contract needs."""
        return market

    def market_dates(self, market: Market) -> list[float]:
        """All the times that the simulator steps between."""
        return self.schedule(market).times

    def schedule(self, market: Market) -> Schedule:
        times = market.calendar(self.maturity, self.steps)
        return Schedule(times, [0.0] * len(times), [True] * len(times))

    def allows_exercise(self, time: float) -> bool:
        """Whether the holder may exercise at this time, which lies between two dates."""
        return False

    def _filled(self, market: Market, steps: int) -> Self:
        """With its null keys filled in, `steps` being their default. Raises BadInput."""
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
        refuse_past_limits(market, self.maturity, "env.maturity")
        return contract


def refuse_past_limits(market: Market, maturity: float, named: str) -> None:
    """Raises BadInput if the market cannot be simulated for so long."""
    market.refuse_horizon(maturity)
    total_vol = market.typical_vol(maturity) * math.sqrt(maturity)
    if total_vol > LARGEST_TOTAL_VOL:
        raise BadInput(
            f"the simulator's vol times the root of {named} is {total_vol:.3g}, "
            f"and the limit is {LARGEST_TOTAL_VOL:g}."
        )
    if _largest_total_rate(market, maturity) > LARGEST_TOTAL_RATE:
        raise BadInput(
            f"simulator.rate, dividend and drift, or their curves, times {named}, must be "
            f"between -{LARGEST_TOTAL_RATE:g} and {LARGEST_TOTAL_RATE:g}."
        )
    if (parts := market.parts(maturity)) > MOST_STEPS:
        raise BadInput(
            f"simulator={market.name} needs {parts:,.0f} time steps to be accurate over "
            f"{named}, and the limit is {MOST_STEPS:,}."
        )


def _largest_total_rate(market: Market, maturity: float) -> float:
    """The largest size that the integral of a rate, a yield or the drift reaches by maturity."""
    curves = {market.rate_curve(), *map(market.yield_curve, range(len(market.spots)))}
    totals = [each.until(time) for each in curves for time in (*market.knots(maturity), maturity)]
    return max(map(abs, [*totals, (market.drift or 0) * maturity]))
