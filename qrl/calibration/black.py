"""Black's formula and its inverse, on a forward of 1 with no discounting."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import NamedTuple

import QuantLib as ql

TODAY = ql.Date(1, 1, 2000)


class Quote(NamedTuple):
    expiry: float
    moneyness: float  # log(strike / forward)
    vol: float

    @property
    def deviation(self) -> float:
        return self.vol * math.sqrt(self.expiry)

    @property
    def kind(self) -> int:
        """That of the option which is out of the money."""
        return int(ql.Option.Call if self.moneyness > 0 else ql.Option.Put)

    @property
    def call(self) -> float:
        return float(ql.blackFormula(ql.Option.Call, math.exp(self.moneyness), 1.0, self.deviation))

    @property
    def vega(self) -> float:
        d1 = self.deviation / 2 - self.moneyness / self.deviation
        return math.sqrt(self.expiry / (2 * math.pi)) * math.exp(-(d1**2) / 2)

    @property
    def days(self) -> int:
        """QuantLib's expiries are whole days. The vol is scaled to keep the variance."""
        return max(round(365 * self.expiry), 1)

    def implied(self, price: float) -> float:
        """The vol of the option out of the money at this price, or 0 if it has none."""
        try:
            strike, guess = math.exp(self.moneyness), self.deviation
            found = ql.blackFormulaImpliedStdDev(
                self.kind, strike, 1.0, price, 1.0, 0.0, guess, 1e-9
            )
        except RuntimeError:
            return 0.0
        return float(found) / math.sqrt(self.expiry)


def miss(quotes: Sequence[Quote], vols: Sequence[float]) -> float:
    """How far a model's vols are from the quoted ones, in the root mean square."""
    return math.sqrt(fmean((x.vol - vol) ** 2 for x, vol in zip(quotes, vols, strict=True)))


def no_rates() -> ql.YieldTermStructureHandle:
    return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, 0.0, ql.Actual365Fixed()))


@contextmanager
def pinned_date() -> Iterator[None]:
    """Hold QuantLib's evaluation date, which follows the clock unless its user has set it."""
    settings = ql.Settings.instance()
    theirs = settings.evaluationDate
    settings.resetEvaluationDate()
    follows_clock = settings.evaluationDate == theirs
    settings.evaluationDate = TODAY
    try:
        yield
    finally:
        if follows_clock:
            settings.resetEvaluationDate()
        else:
            settings.evaluationDate = theirs
