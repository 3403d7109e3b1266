"""Schemas of the market models. Their defaults are in conf/simulator."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, pstdev
from typing import Any, ClassVar, Self

from qrl.config.curves import FLAT_KEYS, Curve, CurvePoints, Points, curve, shifted
from qrl.config.fields import Day, Number, attached, checked, count, number, text
from qrl.errors import BadInput

PerAsset = float | tuple[float, ...]
SMALLEST_PRICE, LARGEST_PRICE = 1e-9, 1e12
MOST_ASSETS = 1000
MOST_REGIMES = 16
TRADING_DAYS = 252
MOST_PAYOUTS = 500


class Payouts:
    """Pairs of a time and an amount. They come back in order, and merged where times are equal."""

    def read(self, key: str, value: Any) -> Any:
        pairs = Number(0, LARGEST_PRICE, depth=2).read(key, value) if value != [] else ()
        if not isinstance(pairs, tuple) or any(
            not isinstance(pair, tuple) or len(pair) != 2 for pair in pairs
        ):
            raise BadInput(f"{key} must be a list of [time, amount] pairs, such as [[0.25,1.5]].")
        if len(pairs) > MOST_PAYOUTS:
            raise BadInput(f"{key} holds at most {MOST_PAYOUTS} dividends, not {len(pairs):,}.")
        times = sorted({time for time, amount in pairs if amount})
        return tuple((at, sum(cash for time, cash in pairs if time == at)) for at in times) or None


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

    def most_steps(self, maturity: float) -> float:
        return math.inf


@dataclass(frozen=True)
class GbmConfig(Market):
    gives = ("prices", "moves")
    one_factor = True
    greeks = ("delta", "gamma", "vega", "theta", "rho")

    spot: PerAsset = number(SMALLEST_PRICE, LARGEST_PRICE, depth=1)
    dividend: PerAsset = number(-1, 1, depth=1)
    vol: PerAsset = number(0, 5, depth=1)
    term_vols: Points | None = checked(CurvePoints(0, 5), optional=True)
    assets: int = count(1, MOST_ASSETS, optional=True)
    correlation: float | tuple[tuple[float, ...], ...] = number(-1, 1, depth=2)
    cash_dividends: Any = checked(Payouts(), optional=True)

    def __post_init__(self) -> None:
        lengths = {
            f"simulator.{key} has {len(value)} entries": len(value)
            for key in ("spot", "dividend", "vol", "correlation")
            if isinstance(value := getattr(self, key), tuple)
        }
        if self.assets is not None:
            lengths[f"simulator.assets is {self.assets}"] = self.assets
        if len(set(lengths.values())) > 1:
            raise BadInput(f"each list needs one entry an asset, but {' and '.join(lengths)}.")
        object.__setattr__(self, "assets", max(lengths.values(), default=1))
        if self.assets > MOST_ASSETS:
            raise BadInput(f"simulator.assets is at most {MOST_ASSETS:,}, not {self.assets:,}.")
        if self.cash_dividends and self.assets > 1:
            raise BadInput("simulator.cash_dividends are for one asset. On several, use dividend.")
        self._check_correlation()
        self._check_term_vols()

    def _check_term_vols(self) -> None:
        for (start, before), (end, after) in pairwise(self.term_vols or ()):
            if after < (least := before * math.sqrt(start / end)) * (1 - 1e-12):
                raise BadInput(
                    f"the total variance of simulator.term_vols, vol^2 t, falls between {start:g} "
                    f"and {end:g} years. The vol at {end:g} must be at least {least:.6g}, "
                    f"not {after:g}."
                )

    def _check_correlation(self) -> None:
        if not isinstance(self.correlation, tuple):
            if self.correlation * (self.assets - 1) < -1 - 1e-12:
                raise BadInput(
                    f"simulator.correlation={self.correlation:g} is not positive semi-definite: "
                    f"between {self.assets} assets it must be at least -1/{self.assets - 1}."
                )
            return
        if any(not isinstance(row, tuple) or len(row) != self.assets for row in self.correlation):
            raise BadInput("simulator.correlation must be one number or a square matrix.")
        import numpy as np

        matrix = np.array(self.correlation)
        if max(abs(matrix - matrix.T).max(), abs(matrix.diagonal() - 1).max()) > 1e-9:
            raise BadInput("simulator.correlation must be symmetric, with ones on its diagonal.")
        if (lowest := np.linalg.eigvalsh(matrix)[0]) < -1e-8:
            raise BadInput(
                "simulator.correlation must be positive semi-definite, "
                f"but its smallest eigenvalue is {lowest:.3g}."
            )

    def each(self, value: PerAsset) -> tuple[float, ...]:
        return value if isinstance(value, tuple) else (value,) * self.assets

    @property
    def spots(self) -> tuple[float, ...]:
        return self.each(self.spot)

    @property
    def dividends(self) -> tuple[float, ...]:
        return self.each(self.dividend)

    @property
    def payouts(self) -> tuple[tuple[float, ...], ...]:
        return self.cash_dividends or ()

    def typical_vol(self, horizon: float) -> float:
        if self.term_vols:
            return math.sqrt(max(curve(self.term_vols, 0.0, 2).mean(horizon), 0.0))
        return max(self.each(self.vol))

    def at_vol(self, vol: float) -> Self:
        """Implied vols all shift in parallel with the first."""
        if self.term_vols:
            return replace(self, term_vols=shifted(self.term_vols, vol - self.term_vols[0][1]))
        return replace(self, vol=vol)

    def daily(self) -> "RegimeConfig":
        """One trading day's change in a holding worth the spot: a single regime."""
        if self.assets > 1 or self.payouts:
            raise BadInput("env=trading is on one asset, with no simulator.cash_dividends.")
        mean = math.expm1(self.growths[0] / TRADING_DAYS)
        deviation = (1 + mean) * math.sqrt(math.expm1(self.typical_vol(0) ** 2 / TRADING_DAYS))
        spot = self.spots[0]
        return RegimeConfig(
            self.name,
            transition=((1.0,),),
            means=(spot * mean,),
            vols=spot * deviation,
            signal_noise=1,
        )


@dataclass(frozen=True)
class MarkovChainConfig(Market):
    one_factor = True
    even_dates = True
    greeks = ()

    vol: float = number(1e-4, 5)
    states: int = count(3, 2001)

    def __post_init__(self) -> None:
        if not self.states % 2:
            raise BadInput(
                f"simulator.states must be odd, so that the spot is a state, not {self.states}."
            )

    def typical_vol(self, horizon: float) -> float:
        return self.vol

    def spacing(self, maturity: float) -> float:
        """Of the states, in the log price. Their reach is Duan and Simonato's."""
        reach = (2 + math.log(math.log(self.states))) * self.vol * math.sqrt(maturity)
        return max(2 * reach / (self.states - 1), 1e-30)


@dataclass(frozen=True)
class HestonConfig(Market):
    greeks = ("delta", "gamma", "vega")

    v0: float = number(0, 25)
    kappa: float = number(0, 100)
    theta: float = number(0, 25)
    xi: float = number(0, 5)
    rho: float = number(-1, 1)

    def typical_vol(self, horizon: float) -> float:
        """The root of the expected average variance."""
        decay = self.kappa * horizon
        weight = -math.expm1(-decay) / decay if decay else 1.0
        return math.sqrt(self.theta + (self.v0 - self.theta) * weight)

    def at_vol(self, vol: float) -> Self:
        return replace(self, v0=vol**2)

    def parts(self, horizon: float) -> float:
        """How finely to simulate: more so as the variance reverts faster, or nears zero oftener."""
        roughness = self.xi**2 * horizon / max(self.typical_vol(horizon) ** 2, 1e-4)
        return max(10 * self.kappa * horizon, min(5 * roughness, 150), roughness / 2)


@dataclass(frozen=True)
class SabrConfig(Market):
    greeks = ("delta", "gamma", "vega")

    alpha: float = number(0, LARGEST_PRICE)
    beta: float = number(0, 1)
    nu: float = number(0, 5)
    rho: float = number(-1, 1)

    def __post_init__(self) -> None:
        if self.dividend == self.rate and not self.dividend_yields:
            # An option on a future stays one under a curve of rates.
            object.__setattr__(self, "dividend_yields", self.zero_rates)
        if (vol := self.typical_vol(0)) > 5:
            raise BadInput(
                f"simulator.alpha={self.alpha:g} amounts to a lognormal vol of {vol:.0%} at this "
                "spot and beta, and the limit is 500%. For a vol v, alpha is v * spot^(1 - beta)."
            )

    @property
    def remarks(self) -> list[str]:
        remark = f"Alpha amounts to a lognormal vol of {self.typical_vol(0):.1%}."
        if self.yield_curve() == self.rate_curve():
            remark += " The dividend equals the rate: this is an option on a future."
        return [remark]

    def typical_vol(self, horizon: float) -> float:
        """The lognormal vol that alpha amounts to at today's spot."""
        return self.alpha * self.spot ** (self.beta - 1)

    def at_vol(self, vol: float) -> Self:
        return replace(self, alpha=vol * self.spot ** (1 - self.beta))

    def parts(self, horizon: float) -> float:
        """How finely to simulate: more so as the vol moves faster, and as zero comes in reach."""
        reach = ((1 - self.beta) * self.typical_vol(0)) ** 2 * horizon
        return max(30 * self.nu**2 * horizon, 250 * min(reach / 0.36, 1))


@dataclass(frozen=True)
class HistoryConfig(Market):
    """Its spot and vol are filled in from the file before it is checked."""

    gives = ("prices", "moves")
    greeks = ("delta", "gamma", "vega")

    vol: float = number(1e-4, 5)
    file: str | None = text()
    column: str | None = text()
    since: str | None = checked(Day(), optional=True)
    days_a_year: int = count(1, 366)

    @property
    def remarks(self) -> list[str]:
        return self.history.remarks

    @property
    def fit(self) -> dict[str, Any] | None:
        return self.history.summary(self.days_a_year) | {"current_vol": self.vol}

    def typical_vol(self, horizon: float) -> float:
        return self.vol

    def nearest_date(self, time: float) -> float:
        return round(time * self.days_a_year) / self.days_a_year

    def most_steps(self, maturity: float) -> int:
        return max(round(maturity * self.days_a_year), 1)

    def parts(self, horizon: float) -> float:
        return self.most_steps(horizon)

    def calendar(self, maturity: float, steps: int) -> list[float]:
        days = self.most_steps(maturity)
        return [round(days * step / steps) / self.days_a_year for step in range(steps + 1)]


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
