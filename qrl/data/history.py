"""A series of daily prices, and the GARCH model of its returns."""

import math
import warnings
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

TRAINING_SHARE = 0.7
LEAP = 0.4  # a day's log return that is more often a split than a crash


@dataclass(frozen=True)
class Garch:
    """variance' = omega + alpha (return - mean)^2 + beta variance, by the day."""

    mean: float
    omega: float
    alpha: float
    beta: float
    variances: list[float]  # of each day's return, and last of the day to come
    shocks: list[float]  # the standardised returns, with mean 0 and deviation 1

    @classmethod
    def fit(cls, returns: np.ndarray) -> "Garch":
        from arch.univariate import arch_model

        unit = float(returns.std()) or 1e-6
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fitted = arch_model(returns / unit, rescale=False).fit(disp="off", show_warning=False)
        mean, omega, alpha, beta = map(float, fitted.params)
        first = (float(fitted.conditional_volatility[0]) * unit) ** 2
        return cls(mean * unit, omega * unit**2, alpha, beta, [first], []).through(returns)

    def through(self, returns: np.ndarray) -> "Garch":
        """The same model, run over a series that starts as the one it was fitted to did."""
        variances = self.variances[:1]
        for surprise in (returns - self.mean).tolist():
            variances.append(self.omega + self.alpha * surprise**2 + self.beta * variances[-1])
        shocks = (returns - self.mean) / np.sqrt(variances[:-1])
        shocks = (shocks - shocks.mean()) / (shocks.std() or 1)
        return Garch(self.mean, self.omega, self.alpha, self.beta, variances, shocks.tolist())


@dataclass(frozen=True)
class PriceHistory:
    """In order of date. The earlier part is for training, and the later is held out."""

    days: tuple[date, ...]
    prices: tuple[float, ...]

    @cached_property
    def returns(self) -> np.ndarray:
        return np.diff(np.log(self.prices))

    @cached_property
    def garch(self) -> Garch:
        return Garch.fit(self.returns)

    @property
    def split(self) -> int:
        """How many of the returns are in the earlier part."""
        return round(TRAINING_SHARE * len(self.returns))

    def earlier(self) -> "PriceHistory":
        return PriceHistory(self.days[: self.split + 1], self.prices[: self.split + 1])

    @property
    def days_a_year(self) -> int:
        weekend = sum(day.weekday() > 4 for day in self.days) / len(self.days)
        return 365 if weekend > 0.25 else 252

    def summary(self, days_a_year: int) -> dict[str, Any]:
        def vol(returns: np.ndarray) -> float:
            return float(returns.std(ddof=1)) * math.sqrt(days_a_year)

        return {
            "rows": len(self.prices),
            "first_date": self.days[0].isoformat(),
            "last_date": self.days[-1].isoformat(),
            "last_price": self.prices[-1],
            "annual_vol": vol(self.returns),
            "training_vol": vol(self.returns[: self.split]),
            "held_out_vol": vol(self.returns[self.split :]),
        }

    @property
    def remarks(self) -> list[str]:
        remarks = [f"{len(self.prices):,} daily prices, from {self.days[0]} to {self.days[-1]}."]
        if abs(self.returns[worst := int(abs(self.returns).argmax())]) > LEAP:
            remarks.append(
                f"The price moved by {math.expm1(self.returns[worst]):+.0%} on "
                f"{self.days[worst + 1]}. If that was a split, use adjusted prices."
            )
        return remarks

    def csv(self) -> str:
        rows = (f"{day},{price!r}\n" for day, price in zip(self.days, self.prices, strict=True))
        return "date,close\n" + "".join(rows)

    @classmethod
    def from_csv(cls, text: str) -> "PriceHistory":
        """The inverse of `csv`. Raises ValueError."""
        days, prices = zip(*(line.split(",") for line in text.splitlines()[1:]), strict=True)
        history = cls(tuple(map(date.fromisoformat, days)), tuple(map(float, prices)))
        if len(prices) < 100 or not all(0 < price < math.inf for price in history.prices):
            raise ValueError("it does not hold a history of prices")
        return history
