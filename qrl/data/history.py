"""A series of daily prices, and the GARCH model of its returns."""

import math
import warnings
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from qrl.errors import BadInput, RunFailed

TRAINING_SHARE = 0.7
LEAP = 0.35  # a day's log return that is more often a split or a slip than a crash
# Where a fit starts, as (alpha, beta): arch's own guess, then others in turn while it fails.
STARTS = (None, (0.05, 0.9), (0.1, 0.6), (0.3, 0.3), (0.01, 0.01))
LIKELIHOOD_SLACK = 0.5  # how far below the best log likelihood known a fit may stop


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
        """By maximum likelihood. Raises RunFailed unless the optimiser finds a maximum."""
        from arch.univariate import arch_model

        if not (unit := float(returns.std())):
            raise BadInput("the prices in simulator.file have no variance to fit GARCH to.")
        model, mean = arch_model(returns / unit, rescale=False), float(returns.mean()) / unit
        # The optimiser may claim success where even a constant variance is likelier.
        least = -len(returns) / 2 * (math.log(2 * math.pi) + 1) - LIKELIHOOD_SLACK
        for start in STARTS:
            guess = None if start is None else np.array([mean, 1 - sum(start), *start])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                fitted = model.fit(disp="off", show_warning=False, starting_values=guess)
            if not fitted.convergence_flag and least <= fitted.loglikelihood < math.inf:
                break
            # A later start that stops below a point already found has not found the maximum.
            if fitted.params.iloc[2:].sum() <= 1 + 1e-6 and math.isfinite(fitted.loglikelihood):
                least = max(least, fitted.loglikelihood - LIKELIHOOD_SLACK)
        else:
            raise RunFailed(
                f"the GARCH fit to {len(returns):,} daily returns did not converge from any of "
                f"{len(STARTS)} starting values. Stale prices and unadjusted splits do that: leave "
                "them out (simulator.since), or use simulator=gbm with a simulator.vol of your own."
            )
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
        """The rows in a year. Counts that differ only by holidays take the usual figure."""
        counted = round(len(self.returns) * 365.25 / (self.days[-1] - self.days[0]).days)
        return 252 if 240 <= counted <= 265 else 365 if counted >= 360 else counted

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
