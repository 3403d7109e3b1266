"""Schemas of the models on whose prices options can be written."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from qrl.config.curves import CurvePoints, Points, curve, shifted
from qrl.config.fields import Day, Number, checked, choice, count, number, text
from qrl.config.quotes import Quoted
from qrl.config.simulators import (
    LARGEST_PRICE,
    SMALLEST_PRICE,
    TRADING_DAYS,
    Market,
    PerAsset,
    RegimeConfig,
)
from qrl.errors import BadInput

MOST_ASSETS, MOST_HESTON_ASSETS = 1000, 30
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
class Assets(Quoted):
    """A model of one asset or of several, whose keys may then be lists."""

    spot: PerAsset = number(SMALLEST_PRICE, LARGEST_PRICE, depth=1)
    dividend: PerAsset = number(-1, 1, depth=1)
    assets: int = count(1, MOST_ASSETS, optional=True)
    correlation: float | tuple[tuple[float, ...], ...] = number(-1, 1, depth=2, optional=True)

    def __post_init__(self) -> None:
        lengths = {
            f"simulator.{key} has {len(value)} entries": len(value)
            for key in ("spot", "dividend", "correlation", *self.parameters)
            if isinstance(value := getattr(self, key), tuple)
        }
        if self.assets is not None:
            lengths[f"simulator.assets is {self.assets}"] = self.assets
        if len(set(lengths.values())) > 1:
            raise BadInput(f"each list needs one entry an asset, but {' and '.join(lengths)}.")
        object.__setattr__(self, "assets", max(lengths.values(), default=1))
        object.__setattr__(self, "correlation", self.correlation or 0.0)
        if self.assets > MOST_ASSETS:
            raise BadInput(f"simulator.assets is at most {MOST_ASSETS:,}, not {self.assets:,}.")
        self._check_correlation()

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


@dataclass(frozen=True)
class GbmConfig(Assets):
    gives = ("prices", "moves")
    one_factor = True
    greeks = ("delta", "gamma", "vega", "theta", "rho")
    parameters = ("vol",)

    vol: PerAsset = number(0, 5, depth=1)
    term_vols: Points | None = checked(CurvePoints(0, 5), optional=True)
    cash_dividends: Any = checked(Payouts(), optional=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cash_dividends and self.assets > 1:
            raise BadInput("simulator.cash_dividends are for one asset. On several, use dividend.")
        self._check_term_vols()

    def _check_term_vols(self) -> None:
        for (start, before), (end, after) in pairwise(self.term_vols or ()):
            if after < (least := before * math.sqrt(start / end)) * (1 - 1e-12):
                raise BadInput(
                    f"the total variance of simulator.term_vols, vol^2 t, falls between {start:g} "
                    f"and {end:g} years. The vol at {end:g} must be at least {least:.6g}, "
                    f"not {after:g}."
                )

    @property
    def payouts(self) -> tuple[tuple[float, ...], ...]:
        return self.cash_dividends or ()

    def typical_vol(self, horizon: float) -> float:
        if self.term_vols:
            return math.sqrt(max(curve(self.term_vols, 0.0, 2).mean(horizon), 0.0))
        return max(self.each(self.vol))

    def volatility_share(self, assets: list[int]) -> float:
        vols = self.each(1.0 if self.term_vols else self.vol)
        chosen = [vols[asset] for asset in assets]
        if isinstance(matrix := self.correlation, tuple):
            variance = sum(vols[i] * vols[j] * matrix[i][j] for i in assets for j in assets)
        else:
            variance = matrix * sum(chosen) ** 2 + (1 - matrix) * sum(vol**2 for vol in chosen)
        return math.sqrt(max(variance, 0.0)) / len(assets) / (max(vols) or 1)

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
class HestonConfig(Assets):
    """On several assets, each but `rho` may be a list. On one they are always numbers."""

    greeks = ("delta", "gamma", "vega")
    parameters = ("v0", "kappa", "theta", "xi", "rho")

    spot: Any = number(SMALLEST_PRICE, LARGEST_PRICE, depth=1)
    dividend: Any = number(-1, 1, depth=1)
    v0: Any = number(0, 25, depth=1)
    kappa: Any = number(0, 100, depth=1)
    theta: Any = number(0, 25, depth=1)
    xi: Any = number(0, 5, depth=1)
    rho: float = number(-1, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.assets > MOST_HESTON_ASSETS:
            raise BadInput(f"simulator=heston takes {MOST_HESTON_ASSETS} assets at most.")
        for key in ("spot", "dividend", *self.parameters) if self.assets == 1 else ():
            object.__setattr__(self, key, self.each(getattr(self, key))[0])

    def _variances(self, horizon: float) -> list[float]:
        """Each asset's expected average."""
        found = []
        for v0, kappa, theta in zip(
            *map(self.each, (self.v0, self.kappa, self.theta)), strict=True
        ):
            weight = -math.expm1(-kappa * horizon) / (kappa * horizon) if kappa * horizon else 1.0
            found.append(theta + (v0 - theta) * weight)
        return found

    def typical_vol(self, horizon: float) -> float:
        return math.sqrt(max(self._variances(horizon)))

    def at_vol(self, vol: float) -> Self:
        return replace(self, v0=vol**2)

    def parts(self, horizon: float) -> float:
        """How finely to simulate: more so as the variance reverts faster, or nears zero oftener."""
        pairs = zip(self.each(self.xi), self._variances(horizon), strict=True)
        roughness = max(xi**2 * horizon / max(variance, 1e-4) for xi, variance in pairs)
        return max(
            10 * max(self.each(self.kappa)) * horizon, min(5 * roughness, 150), roughness / 2
        )


@dataclass(frozen=True)
class LocalVolConfig(Quoted):
    one_factor = True

    def typical_vol(self, horizon: float) -> float:
        """The quoted one nearest to the money, at the nearest expiry."""
        points = self.chain.points if self.chain else [(1, 0, 0.2)]
        return min(points, key=lambda point: (abs(point[0] - horizon), abs(point[1])))[2]

    def parts(self, horizon: float) -> float:
        return 100 * math.sqrt(max(horizon, 0.25))


@dataclass(frozen=True)
class RoughBergomiConfig(Market):
    hurst: float = number(0.01, 0.5)
    eta: float = number(0, 5)
    rho: float = number(-1, 1)
    variance: float = number(1e-8, 25)

    def __post_init__(self) -> None:
        if self.rho > 0 and self.eta:
            raise BadInput(
                "simulator.rho must be 0 or less under rough_bergomi: above that, the discounted "
                "price is no martingale."
            )

    def typical_vol(self, horizon: float) -> float:
        return math.sqrt(self.variance)

    def at_vol(self, vol: float) -> Self:
        raise BadInput(
            "under rough_bergomi the state is the vol's whole past, so it takes no one vol."
        )

    def parts(self, horizon: float) -> float:
        return 200 * self.eta**2 * horizon ** (2 * self.hurst)


@dataclass(frozen=True)
class SabrConfig(Quoted):
    greeks = ("delta", "gamma", "vega")
    parameters = ("alpha", "beta", "nu", "rho")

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
        return [*super().remarks, remark]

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
    allow_jumps: bool | None = choice(True, False, optional=True)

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
