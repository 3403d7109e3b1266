"""Reference values of term sheets on one lognormal asset, by backward induction on grids.

Nothing here comes from qrl. Each function takes the terms of the sheet of its name, and the order
on each date is the sheet's: memory, flows, ends, rights.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.sparse import csr_array

SAME_DATE = 1e-9
REACH = 6  # deviations of the last log price that a grid covers; 2e-9 of the paths end beyond it
WIDEST = 0.25  # the limit on a cell's width in log price, which binds when dates are far apart

# Each cell holds a polynomial, as its values at Gauss nodes. REFINE evaluates it at many more
# nodes, and PROJECT takes values at those back to the polynomial with the same moments.
NODES, WEIGHTS = leggauss(8)
FINE_NODES, FINE_WEIGHTS = leggauss(256)
REFINE = legvander(FINE_NODES, len(NODES) - 1) @ np.linalg.inv(legvander(NODES, len(NODES) - 1))
PROJECT = REFINE.T * FINE_WEIGHTS / WEIGHTS[:, None]


@dataclass(frozen=True)
class Market:
    spot: float = 100
    rate: float = 0.05
    dividend: float = 0
    vol: float = 0.2


class Grid:
    """Gauss-Legendre quadrature in log(S / S0), for a step between evenly spaced dates.

    `breaks` are the levels of S / S0 where a value jumps or has a known kink. Each is the edge of
    a cell, so it costs no accuracy. `width` is that of a cell, in deviations of one step.
    For values at the nodes on one date, `step @ values` is their discounted expectation at the
    nodes a date earlier, and `start @ values` is the same at S = S0.
    """

    def __init__(self, market, maturity, steps, breaks=(), width=2):
        dt = maturity / steps
        drift = (market.rate - market.dividend - market.vol**2 / 2) * dt
        deviation = market.vol * np.sqrt(dt)
        reach = REACH * deviation * np.sqrt(steps)
        low = min(drift * steps, 0) - reach
        high = max((drift + deviation**2) * steps, 0) + reach
        edges = np.linspace(low, high, int((high - low) / min(width * deviation, WIDEST)) + 2)
        edges = np.union1d(edges, np.log(np.clip(breaks, np.exp(low), np.exp(high))))
        half = np.diff(edges)[:, None] / 2
        logs = (edges[:-1, None] + half * (1 + NODES)).ravel()
        z = (logs - np.append(0, logs)[:, None] - drift) / deviation
        density = np.where(abs(z) < 9, np.exp(-(z**2) / 2), 0) / (deviation * np.sqrt(2 * np.pi))
        transition = np.exp(-market.rate * dt) * density * (half * WEIGHTS).ravel()
        self.ratio = np.exp(logs)
        self.start, self.step = transition[0], csr_array(transition[1:])


def maximum(a, b):
    """The larger of two values on a grid (axis 0), with the kink integrated inside its cell."""
    gap = a - b
    cells = gap.reshape(len(gap) // len(NODES), len(NODES), -1).swapaxes(1, 2)
    at_edges = cells @ REFINE[[0, -1]].T
    kinked = at_edges[..., 0] * at_edges[..., 1] < 0
    excess = np.maximum(cells, 0)
    excess[kinked] = np.maximum(cells[kinked] @ REFINE.T, 0) @ PROJECT.T
    return b + excess.swapaxes(1, 2).reshape(gap.shape)


def whole(count):
    if abs(count - round(count)) > SAME_DATE:
        raise ValueError(f"a schedule needs a whole number of steps, not {count}")
    return round(count)


def knock_out_put(market, strike=100, barrier=110, maturity=1, steps=50):
    """A Bermudan put that ends worthless on the first date with S >= barrier."""
    grid = Grid(market, maturity, whole(steps), [strike / market.spot, barrier / market.spot])
    price = market.spot * grid.ratio
    hold = np.zeros_like(price)
    for _ in range(whole(steps)):
        value = np.where(price >= barrier, 0, maximum(strike - price, hold))
        hold = grid.step @ value
    return float(grid.start @ value)


def callable_note(market, coupon=0.07, barrier=0.7, drop=0, maturity=1, *, callable=True):
    """A barrier reverse convertible, which the issuer may redeem monthly if it is `callable`."""
    month = 21
    days = month * whole(12 * maturity)
    grid = Grid(market, maturity, days, [barrier, barrier / (1 - drop), 1 / (1 - drop)])
    # The columns are the values before and after the barrier is hit.
    hold = 100 * np.minimum(1, np.c_[np.ones_like(grid.ratio), grid.ratio * (1 - drop)])
    for day in range(days, 0, -1):
        if day % month == 0:
            if callable and day < days:
                hold = -maximum(-hold, -100)
            hold = hold + 100 * coupon / 12
        worst = grid.ratio * (1 - drop) if 2 * day >= days else grid.ratio
        value = np.where(worst[:, None] <= barrier, hold[:, 1:], hold)
        hold = grid.step @ value
    return float(grid.start @ value[:, 0])


def autocall(market, coupon=2, trigger=0.8, barrier=0.6, maturity=2):
    """A note that ends on the first quarter with S >= S0, and pays missed coupons later."""
    steps = whole(4 * maturity)
    grid = Grid(market, maturity, steps, [trigger, barrier, 1])
    worst = grid.ratio[:, None]
    # Column m is the value with m coupons missed.
    hold = np.where(worst >= barrier, 100, 100 * worst) * np.ones(steps + 1)
    for date in range(steps, 0, -1):
        hold = np.where(worst >= 1, 100, hold)
        due = np.arange(1, date + 1)
        value = np.where(worst >= trigger, coupon * due + hold[:, :1], hold[:, 1:])
        hold = grid.step @ value
    return float(grid.start @ value[:, 0])


def lookback_put(market, maturity=1, steps=20):
    """The right to peak - S on any date, where the peak is over today and the dates so far."""
    # The value is proportional to the peak, so the grid is of S / peak, and the unit is the peak.
    grid = Grid(market, maturity, whole(steps), [1])
    hold, at_peak = np.zeros_like(grid.ratio), 0.0
    for _ in range(whole(steps)):
        value = np.where(grid.ratio > 1, grid.ratio * at_peak, maximum(1 - grid.ratio, hold))
        hold, at_peak = grid.step @ value, grid.start @ value
    return float(market.spot * at_peak)


def asian_call(market, strike=100, average=100, past=0.25, lockout=0.25, maturity=2, steps=200):
    """A Bermudan call on the trapezoidal average, which was `average` for `past` years.

    The second state is the mean up to half a step ahead, (area + S dt / 2) / (past + t + dt / 2),
    whose update needs only the new price. Its nodes crowd around the strike, which must be above 0.
    """
    # Fewer dates leave sharper kinks in both states, but also the time for finer grids.
    steps = whole(steps)
    grid = Grid(market, maturity, steps, width=1.5 if steps < 25 else 3)
    count = 280 + 4000 // steps
    price, dt = market.spot * grid.ratio[:, None], maturity / steps
    today = (average * past + market.spot * dt / 2) / (past + dt / 2)
    crowded = 0.1 * market.vol * maturity**1.5 / (past + maturity)  # a range of log(mean / strike)

    def position(mean):
        return np.arcsinh(np.log(mean / strike) / crowded)

    extremes = np.array([price.min(), price.max()])
    extremes = np.append(today, (today * past + extremes * maturity) / (past + maturity))
    nodes = np.linspace(position(extremes.min()), position(extremes.max()), count)
    means = strike * np.exp(crowded * np.sinh(nodes))
    hold = np.zeros((len(price), count))
    for date in range(steps, 0, -1):
        span = past + date * dt
        area = (means if date > 1 else today) * (span - dt / 2) + price * dt / 2
        value = interpolate(nodes, hold, position((area + price * dt / 2) / (span + dt / 2)))
        if date * dt >= lockout - SAME_DATE:
            value = maximum(area / span - strike, value)
        hold = grid.step @ value
    return float(grid.start @ value[:, 0])


def interpolate(nodes, values, at):
    """Each row of `values`, at that row of `at`: cubic between even nodes, and flat beyond them."""
    index = np.clip((at - nodes[0]) / (nodes[1] - nodes[0]), 0, len(nodes) - 1)
    left = np.clip(index.astype(int), 1, len(nodes) - 3)
    u = index - left
    left += len(nodes) * np.arange(len(values))[:, None]
    a, b, c, d = (values.take(left + shift) for shift in (-1, 0, 1, 2))
    curvature = (2 - u) * (a - 2 * b + c) + (1 + u) * (b - 2 * c + d)
    return b + u * (c - b - (1 - u) / 6 * curvature)
