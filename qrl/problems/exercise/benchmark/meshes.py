"""Where a finite-difference grid has its nodes, and its dates of continuous exercise.

The first axis is the price over the strike, with its growth since today taken out, so that no
drift carries values across the grid. `size` multiplies the number of cells. A `wider` axis has the
same nodes and more beyond each end, so it differs only by what the domain cuts off.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from qrl.benchmarks.binomial import Array
from qrl.config.options import Schedule
from qrl.config.price_models import HestonConfig, SabrConfig
from qrl.config.simulators import Market
from qrl.problems.exercise.schema import ExerciseConfig

# Cells at size 1. More are more accurate, and the time grows as their product.
PRICE_CELLS, VOL_CELLS, ONE_FACTOR_CELLS = 60, 18, 200
DEVIATIONS = 6.0  # the reach of an axis: a longer one cuts off less, and has coarser cells
FURTHEST = 14.0  # in the log price: stopping a martingale there costs under 1e-6 of the strike
NARROWEST = 1e-6  # deviation of the log price, so that cells stay far above rounding
HIGHEST_LOG_VOL = 8.5  # over today's: further up, the scheme loses its stability
WIDER = 0.15  # the share of cells that a wider axis adds at each end


def graded(
    low: float, high: float, centres: Sequence[tuple[float, float]], cells: int, wider: bool = False
) -> Array:
    """Nodes from low to high, dense about each (centre, width) and geometrically sparser away."""
    at, widths = np.array(centres).T
    at = at.clip(low, high)

    def position(x: Array) -> Array:
        return np.arcsinh((x[:, None] - at) / widths).sum(1)

    ends = np.array([low, high])
    first, last = position(ends)
    wanted = np.linspace(first, last, cells + 1)
    # Start from each centre's own nodes, and finish by Newton's method.
    start, stop = np.arcsinh((ends[:, None] - at) / widths)
    known = np.unique(at + widths * np.sinh(np.linspace(start, stop, 100)))
    nodes = np.interp(wanted, position(known), known)
    for _ in range(3):
        nodes -= (position(nodes) - wanted) / (1 / np.hypot(nodes[:, None] - at, widths)).sum(1)
    nodes[[0, -1]] = low, high
    if not wider:
        return nodes
    more = np.arange(1, math.ceil(WIDER * cells) + 1)
    below, above = low - (nodes[1] - low) * more[::-1], high + (high - nodes[-2]) * more
    return np.concatenate([below, nodes, above])


def between(prices: Array, values: Array, at: Array) -> Array:
    """Values between the nodes of a `lognormal` axis from zero. At its ends they are linear."""
    from scipy.interpolate import CubicSpline

    inside = at.clip(prices[1], prices[-1])
    first, last = (np.diff(values) / np.diff(prices))[[0, -1]]
    slope = np.where(at < inside, first, last)
    return CubicSpline(prices[1:], values[1:])(inside) + slope * (at - inside)


def log_prices(
    spot: float, growth: float, deviation: float, reach: float
) -> tuple[float, float, list[tuple[float, float]]]:
    """The ends and centres of an axis. `growth` and `deviation` are over the whole maturity."""
    here = math.log(spot)
    low = max(here - reach, min(here, 0, -growth) - FURTHEST)
    high = min(here + reach, max(here, 0, -growth) + FURTHEST)
    # Where growth outweighs the vol, early exercise is settled soon, and close to the spot.
    near = deviation * max(deviation / max(abs(growth), deviation), 0.02)
    return low, high, [(here, min(near, 1) / 2), (-growth, min(deviation, 1) / 2)]


def lognormal(contract: ExerciseConfig, market: Market, size: int, wider: bool) -> list[Array]:
    """Prices. With cash dividends they reach zero, and are dense all along the price's way down."""
    spot, years = market.spots[0] / contract.strike, contract.maturity
    growth = market.integrated_growth(0, years)
    deviation = max(math.sqrt(market.integrated_variance(0, years)), NARROWEST)
    reach = (DEVIATIONS + 1 + deviation / 2) * deviation
    low, high, centres = log_prices(spot, growth, deviation, reach)
    drops = np.array(
        [
            cash / contract.strike * math.exp(-market.integrated_growth(0, time))
            for time, cash in market.payouts
            if time <= years
        ]
    )
    if drops.size:
        bottom = min(math.log(spot), 0, -growth)
        low = max(min(bottom, math.log(drops.min())) - reach, bottom - FURTHEST)
        left = (spot - drops.cumsum())[:: -math.ceil(drops.size / 4)]
        centres += [(math.log(price), min(deviation, 1)) for price in left if price > 0]
        centres.append(((low + high) / 2, (high - low) / 2))
    prices = np.exp(graded(low, high, centres, ONE_FACTOR_CELLS * size, wider))
    return [np.insert(prices, 0, 0) if drops.size else prices]


def heston(contract: ExerciseConfig, market: HestonConfig, size: int, wider: bool) -> list[Array]:
    """Prices, and variances times the maturity. The variance's pull may be negative."""
    years = contract.maturity
    decay = max(market.kappa * years, -5)
    span = -math.expm1(-decay) / decay if decay else 1.0
    today, inflow = market.v0 * years, market.kappa * market.theta * years**2
    final = today * math.exp(-decay) + inflow * span
    mean = today * span + inflow * ((1 - span) / decay if abs(decay) > 1e-6 else 0.5)
    deviation = max(math.sqrt(mean), NARROWEST)
    stray = market.xi * years * math.sqrt(span) / 2  # of the root of the variance
    large = deviation + 2 * stray
    growth = market.integrated_growth(0, years)
    low, high, centres = log_prices(
        market.spot / contract.strike, growth, deviation, (DEVIATIONS + large / 2) * large
    )
    top = 1.3 * max(math.sqrt(max(today, final)), NARROWEST) + DEVIATIONS * stray
    dense = [(math.sqrt(today), deviation), (0, deviation)]
    roots = graded(0, top, dense, VOL_CELLS * size, wider)
    return [np.exp(graded(low, high, centres, PRICE_CELLS * size, wider)), roots[roots >= 0] ** 2]


def sabr(contract: ExerciseConfig, market: SabrConfig, size: int, wider: bool) -> list[Array]:
    """Prices, spaced by the power of them whose noise is additive, and logs of alpha / today's."""
    spot, power = market.spot / contract.strike, max(1 - market.beta, 1e-3)
    deviation = max(market.typical_vol(0) * math.sqrt(contract.maturity), NARROWEST)
    stray = max(market.nu * math.sqrt(contract.maturity), 0.01)

    def additive(log_price: float) -> float:
        return math.expm1(power * (log_price - math.log(spot))) / power

    large = deviation * math.exp(min(2 * stray, 10))
    reach = (DEVIATIONS + (1 - power) * large / 2) * large
    floor = additive(min(math.log(spot), 0) - FURTHEST)
    high = min(reach, additive(max(math.log(spot), 0) + FURTHEST))
    width = min(deviation, 1) / 2
    centres = [(0, width), (additive(0), width)]
    nodes = graded(max(-reach, floor), high, centres, PRICE_CELLS * size, wider)
    prices = spot * np.exp(np.log1p(power * nodes[nodes >= floor]) / power)
    if nodes[0] <= floor:
        prices[0] = 0
    lowest, highest = -min(5 * stray + stray**2 / 2, 10), min(5 * stray, 6)
    log_vols = graded(lowest, highest, [(0, min(stray, 1))], VOL_CELLS * size, wider)
    return [prices, log_vols[log_vols < HIGHEST_LOG_VOL]]


def dense_schedule(contract: ExerciseConfig, market: Market, count: int, size: int) -> Schedule:
    """A schedule that tends to continuous exercise, after any lockout, as `size` grows.

    Dates crowd towards today, where the spot may be next to the exercise boundary, and towards
    each ex-date and the expiry, where that boundary moves fastest. At size 1 there are about
    `count` of them, and a larger size divides each step.
    """
    years, breaks = contract.maturity, _breaks(contract, market, count)
    paid = {time: amount for time, amount in market.payouts if time <= years}
    edges = {*paid, min(contract.lockout, years)} if contract.lockout else set(paid)
    times, drops = [], []
    for start, end in pairwise([0.0, *sorted(edges), years]):
        angles = np.linspace(
            0, math.pi / 2, math.ceil(count * math.sqrt((end - start) / years)) + 1
        )
        inside = breaks[(start < breaks) & (breaks < end)]
        angles = np.union1d(angles, np.arcsin(np.sqrt((inside - start) / (end - start))))
        places = np.arange(size * (len(angles) - 1) + 1) / size
        shares = np.sin(np.interp(places, np.arange(len(angles)), angles)) ** 2
        times += (start + (end - start) * shares).tolist()
        drops += [0.0] * (len(shares) - 1) + [paid.pop(end, 0.0)]
    return Schedule(times, drops, [not contract.locked_out(time) for time in times])


def _breaks(contract: ExerciseConfig, market: Market, count: int) -> Array:
    """Where a forward rate jumps, which may be the best time to exercise. Under a term structure
    of vols, also the ends of `count` steps of equal variance."""
    knots = market.knots(contract.maturity)
    if not knots or "term_vols" not in market.curves:
        return np.array(knots)
    times = [0.0, *knots, contract.maturity]
    variances = [market.integrated_variance(0, time) for time in times]
    even = np.interp(np.linspace(0, variances[-1], count + 1)[1:-1], variances, times)
    return np.concatenate([knots, even])
