"""Plain options on one lognormal asset: Black-Scholes, and a binomial tree on given dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
# Given a date's index and its nodes' log prices, where to exercise.
ExerciseRule = Callable[[int, Array], NDArray[np.bool_]]

DEVIATIONS = 7  # nodes further out than this hold under 1e-11 of the probability
CHANCE = 0.04  # the least error claimed, in deviations per pair of levels: less risks a miss


@dataclass(frozen=True)
class Vanilla:
    """A put (sign -1) or call (sign 1) struck at 1, under geometric Brownian motion."""

    sign: int
    spot: float
    rate: float
    dividend: float
    vol: float
    dates: Sequence[float]


def european(option: Vanilla) -> float:
    """The Black-Scholes value. It shares no code with the learners' potential, which it checks."""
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
    """
    grid, held, _ = _roll_back(option, rule, levels)
    today = len(grid) // 2
    intrinsic = max(option.sign * (option.spot - 1), 0.0)
    at_once = rule(0, grid)[today] if rule else intrinsic > held[today]
    return intrinsic if at_once else float(held[today])


def extrapolated(option: Vanilla, levels: int) -> tuple[float, float]:
    """Today's value under the best rule, from two trees, and a bound on its error."""
    sizes = [_pairs(option, n) for n in (levels, levels // 4)]
    if not sizes[0]:
        return tree_value(option, levels=levels), 0.0
    sizes[0] = max(sizes[0], 2 * sizes[1])
    fine, coarse = (holding_value(option, 2 * pairs)[0] for pairs in sizes)
    correction = (fine - coarse) / (sizes[0] / sizes[1] - 1)
    # Two trees can agree by chance, and uneven dates are moved to the nearest level.
    maturity = option.dates[-1]
    places = np.asarray(option.dates) / maturity * sizes[0]
    moved = float(abs(places - places.round()).max()) * maturity / sizes[0]
    deviation = option.vol * math.sqrt(maturity)
    decay = abs(option.rate) + abs(option.dividend) + deviation / maturity / 2
    scale = max(fine, math.exp(-option.rate * maturity), 1)
    error = abs(correction) + scale * (CHANCE * deviation / sizes[0] + decay * moved + 1e-9)
    held, intrinsic = fine + correction, max(option.sign * (option.spot - 1), 0.0)
    return (intrinsic, 0.0) if held + error < intrinsic else (max(held, intrinsic), error)


def holding_value(option: Vanilla, levels: int) -> tuple[float, float, float]:
    """The value of holding today, and its first two derivatives in the log of the spot."""
    grid, held, _ = _roll_back(option, None, levels, smooth=True)
    today = len(grid) // 2
    if not today:
        return float(held[0]), math.nan, math.nan
    (down, value, up), step = held[today - 1 : today + 2].tolist(), float(grid[1] - grid[0])
    return value, (up - down) / (2 * step), (up - 2 * value + down) / step**2


def exercise_region(option: Vanilla, levels: int = 40_000) -> list[tuple[Array, NDArray[np.bool_]]]:
    """For each date, log prices far around the spot, and where exercise is best among them."""
    return _roll_back(option, None, levels, keep=True)[2][::-1]


def ever_finer(option: Vanilla) -> float:
    """The value with exercise at any time, extrapolated from two fine grids of dates.

    It states no error, so it serves to check the other methods on ordinary contracts.
    """
    maturity = option.dates[-1]
    count = 256 << round(math.log2(min(max(maturity, 1), 16)) / 2)
    coarse, fine = (
        tree_value(replace(option, dates=np.linspace(0, maturity, n + 1).tolist()), None, 2**15)
        for n in (count, 2 * count)
    )
    return 2 * fine - coarse


def _pairs(option: Vanilla, levels: int) -> int:
    """Half the levels. An even number to each date keeps all the dates' nodes on one grid."""
    steps = len(option.dates) - 1
    return math.ceil(levels / 2 / steps) * steps if option.vol * option.dates[-1] else 0


def _roll_back(
    option: Vanilla,
    rule: ExerciseRule | None,
    levels: int,
    keep: bool = False,
    smooth: bool = False,
) -> tuple[Array, Array, list[tuple[Array, NDArray[np.bool_]]]]:
    """Today's log prices, the value of holding at each, and if `keep` each date's decisions."""
    dates, maturity = np.asarray(option.dates), option.dates[-1]
    deviation = option.vol * math.sqrt(maturity)
    pairs = _pairs(option, levels)
    reached = np.round(dates / (maturity or 1) * pairs).astype(int)
    move = deviation / math.sqrt(2 * pairs or 1)
    drift = (option.rate - option.dividend) * dates - 2 * reached * math.log(math.cosh(move))
    # A call's value lies further up than the probability does.
    reach = math.ceil((DEVIATIONS + deviation) * math.sqrt(pairs / 2))
    grid = math.log(option.spot) + 2 * move * np.arange(-reach, reach + 1)
    prices = np.exp(grid)
    kernels = {pairs: _binomial_weights(pairs, move) for pairs in set(np.diff(reached).tolist())}

    value, decisions = np.zeros_like(grid), []
    for t in reversed(range(len(dates))):
        worth = option.sign * math.exp(-option.rate * option.dates[t])
        payoff = prices * (worth * math.exp(drift[t])) - worth
        if rule and t < len(dates) - 1:
            payoff, exercised = np.maximum(payoff, 0), rule(t, grid + drift[t])
        else:
            exercised = payoff > value * (1 + 1e-12) + 1e-14
        if t == len(dates) - 1 and move:
            # Averaged over its cell, the payoff's corner makes no error that swings with the spot.
            corner = np.maximum(move - abs(grid + drift[t]), 0) ** 2 / (4 * move)
            corner *= math.exp(-option.rate * maturity)
            payoff, exercised = np.maximum(payoff, 0) + corner, exercised | (corner > 0)
        if keep:
            decisions.append((grid + drift[t], exercised))
        if t:
            held, value = value, np.where(exercised, payoff, value)
            if smooth and t < len(dates) - 1:
                _smooth_corners(value, payoff, held, exercised)
            weights = kernels[reached[t] - reached[t - 1]]
            edge = len(weights) // 2
            padded = np.empty(len(value) + 2 * edge)
            padded[:edge], padded[edge:] = value[0], value[-1]
            padded[edge : edge + len(value)] = value
            value = np.convolve(padded, weights, "valid")
    return grid, value, decisions


def _smooth_corners(value: Array, payoff: Array, held: Array, exercised: NDArray[np.bool_]) -> None:
    """Take out the error that swings with where the exercise boundary falls between two nodes.

    It is the Euler-Maclaurin term of a sum over a corner.
    """
    for node in (exercised[1:] != exercised[:-1]).nonzero()[0][:2].tolist():
        left, right = (payoff.item(n) - held.item(n) for n in (node, node + 1))
        if left * right < 0:
            share = left / (left - right)
            missing = abs(left - right) * (1 / 6 - share * (1 - share)) / 2
            value[node] += missing * (1 - share)
            value[node + 1] += missing * share


def _binomial_weights(pairs: int, move: float) -> Array:
    """The chances of each net move after 2 * pairs levels, less the far tails."""
    deviation = math.sqrt(pairs / 2)
    steps = np.arange(min(pairs, math.ceil((DEVIATIONS + 2 * move * deviation) * deviation)))
    side = np.cumprod((pairs - steps) / (pairs + steps + 1))
    weights = np.concatenate([side[::-1], [1.0], side])
    return weights / weights.sum()
