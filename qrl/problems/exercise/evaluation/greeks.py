"""The Greeks of an American option, each with an error that covers its bias as well as its noise.

They follow the critic's exercise decisions, which are at least about as good as the policy's.
Delta, gamma and a stochastic vol's vega come from valuing those decisions again from a start that
is a little higher or lower. An error in the decisions then counts only to second order. The other
Greeks come from replaying paths (replay.py), where it counts to first order: as the root of the
duality gap.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Critic
from qrl.numerics.estimates import (
    FEWEST_PATHS,
    Array,
    Estimate,
    Progress,
    SampleSize,
    as_array,
    estimate,
    mean_and_error,
)
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.exercise.evaluation.bounds import Decision, Martingale, PolicyValue
from qrl.problems.exercise.evaluation.interval import HoldingValue, nearness
from qrl.problems.exercise.evaluation.replay import Bump, Replayed, Timing

# Smaller bumps leave less bias from curvature, and more noise and rounding.
SPOT_BUMP = 0.7  # as a share of one step's move, over which the value of holding is smooth
VOL_BUMP = 0.02  # as a share of the vol
RATE_BUMP = 1e-3  # over the option's life
TINY_BUMP = 1e-6  # in a log price, for the slope of a payoff in double precision
DRAWS = 16  # the most successors of each state in a revaluation
WORK = 2e8  # states times their cost, in each of the bumped markets
TIMING_PATHS = 8192
# The error that each Greek may have, as a share of it. Its standard error aims at a third of that.
TOLERANCES = {"gamma": 0.05, "vega": 0.02, "rho": 0.02}
DELTA_TOLERANCE = 0.005


class Figure(NamedTuple):
    value: Array
    stderr: Array

    def times(self, unit: Array) -> "Figure":
        return Figure(self.value * unit, self.stderr * abs(unit))

    def with_bias(self, bound: Array) -> "Figure":
        """With an error of which three cover a bias that is at most `bound`."""
        return Figure(self.value, np.hypot(self.stderr, bound / 3))


Figures = dict[str, Figure]


def flattened(figures: Figures) -> dict[str, Array]:
    """As a result's metrics hold them."""
    return {
        key: number
        for name, each in figures.items()
        for key, number in zip((name, f"{name}_stderr"), each, strict=True)
    }


class Valuer(Protocol):
    @property
    def chunk(self) -> int: ...

    def earned(self, paths: int, rng: Generator, start: Tensor, /) -> Tensor:
        """Independent draws of the value of holding at `start`."""


@dataclass(frozen=True)
class Revalued:
    """Weighted sums of the values of holding at several starts, all on the same noise."""

    starts: list[tuple[Valuer, Tensor]]
    weights: Tensor  # (sums, starts, *contracts, 1)

    @property
    def chunk(self) -> int:
        return self.starts[0][0].chunk

    def sample(self, paths: int, rng: Generator) -> Tensor:
        before, values = rng.get_state(), []
        for valuer, start in self.starts:
            rng.set_state(before)
            values.append(valuer.earned(paths, rng, start))
        rows = (self.weights * torch.stack(values)).sum(1)
        return torch.stack([rows.sum(-1), rows.square().sum(-1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        return Estimate(*mean_and_error(sums, paths), paths)


class Greeks:
    """Works in units of the strike, with delta and gamma in the log of the spot."""

    def __init__(
        self,
        env: ExerciseEnv,
        critic: Critic | None,
        holding: HoldingValue,
        names: tuple[str, ...],
        effort: float,
    ) -> None:
        assert holding.gap
        self.env, self.critic, self.names = env, critic, names
        self.most = int(WORK * effort / env.contracts**0.75 / (env.steps * env.cost))
        self.maturity, self.deviation = (
            env.times[-1].clamp_min(1e-12),
            env.contract.deviation.double(),
        )
        self.vol_bump = VOL_BUMP * (self.deviation / self.maturity.sqrt()).clamp_min(1e-3)
        self.spots = as_array(env.market.initial.log_prices[..., 0, :].exp().movedim(-1, 0))
        self.value = abs(holding.value.mean)
        self.gap = holding.gap.mean
        self.allowance = holding.allowance

    def of_holding(self, strike: Array, rng: Generator, progress: Progress) -> Figures:
        """In currency. On several assets, delta has a first axis of them."""
        one_asset = self.env.market.assets == 1
        found = self._revalued(rng, progress) if one_asset else {}
        found |= self._replayed([name for name in self.names if name not in found], rng, progress)
        spots = self.spots[0] if one_asset else self.spots
        ratio = self.env.contract.unit / self.env.contract.price_unit
        units = {"delta": ratio / spots, "gamma": (ratio / spots) ** 2 / strike}
        return {name: figure.times(units.get(name, strike)) for name, figure in found.items()}

    def _wanted(self, name: str, mean: Array) -> Array:
        width, years = each_contract(self.env.contract.width), each_contract(self.maturity)
        if name == "delta":
            return DELTA_TOLERANCE / 3 * self.spots[0]
        floors = {"gamma": 0.01 / width, "vega": 0.004 * years**0.5, "rho": 0.004 * years}
        return np.maximum(TOLERANCES.get(name, 0) * abs(mean), floors.get(name, np.inf)) / 3

    def _valuer(self, env: ExerciseEnv) -> Valuer:
        assert self.critic
        martingale = Martingale(self.critic, env.quadrature(min(env.draws, DRAWS)))
        return PolicyValue(env, self.critic.act, martingale)

    def _paths(self, valuations: int) -> tuple[int, int]:
        """The fewest and the most, for each of so many valuations."""
        return FEWEST_PATHS // 4, self.most // (valuations * DRAWS // 2)

    def _spot_bump(self) -> Tensor:
        step = SPOT_BUMP * (self.deviation / max(self.env.steps, 4) ** 0.5).clamp_max(0.2)
        return step.maximum((self.deviation / 4).clamp(1e-4, 1e-3))

    def _revalued(self, rng: Generator, progress: Progress) -> Figures:
        env, market, deviation = self.env, self.env.market, self.deviation
        step, today = self._spot_bump(), env.contract.initial
        starts = [today.shifted(k * step[..., None]).packed for k in range(-2, 3)]
        stencils = torch.tensor(STENCILS, dtype=torch.float64, device=env.device)
        value, slope, curve, slope_miss, curve_miss = stencils.view(5, -1, *[1] * step.ndim)
        rows = {"delta": slope / step, "gamma": curve / step**2 - slope / step}
        # Today's own rates: of interest, of growth and of variance.
        now, instant = env.times[0], torch.full_like(step, 1e-9)
        rate = market.rates.over(now, instant) / instant
        growth = market.growth(now, instant)[..., 0] / instant
        variance = market.variance(now, instant, market.initial)[..., 0] / instant
        if "theta" in self.names:
            # Between two dates, the value obeys the Black-Scholes equation.
            drift = growth * rows["delta"] + variance / 2 * rows["gamma"]
            rows["theta"] = rate * value - drift
        rows |= {"delta miss": slope_miss / step, "gamma miss": curve_miss / step**2}
        if "vega" in self.names and not market.lognormal:  # the vol is then part of the state
            size = 3 * self.vol_bump
            for side in (-1, 1):
                moved = market.more_volatile(side * size).initial
                starts.append(
                    today.replace(None, **{name: moved[name] for name in moved.names}).packed
                )
            none = torch.zeros_like(rows["delta"])
            rows = {name: torch.cat([row, none[:2]]) for name, row in rows.items()}
            rows["vega"] = torch.cat([none, torch.stack([-0.5 / size, 0.5 / size])])

        goal = SampleSize(
            *self._paths(len(starts)), lambda mean: np.stack([*map(self._wanted, rows, mean)])
        )
        valuer, weights = self._valuer(env), torch.stack([*rows.values()])
        found = estimate(
            Revalued([(valuer, each) for each in starts], weights), goal, rng, progress
        )
        figures = dict(zip(rows, map(Figure, found.mean, found.stderr), strict=True))

        # Each value may be out by the gap, which varies over a step's move, and by the allowance,
        # which varies over all of them.
        near, far = each_contract(step), np.maximum(each_contract(deviation), each_contract(step))
        rough = self.gap + 2**-24 * (1 + self.value)
        biases = {
            "delta": rough / near + self.allowance / far + abs(figures.pop("delta miss").value),
            "gamma": rough / near**2
            + self.allowance / far**2
            + abs(figures.pop("gamma miss").value),
            "vega": (rough + self.allowance) * VOL_BUMP / each_contract(self.vol_bump),
        }
        biases["theta"] = (
            abs(each_contract(growth)) * biases["delta"]
            + each_contract(variance) / 2 * biases["gamma"]
        )
        return {name: figure.with_bias(biases[name]) for name, figure in figures.items()}

    def _replayed(self, names: list[str], rng: Generator, progress: Progress) -> Figures:
        env, market, none = self.env, self.env.market, torch.zeros_like(self.maturity)

        def bump(name: str) -> Bump:
            if name == "vega":
                size = self.vol_bump
                markets = (market.more_volatile(side * size) for side in (-1, 1))
            else:
                size = (self.deviation / 20).clamp(RATE_BUMP / 100, RATE_BUMP) / self.maturity
                markets = (market.with_higher_rates(side * size) for side in (-1, 1))
            down, up = (env.on(bumped) for bumped in markets)
            return Bump(down, up, size)

        bumps = {name: bump(name) for name in ("vega", "rho") if name in names}
        if not bumps and "delta" not in names:
            return {}

        def wanted(mean: Array) -> Array:
            deltas = DELTA_TOLERANCE / 3 * self.spots if "delta" in names else []
            return np.stack([*map(self._wanted, bumps, mean), *deltas])

        waiting = env.contract.cost_of_waiting()

        def exercises(obs: Observation) -> Tensor:
            """Where waiting costs nothing, a critic may exercise at no loss and yet tilt rho."""
            assert self.critic
            stops = self.critic.act(obs)
            return stops if waiting is None else stops.where(waiting[obs.t] > 0, 0)

        replayed = Replayed(env, exercises, [*bumps.values()])
        found = estimate(replayed, SampleSize(FEWEST_PATHS, self.most, wanted), rng, progress)

        # The fixed dates lose c x^2 / 2 when a parameter moves by x from where they are best. So
        # dates that lose the gap tilt the slope by at most sqrt(2 gap c). In units of the change
        # that moves the boundary by a deviation, c is about the early-exercise premium.
        years, width = each_contract(self.maturity), np.maximum(each_contract(self.deviation), 1e-4)
        premium = (
            self.value - each_contract(env.today()[1])
            if env.contract.controlled
            else self.value / 4
        )
        tilt = np.sqrt(2 * self.gap * (abs(premium) + self.gap))
        # The less that waiting costs on some date, the less that date's boundary is pinned down.
        income = 2 * env.contract.premium.expand_as(none)
        if waiting is not None:
            income = income.minimum(waiting.where(waiting > 0, torch.inf).amin(0) * self.maturity)
        carry = np.clip(each_contract(income), 1e-3, width)
        biases = {"vega": 2 * tilt * years**0.5 / width, "rho": tilt * years / carry}
        figures: Figures = {}
        for row, (name, each) in enumerate(bumps.items()):
            rounding = 2**-24 * (1 + self.value) / each_contract(each.size)
            figures[name] = Figure(found.mean[row], found.stderr[row]).with_bias(
                biases[name] + rounding
            )
        if "delta" in names:
            deltas = Figure(found.mean[len(bumps) :], found.stderr[len(bumps) :])
            share = abs(deltas.value) / np.maximum(abs(deltas.value).sum(0), 1e-30)
            figures["delta"] = deltas.with_bias(2 * tilt / width * np.sqrt(share))
        return figures


# Over five starts a step apart: the value, its first two derivatives, and how far the three inner
# starts alone would miss each of those.
STENCILS: list[list[float]] = [
    [0, 0, 1, 0, 0],
    [1 / 12, -8 / 12, 0, 8 / 12, -1 / 12],
    [-1 / 12, 16 / 12, -30 / 12, 16 / 12, -1 / 12],
    [1 / 12, -2 / 12, 0, 2 / 12, -1 / 12],
    [-1 / 12, 4 / 12, -6 / 12, 4 / 12, -1 / 12],
]


def each_contract(tensor: Tensor) -> Array:
    """One number for each contract."""
    return as_array(tensor)[..., 0]


def extrapolated_greeks(
    middle: Figures, fine: Figures, time_value: Array, correction: Array
) -> Figures:
    """The Greeks with exercise at any time, from those on some dates and on twice as many.

    Near the boundary they converge as the root of the step alone, and gamma, which jumps there,
    not at all. `time_value` and the value's own `correction` show how near that is.
    """
    figures, near = {}, nearness(time_value, 3 * correction)
    for name, (value, stderr) in fine.items():
        change = value - middle[name].value
        bias = abs(change) * (1 + 2 * near)
        if name in ("gamma", "theta"):
            bias = bias + 2 * near * abs(value)
        figures[name] = Figure(value + change, np.hypot(2 * stderr, middle[name].stderr)).with_bias(
            bias
        )
    return figures


def with_exercise_today(
    figures: Figures, env: ExerciseEnv, holding: HoldingValue, intrinsic: Array
) -> Figures:
    """The contract's Greeks, from those of holding it. Exercise today leaves only a delta.

    Where it is not clear which is better, the errors reach to the other's Greeks.
    """
    assert holding.gap
    today, assets = env.contract.initial, env.market.assets
    bumps = TINY_BUMP * torch.eye(assets, dtype=torch.float64, device=env.device)
    bumps = bumps.view(assets, *[1] * (today.packed.ndim - 1), assets)
    down, up = (env.contract.today(today.shifted(side * bumps))[0] for side in (-1, 1))
    slope = each_contract((up - down) / (2 * TINY_BUMP) / today.log_prices.exp().movedim(-1, 0))
    slope *= env.contract.unit / env.contract.price_unit
    lead, gap, worthwhile = (
        intrinsic - holding.value.mean,
        holding.gap.mean,
        intrinsic > env.contract.floor,
    )
    exercised = worthwhile & (lead > 0)
    doubt = 3 * holding.value.stderr + holding.allowance
    unclear = worthwhile & (-doubt < lead) & (lead < gap + doubt)
    settled = {}
    for name, (value, stderr) in figures.items():
        now = (slope if assets > 1 else slope[0]) if name == "delta" else 0.0
        stderr = np.where(exercised & ~unclear, 0, stderr)
        settled[name] = Figure(np.where(exercised, now, value), stderr).with_bias(
            np.where(unclear, 1.5 * abs(value - now), 0)
        )
    return settled


def exercise_timing(
    env: ExerciseEnv, exercises: Decision, at_once: Array, rng: Generator
) -> Figures:
    """When the policy itself exercises."""
    paths = max(
        min(TIMING_PATHS, int(WORK / 20 / (env.steps * env.cost * env.contracts**0.5))), 512
    )
    found = estimate(Timing(env, exercises), SampleSize(paths, paths), rng)
    figures = {
        "early_exercise_probability": (1.0, found.mean, found.stderr),
        "mean_exercise_time": (0.0, *found.beside["time"]),
    }
    return {
        name: Figure(np.where(at_once, now, value), np.where(at_once, 0, stderr))
        for name, (now, value, stderr) in figures.items()
    }
