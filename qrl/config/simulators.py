"""What any simulator's schema says, and the schemas of those that have no prices for options.

The others are in price_models.py. All their defaults are in conf/simulator.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, pstdev
from typing import Any, ClassVar, Self

from qrl.config.curves import FLAT_KEYS, Curve, CurvePoints, Points, curve, shifted
from qrl.config.fields import attached, checked, number
from qrl.errors import BadInput

PerAsset = float | tuple[float, ...]
SMALLEST_PRICE, LARGEST_PRICE = 1e-9, 1e12
MOST_REGIMES = 16
TRADING_DAYS = 252


@dataclass(frozen=True)
class SimulatorConfig:
    """`gives` names what envs can take from the model: prices, moves or a mid."""

    gives: ClassVar[tuple[str, ...]]
    signal: ClassVar[str] = "returns"  # what a trader sees of it by default
    one_factor: ClassVar[bool] = False  # whether, on one asset, the price is the whole state
    greeks: ClassVar[tuple[str, ...]] = ()

    name: str
    history: Any = attached()  # the prices that it was fitted to, if any

    @property
    def curves(self) -> dict[str, Points]:
        """The term structures that it was given, by their keys."""
        return {key: points for key in FLAT_KEYS if (points := getattr(self, key, None))}

    @property
    def remarks(self) -> list[str]:
        """What a reader of its results should know."""
        return []

    @property
    def fit(self) -> dict[str, Any] | None:
        """Figures of the price history that it was fitted to, if any."""
        return None

    def daily(self) -> "RegimeConfig | None":
        """The changes that a trader meets, if they follow regimes. Raises BadInput."""
        return None


@dataclass(frozen=True)
class Market(SimulatorConfig):
    """A model of prices, on which options can be written.

    A curve applies to every asset, and replaces the constant `rate` or `dividend`. The methods
    named `integrated_` hold either way.
    """

    gives: ClassVar[tuple[str, ...]] = ("prices",)
    even_dates: ClassVar[bool] = False  # whether all its steps must be of one length
    greeks: ClassVar[tuple[str, ...]] = ("delta", "gamma")

    spot: Any = number(SMALLEST_PRICE, LARGEST_PRICE)
    rate: float = number(-1, 1)
    dividend: Any = number(-1, 1)
    drift: float | None = number(-1, 1, optional=True)
    zero_rates: Points | None = checked(CurvePoints(-1, 1), optional=True)
    dividend_yields: Points | None = checked(CurvePoints(-1, 1), optional=True)

    @property
    def spots(self) -> tuple[float, ...]:
        return (self.spot,)

    @property
    def dividends(self) -> tuple[float, ...]:
        return (self.dividend,)

    @property
    def growths(self) -> tuple[float, ...]:
        """Each asset's expected growth rate today."""
        if self.drift is not None:
            return (self.drift,) * len(self.spots)
        rate = self.rate_curve().forward(0)
        return tuple(rate - self.yield_curve(asset).forward(0) for asset in range(len(self.spots)))

    def rate_curve(self) -> Curve:
        return curve(self.zero_rates, self.rate)

    def yield_curve(self, asset: int = 0) -> Curve:
        return curve(self.dividend_yields, self.dividends[asset])

    def integrated_rate(self, start: float, end: float) -> float:
        """Minus the log of the discount factor between two times."""
        return self.rate_curve().over(start, end)

    def integrated_yield(self, start: float, end: float, asset: int = 0) -> float:
        return self.yield_curve(asset).over(start, end)

    def integrated_growth(self, start: float, end: float, asset: int = 0) -> float:
        """The log of the factor by which the expected price grows, but for cash dividends."""
        if self.drift is not None:
            return self.drift * (end - start)
        return self.integrated_rate(start, end) - self.integrated_yield(start, end, asset)

    def integrated_variance(self, start: float, end: float) -> float:
        """Of the log price, by `typical_vol`: exact under gbm, for its most volatile asset."""
        return max(self.typical_vol(end) ** 2 * end - self.typical_vol(start) ** 2 * start, 0.0)

    def volatility_share(self, assets: list[int]) -> float:
        """The vol of these assets' mean log price, as a share of `typical_vol`."""
        return 1.0

    def knots(self, horizon: float) -> list[float]:
        """The times before the horizon at which a forward rate, yield or vol may change."""
        times = {time for points in self.curves.values() for time, _ in points[:-1]}
        return sorted(time for time in times if time < horizon)

    def with_rates_shifted(self, by: float) -> Self:
        """The model with every zero rate raised by this much."""
        if self.zero_rates:
            return replace(self, zero_rates=shifted(self.zero_rates, by))
        return replace(self, rate=self.rate + by)

    @property
    def payouts(self) -> tuple[tuple[float, ...], ...]:
        """Cash dividends, each a time and an amount."""
        return ()

    def typical_vol(self, horizon: float) -> float:
        """About the lognormal vol of the price over the horizon."""
        raise NotImplementedError

    def at_vol(self, vol: float) -> Self:
        """The model with this as today's lognormal vol: the inverse of `typical_vol(0)`."""
        return replace(self, vol=vol)  # type: ignore[call-arg]

    def parts(self, horizon: float) -> float:
        """How many time steps it takes to be accurate over the horizon."""
        return 1

    def calendar(self, maturity: float, steps: int) -> list[float]:
        """Today, and the ends of that many steps."""
        return [maturity * step / steps for step in range(steps)] + [maturity]

    def nearest_date(self, time: float) -> float:
        """The closest time at which the model has a price."""
        return time

    def own_dates(self, maturity: float) -> list[float]:
        """Any times before the maturity that it must stop at, whatever the contract's are."""
        return []

    def reaching(self, times: Sequence[float]) -> Self:
        """The model for a contract with dates and bonds at these times. Raises BadInput."""
        return self

    def refuse_horizon(self, maturity: float) -> None:
        """Raises BadInput if the model says nothing of so long a time."""

    def most_steps(self, maturity: float) -> float:
        return math.inf


@dataclass(frozen=True)
class RegimeConfig(SimulatorConfig):
    gives = ("moves",)
    signal = "regime"

    transition: tuple[tuple[float, ...], ...] = number(0, 1, depth=2)
    means: tuple[float, ...] = number(-1e9, 1e9, depth=1)
    vols: PerAsset = number(0, 1e9, depth=1)
    signal_noise: float = number(0.05, 100)

    def __post_init__(self) -> None:
        if not isinstance(self.means, tuple) or len(self.means) > MOST_REGIMES:
            raise BadInput(f"simulator.means must be a list of 1 to {MOST_REGIMES} numbers.")
        count, rows = len(self.means), self.transition
        if not isinstance(rows, tuple) or any(
            not isinstance(row, tuple) or len(row) != count for row in (rows, *rows)
        ):
            raise BadInput(
                f"simulator.transition must be {count} rows of {count} chances, "
                f"since simulator.means has {count} regimes."
            )
        if isinstance(self.vols, tuple) and len(self.vols) != count:
            raise BadInput(f"simulator.vols must be one number, or {count} as in simulator.means.")
        for index, row in enumerate(rows, 1):
            if abs(sum(row) - 1) > 1e-6:
                raise BadInput(
                    f"each row of simulator.transition must sum to 1, but row {index} "
                    f"sums to {sum(row):g}."
                )

    def daily(self) -> Self:
        return self

    @property
    def signals(self) -> list[float]:
        """What the signal behind the imbalance is centred on, before each regime."""
        centre, spread = fmean(self.means), pstdev(self.means)
        return [(mean - centre) / (spread or 1) for mean in self.means]


@dataclass(frozen=True)
class BrownianConfig(SimulatorConfig):
    gives = ("mid",)

    spot: float = number(SMALLEST_PRICE, LARGEST_PRICE)
    vol: float = number(0, 1e9)
