"""A local vol surface, from QuantLib's arbitrage-free interpolation (Andreasen and Huge, 2011)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np
import QuantLib as ql
from numpy.polynomial import Polynomial

from qrl.calibration.black import TODAY, Quote, miss, no_rates, pinned_date
from qrl.errors import RunFailed

NODES, SLICES = 161, 4  # of the moneyness, and of the time between two expiries
EARLY_SLICES = 10  # before the first expiry, where the surface changes fastest
REACH = 5.0  # deviations, beyond which it is level
CLOSE, DEGREES = 5e-4, (3, 4, 6)  # a miss in vol that needs no smoothing, and its polynomials
LOWEST, HIGHEST = 0.1, 8.0  # local vols, as multiples of the least and the largest quoted one


@dataclass(frozen=True)
class Surface:
    """Level in time over each slice, and linear between nodes that are even in asinh(x / bend)."""

    starts: np.ndarray  # of the slices. The last never ends.
    vols: np.ndarray  # (slices, nodes)
    bend: float
    density: float

    @property
    def nodes(self) -> np.ndarray:
        """x, the log of the price over today's forward for that time."""
        return self.bend * np.sinh((np.arange(NODES) - NODES // 2) / self.density)

    def implied(self, quotes: Sequence[Quote]) -> list[float]:
        """Its implied vol at each quote."""
        return [x.implied(price) for x, price in zip(quotes, self.prices(quotes), strict=True)]

    def prices(self, quotes: Sequence[Quote]) -> list[float]:
        """Of each quote's option out of the money, by Dupire's equation in the strike."""
        from scipy.interpolate import CubicSpline
        from scipy.linalg import solve_banded

        last = max(quote.expiry for quote in quotes)
        reach = max(self.nodes[-1], *(1.2 * abs(quote.moneyness) for quote in quotes))
        bend = min(self.bend, *(quote.deviation for quote in quotes))
        x = bend * np.sinh(np.linspace(-1, 1, 801) * math.asinh(1.5 * reach / bend))
        strikes = np.exp(x)
        below, above = np.diff(strikes)[:-1], np.diff(strikes)[1:]
        calls, found = np.maximum(1 - strikes, 0), {}
        times = {
            *(last * np.linspace(0, 1, 300) ** 2),
            *(x.expiry for x in quotes),
            *self.starts[self.starts < last],
        }
        for step, (start, end) in enumerate(pairwise(sorted(times))):
            row = self.vols[np.searchsorted(self.starts, (start + end) / 2) - 1]
            rate = (
                (np.interp(x[1:-1], self.nodes, row) * strikes[1:-1]) ** 2
                * (end - start)
                / (below + above)
            )
            down, up, implicit = rate / below, rate / above, 1.0 if step < 6 else 0.52
            bands = np.zeros((3, len(x)))
            bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = -up, up + down, -down
            bands = implicit * bands + [[0], [1], [0]]
            calls[1:-1] += (1 - implicit) * (up * np.diff(calls)[1:] - down * np.diff(calls)[:-1])
            found[end] = calls = solve_banded((1, 1), bands, calls)
            calls = calls.copy()
        curves = {expiry: CubicSpline(x, found[expiry]) for expiry in {x.expiry for x in quotes}}
        return [
            float(curves[x.expiry](x.moneyness)) + min(math.expm1(x.moneyness), 0) for x in quotes
        ]


def surface_of(points: Sequence[Sequence[float]]) -> Surface:
    """Each point starts with a Quote's numbers, and they come in order. Raises RunFailed."""
    return _closest(tuple(Quote(*point[:3]) for point in points))


@lru_cache(maxsize=8)
def _closest(quotes: tuple[Quote, ...]) -> Surface:
    """A surface that goes through noisy quotes has spikes that no simulation can follow.

    So unless it reprices them closely, surfaces through smoothed smiles are tried too.
    """

    def error(surface: Surface) -> float:
        return miss(quotes, surface.implied(quotes))

    exact = _surface(quotes)
    if error(exact) < CLOSE:
        return exact
    return min([*(_surface(_smoothed(quotes, degree)) for degree in DEGREES), exact], key=error)


def _smoothed(quotes: Sequence[Quote], degree: int) -> list[Quote]:
    """Each expiry's vols on a polynomial, in which a quote counts more as its vega is larger."""
    found: list[Quote] = []
    for expiry, group in groupby(quotes, key=lambda quote: quote.expiry):
        smile = list(group)
        places, vols = np.array([quote[1:] for quote in smile]).T
        if len(smile) > 3:
            weights = np.sqrt([quote.vega for quote in smile])
            curve = Polynomial.fit(places, vols, min(degree, len(smile) // 2), w=weights)
            vols = curve(places).clip(vols.min() / 2)
        found += [Quote(expiry, float(x), float(vol)) for x, vol in zip(places, vols, strict=True)]
    return found


def _surface(quotes: Sequence[Quote]) -> Surface:
    expiries = sorted({quote.expiry for quote in quotes})
    smiles = {expiry: [x for x in quotes if x.expiry == expiry] for expiry in expiries}
    least, most = min(x.vol for x in quotes), max(x.vol for x in quotes)
    bend = min(x.deviation for x in smiles[expiries[0]])
    reach = REACH * 1.25 * max(x.deviation for x in quotes)
    blank = Surface(np.zeros(0), np.zeros(0), bend, (NODES // 2) / math.asinh(reach / bend))
    starts, rows = [], []
    with pinned_date():
        try:
            fitted = _interpolation(quotes, reach)
            for start, end in pairwise([0.0, *expiries]):
                smile = smiles[end]
                first, last = (smiles[start][0].days / 365 if start else 0.0), smile[0].days / 365
                shares = (
                    np.linspace(0, 1, SLICES + 1)
                    if start
                    else np.linspace(0, 1, EARLY_SLICES + 1) ** 2
                )
                for low, high in pairwise(shares):
                    time = first + (last - first) * (low + high) / 2
                    ends = (REACH * each.vol * math.sqrt(time) for each in (smile[0], smile[-1]))
                    nodes = blank.nodes.clip(-next(ends), next(ends))
                    vols = [fitted.localVol(time, math.exp(x)) for x in nodes]
                    starts.append(start + (end - start) * low)
                    rows.append(np.multiply(vols, math.sqrt((last - first) / (end - start))))
        except RuntimeError as error:
            raise RunFailed(f"no local vol surface fits these quotes: {error}") from None
    table = np.clip(rows, LOWEST * least, HIGHEST * most)
    return Surface(np.array(starts), table, bend, blank.density)


def _interpolation(quotes: Sequence[Quote], reach: float) -> ql.AndreasenHugeVolatilityInterpl:
    chain, method = ql.CalibrationSet(), ql.AndreasenHugeVolatilityInterpl
    for quote in quotes:
        payoff = ql.PlainVanillaPayoff(quote.kind, math.exp(quote.moneyness))
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(TODAY + quote.days))
        chain.push_back((option, ql.SimpleQuote(quote.deviation / math.sqrt(quote.days / 365))))
    curve, ends = no_rates(), (math.exp(side * 1.3 * reach) for side in (-1, 1))
    criteria = ql.EndCriteria(300, 50, 1e-10, 1e-8, 1e-8)
    return method(
        chain,
        ql.makeQuoteHandle(1.0),
        curve,
        curve,
        method.Linear,
        method.CallPut,
        500,
        *ends,
        ql.LevenbergMarquardt(),
        criteria,
    )
