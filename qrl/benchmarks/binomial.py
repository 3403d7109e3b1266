"""Plain options on one lognormal asset: Black-Scholes, and a binomial tree on given dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qrl.config.options import OptionConfig
from qrl.config.simulators import Market
from qrl.numerics.payoff import payoff

Array = NDArray[np.floating[Any]]
# Given a date's index and its nodes' log prices, where to exercise.
ExerciseRule = Callable[[int, Array], NDArray[np.bool_]]

DEVIATIONS = 7  # nodes further out than this hold under 1e-11 of the probability
CELL_POINTS = 64  # at which a rule is asked, in a cell that its boundary may cross
CHANCE = 0.04  # the least error claimed, in deviations per pair of levels: less risks a miss


class Integrals(NamedTuple):
    """From today to each of an option's dates."""

    rate: Array
    dividend: Array
    variance: Array


class Layer(NamedTuple):
    """A tree at one date."""

    levels: Array  # the log prices
    exercised: NDArray[np.bool_]
    held: Array  # the value of holding, in that date's money


@dataclass(frozen=True)
class Vanilla:
    """A put (sign -1) or call (sign 1) struck at 1, under geometric Brownian motion.

    Where the rate, the yield or the vol varies with time, its field holds the constant that gives
    the same European value, and `curves` says how it varies.
    """

    sign: int
    spot: float
    rate: float
    dividend: float
    vol: float
    dates: Sequence[float]  # the first is today
    exercisable: Sequence[bool] | None = None  # for each date; None is all of them
    curves: Integrals | None = None

    @classmethod
    def of(cls, contract: OptionConfig, market: Market) -> Self:
        """The contract on a market of one asset, leaving out any cash dividends."""
        (dates, _, exercisable), years = contract.schedule(market), contract.maturity
        curves = None
        if market.knots(years):
            integrals = market.integrated_rate, market.integrated_yield, market.integrated_variance
            curves = Integrals(*(np.array([each(0, time) for time in dates]) for each in integrals))
        return cls(
            sign=contract.sign,
            spot=market.spots[0] / contract.strike,
            rate=market.rate_curve().mean(years),
            dividend=market.yield_curve().mean(years),
            vol=market.typical_vol(years),
            dates=dates,
            exercisable=exercisable,
            curves=curves,
        )

    def integrals(self) -> Integrals:
        if self.curves:
            return self.curves
        dates = np.asarray(self.dates, dtype=float)
        return Integrals(self.rate * dates, self.dividend * dates, self.vol**2 * dates)

    def may_exercise(self, t: int) -> bool:
        return self.exercisable is None or self.exercisable[t]

    @property
    def floor(self) -> float:
        """What exercising today pays, or 0 if that is not allowed."""
        return float(payoff(self.sign, np.array([self.spot]))[0]) if self.may_exercise(0) else 0.0

    @property
    def first_share(self) -> float:
        """The share of the total variance that comes before the first decision after today."""
        variances = self.integrals().variance
        later = (at for t, at in enumerate(variances) if at > 0 and self.may_exercise(t))
        return float(next(later) / variances[-1]) if variances[-1] > 0 else 1.0


def european(option: Vanilla) -> float:
    """The Black-Scholes value. It shares no code with the learners' own, which it checks."""
    maturity, sign = option.dates[-1], option.sign
    forward = option.spot * math.exp((option.rate - option.dividend) * maturity)
    deviation = max(option.vol * math.sqrt(maturity), 1e-100)
    d1, normal = math.log(forward) / deviation + deviation / 2, NormalDist()
    value = sign * (forward * normal.cdf(sign * d1) - normal.cdf(sign * (d1 - deviation)))
    return math.exp(-option.rate * maturity) * max(value, 0.0)


def tree_value(option: Vanilla, rule: ExerciseRule | None = None, levels: int = 250_000) -> float:
    """Today's value under `rule`, or under the best rule. The error falls as 1 / levels.

    Moves are up or down with equal probability. All the levels between two dates are taken in one
    convolution with the binomial weights, so a quarter of a million of them take milliseconds.
    Each level has the same variance. `rule` is asked only on dates that allow exercise.
    """
    (grid,), (held,), _ = _roll_back([option], [_pairs(option, levels)], rule)
    today = len(grid) // 2
    if rule and option.may_exercise(0):
        return option.floor if rule(0, grid)[today] else float(held[today])
    return max(option.floor, float(held[today]))


def extrapolated(options: Sequence[Vanilla], levels: int) -> list[tuple[float, float]]:
    """Each one's value today under the best rule, from two trees, and a bound on its error."""
    coarse = [_pairs(option, levels // 4) for option in options]
    fine = [
        max(_pairs(each, levels), 2 * pairs) for each, pairs in zip(options, coarse, strict=True)
    ]
    helds = (_roll_back(options, pairs, smooth=True)[1] for pairs in (fine, coarse))
    values = zip(*(held[:, held.shape[1] // 2].tolist() for held in helds), strict=True)
    return list(map(_limit, options, values, zip(fine, coarse, strict=True)))


def _limit(option: Vanilla, values: Sequence[float], sizes: Sequence[int]) -> tuple[float, float]:
    """From the values of holding on a fine and a coarse tree, of so many pairs of levels."""
    fine, coarse = values
    if not sizes[0]:
        return max(option.floor, fine), 0.0
    correction = (fine - coarse) / (sizes[0] / sizes[1] - 1)
    # Two trees can agree by chance, and more so if few levels come before the first decision.
    maturity, steps = option.dates[-1], len(option.dates) - 1
    crowding = (steps * max(option.first_share, 1 / sizes[0])) ** -0.5
    chance = CHANCE * option.vol * math.sqrt(maturity) / sizes[0] * max(crowding, 1)
    if (np.diff(option.integrals().variance) < option.vol**2 * maturity / sizes[0]).any():
        chance *= 2  # the corners of two dates with no level between them are not smoothed apart
    largest = math.exp(-option.integrals().rate.min())  # that the strike comes to, in today's money
    if option.sign > 0:  # a call's corners are worth no more than the share either
        largest = min(largest, option.spot * math.exp(-option.integrals().dividend.min()))
    scale = max(fine, largest, 1)
    error = abs(correction) + scale * (chance + 1e-9)
    held, floor = fine + correction, option.floor
    return (floor, 0.0) if held + error < floor else (max(held, floor), error)


def holding_value(option: Vanilla, levels: int) -> tuple[float, float, float]:
    """The value of holding today, and its first two derivatives in the log of the spot."""
    (grid,), (held,), _ = _roll_back([option], [_pairs(option, levels)], smooth=True)
    today = len(grid) // 2
    if not today:
        return float(held[0]), math.nan, math.nan
    (down, value, up), step = held[today - 1 : today + 2].tolist(), float(grid[1] - grid[0])
    return value, (up - down) / (2 * step), (up - 2 * value + down) / step**2


def exercise_region(option: Vanilla, levels: int = 40_000) -> list[Layer]:
    """For each date, log prices far around the spot, and where exercise is best among them."""
    return _roll_back([option], [_pairs(option, levels)], keep=True)[2][::-1]


def _pairs(option: Vanilla, levels: int) -> int:
    """Half the levels. An even number to each date keeps all the dates' nodes on one grid."""
    steps = len(option.dates) - 1
    return math.ceil(levels / 2 / steps) * steps if option.vol * option.dates[-1] else 0


def _roll_back(
    options: Sequence[Vanilla],
    sizes: Sequence[int],
    rule: ExerciseRule | None = None,
    keep: bool = False,
    smooth: bool = False,
) -> tuple[Array, Array, list[Layer]]:
    """Each option's log prices today and the value of holding at each, a row for each option.

    `sizes` are the trees' pairs of levels. A `rule`, and the decisions that `keep` asks for, are
    for one option. Options with fewer dates than the others repeat today.
    """
    last = max(len(option.dates) for option in options) - 1
    todays = np.array([[last + 1 - len(option.dates)] for option in options])
    tables = np.zeros((4, last + 1, len(options), 1))
    for row, option in enumerate(options):
        allowed = option.exercisable or [True] * len(option.dates)
        tables[:, -len(allowed) :, row, 0] = *option.integrals(), allowed
    (rates, yields, variances), exercisable = tables[:3], tables[3] > 0
    pairs, signs, spots = np.array(
        [sizes, *zip(*((x.sign, x.spot) for x in options), strict=True)]
    )[..., None]
    deviation = np.sqrt(variances[-1])
    move = deviation / np.sqrt(np.maximum(2 * pairs, 1))
    # The pairs of levels between each date and the next, which need not be a whole number.
    shares = np.diff(variances, axis=0) / np.maximum(variances[-1], 1e-300)
    spans = (shares * pairs).round(7).clip(min=0)
    # What they add to the log of the mean price is taken out again, so that forwards are exact.
    convexity = np.sinh(move) ** 2
    excess = spans // 1 * np.log1p(convexity) + np.log1p(spans % 1 * convexity)
    drift = rates - yields
    drift[1:] -= excess.cumsum(0)
    # A call's value lies further up than the probability does.
    reach = math.ceil(((DEVIATIONS + deviation) * np.sqrt(pairs / 2)).max())
    grid = np.log(spots) + 2 * move * np.arange(-reach, reach + 1)
    prices, discounts = signs * np.exp(grid), np.exp(-rates)
    kernels = {span: _weights(span, move.max()) for span in set(spans.ravel().tolist())}

    value, decisions = np.zeros_like(grid), []
    for t in reversed(range(last + 1)):
        gain = prices * (discounts[t] * np.exp(drift[t])) - signs * discounts[t]
        paid = np.maximum(gain, 0)
        if rule and t < last and exercisable[t].all():
            exercised = rule(t, grid[0] + drift[t, 0])[None]
        else:
            exercised = (paid > value * (1 + 1e-12) + 1e-14) & exercisable[t]
        if t == last:
            # Averaged over its cell, the payoff's corner makes no error that swings with the spot.
            inside = np.maximum(move - abs(grid + drift[t]), 0)
            corner = discounts[t] * inside**2 / np.maximum(4 * move, 1e-300)
            paid, exercised = paid + corner, exercised | (corner > 0)
        if keep:
            decisions.append(Layer(grid[0] + drift[t, 0], exercised[0], value[0] / discounts[t, 0]))
        if not t:
            break
        exercised = exercised & (t > todays)
        held, value = value, np.where(exercised, paid, value)
        if rule and t < last and exercisable[t].all():
            _share_cells(
                value[0], paid[0], held[0], exercised[0], partial(rule, t), grid[0] + drift[t, 0]
            )
        # A corner's correction is to an average over several nodes, so levels must precede it.
        if smooth and t < last:
            _smooth_corners(value, gain, held, exercised & (variances[t] >= 2 * move**2))
        for span in set(spans[t - 1].ravel().tolist()) - {0.0}:
            rows = spans[t - 1, :, 0] == span
            value[rows] = _convolved(value[rows], kernels[span])
    return grid, value, decisions


def _convolved(rows: Array, weights: Array) -> Array:
    """Each row, taken to stay level beyond its ends. They are laid end to end for one call."""
    edge, count = len(weights) // 2, rows.shape[1]
    padded = np.empty((len(rows), count + 2 * edge))
    padded[:, :edge], padded[:, edge:] = rows[:, :1], rows[:, -1:]
    padded[:, edge : edge + count] = rows
    return np.convolve(padded.ravel(), weights, "same").reshape(padded.shape)[
        :, edge : edge + count
    ]


def _share_cells(
    value: Array,
    paid: Array,
    held: Array,
    exercised: NDArray[np.bool_],
    rule: Callable[[Array], NDArray[np.bool_]],
    levels: Array,
) -> None:
    """A poor rule's value jumps at its boundary. The nodes beside that get their cells' means."""
    if len(edges := (exercised[1:] != exercised[:-1]).nonzero()[0]):
        nodes = np.union1d(edges, edges + 1)
        inside = (levels[1] - levels[0]) * ((np.arange(CELL_POINTS) + 0.5) / CELL_POINTS - 0.5)
        share = rule((levels[nodes, None] + inside).ravel()).reshape(len(nodes), -1).mean(1)
        value[nodes] = held[nodes] + share * (paid[nodes] - held[nodes])


def _smooth_corners(value: Array, gain: Array, held: Array, exercised: NDArray[np.bool_]) -> None:
    """Take out the error that swings with where the exercise boundary falls between two nodes.

    It is the Euler-Maclaurin term of a sum over a corner.
    """
    row, node = (exercised[:, 1:] != exercised[:, :-1]).nonzero()
    left, right = (gain[row, at] - held[row, at] for at in (node, node + 1))
    row, node, left, right = (each[left * right < 0] for each in (row, node, left, right))
    share = left / (left - right)
    missing = abs(left - right) * (1 / 6 - share * (1 - share)) / 2
    value[row, node] += missing * (1 - share)
    value[row, node + 1] += missing * share


def _weights(pairs: float, move: float) -> Array:
    """The chances of each net move. A fraction of a pair of levels is taken with that chance."""
    whole, part = _binomial_weights(int(pairs), move), pairs % 1
    return np.convolve(whole, [part / 4, 1 - part / 2, part / 4]) if part else whole


def _binomial_weights(pairs: int, move: float) -> Array:
    """The chances of each net move after 2 * pairs levels, less the far tails."""
    deviation = math.sqrt(pairs / 2)
    steps = np.arange(min(pairs, math.ceil((DEVIATIONS + 2 * move * deviation) * deviation)))
    side = np.cumprod((pairs - steps) / (pairs + steps + 1))
    weights = np.concatenate([side[::-1], [1.0], side])
    return weights / weights.sum()
