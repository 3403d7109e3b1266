"""The price of a stopping policy, and an interval that holds the true price."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Generator

from qrl.agents.protocol import Critic
from qrl.config.job import MOST_PATHS, EvalConfig
from qrl.contracts.path_dependent import PathDependent
from qrl.errors import RunFailed
from qrl.numerics.estimates import (
    FEWEST_PATHS,
    Array,
    Estimate,
    Progress,
    SampleSize,
    as_array,
    estimate,
)
from qrl.numerics.student import critical_t
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import (
    Decision,
    DualityGap,
    DualValue,
    Martingale,
    PolicyValue,
    Segment,
    ValueAndGap,
)
from qrl.problems.exercise.evaluation.rare_paths import tails_of
from qrl.problems.tails import Tails
from qrl.problems.time_step import StepError, time_step_bias

WIDEST_STEP = 1.75  # the deviation of one step, beyond which its draws miss part of a call
WORK = 8e8  # states times their cost: where the default stops, short of its standard error
PATH_DEPENDENT_WORK = 3  # times that, on one asset, where no closed form takes out any noise
# The paths, the successors of each state and the work behind each point of a learning curve.
CURVE_PATHS, CURVE_DRAWS, CURVE_NUMBERS = 512, 16, 2**22


@dataclass(frozen=True)
class HoldingValue:
    """What is known of the value of holding today, in units of the strike.

    The true value lies between that of the policy and that plus the gap, each give or take its
    sampling error, and give or take `allowance` for errors that no number of paths removes.
    """

    value: Estimate
    gap: Estimate | None
    allowance: Array
    rounding: Array  # the part of the allowance that is too small to count in a standard error


def extrapolated(
    holdings: list[HoldingValue], dates: list[Array], intrinsic: Array
) -> HoldingValue:
    """The limit of ever more dates, from three grids of them. The error falls as 1 / dates.

    The finer two give the limit, and how far the coarser two miss it is allowed for as its error.
    Within a step's move of the exercise boundary, the error does not yet fall so. Both pairs can
    then miss alike, by up to a quarter of the correction, and that is allowed for too.
    """
    coarse, middle, fine = holdings
    early, late = dates[0] / (dates[1] - dates[0]), dates[1] / (dates[2] - dates[1])
    correction = late * (fine.value.mean - middle.value.mean)
    mean = fine.value.mean + correction
    rough = middle.value.mean + early * (middle.value.mean - coarse.value.mean)
    near = nearness(mean - intrinsic, 20 * correction)
    unseen = abs(correction) * (near / 4 + 1 / dates[1])

    def combined(finer: Estimate, other: Estimate, value: Array) -> Estimate:
        stderr = np.hypot((1 + late) * finer.stderr, late * other.stderr)
        return Estimate(value, stderr, min(finer.paths, other.paths))

    allowance = abs(mean - rough) + unseen + (1 + 2 * late) * fine.allowance
    gap = None
    if fine.gap and middle.gap:
        gap = combined(fine.gap, middle.gap, (1 + late) * fine.gap.mean)
        allowance = allowance + late * middle.gap.mean
    return HoldingValue(combined(fine.value, middle.value, mean), gap, allowance, fine.rounding)


def nearness(time_value: Array, reach: Array) -> Array:
    """From 1 on the exercise boundary, to 0 where the time value is far more than `reach`."""
    return reach**2 / np.maximum(reach**2 + time_value**2, 1e-300)


def default_stderr(contract: PathDependent, price: Array) -> Array:
    """For an interval within 0.2% of an option's price, and within 0.05% of a note's.

    A note is told by its cash flows, which vary little beside their mean.
    """
    return np.maximum(np.clip(3.5e-4 * contract.noise_size, 4.5e-5 * price, 2e-4 * price), 1e-5)


def _as_the_holders(issuers: dict[str, Array]) -> dict[str, Array]:
    """The holder gets what the issuer pays. The policy then bounds the price from above."""
    bounds = {"value": -issuers["value"], "stderr": issuers["stderr"]}
    if "upper" not in issuers:
        return bounds
    dual = {"lower": -issuers["upper"], "lower_stderr": issuers["upper_stderr"]}
    bounds |= {"upper": bounds["value"], "upper_stderr": bounds["stderr"]}
    return bounds | dual | {"low": -issuers["high"], "high": -issuers["low"]}


class ValidationPaths:
    """Quick values of any policy, all on one small set of paths."""

    def __init__(
        self, evaluator: "Evaluator", martingale: Martingale | None, rng: Generator
    ) -> None:
        self.evaluator, self.martingale, self.rng = evaluator, martingale, rng
        env = evaluator.env
        self.paths = min(max(CURVE_NUMBERS // (env.steps * env.cost), 16), CURVE_PATHS)
        self.segments: list[Segment] = []

    def value(self, exercises: Decision) -> tuple[float, float]:
        """In currency, with its standard error."""
        return self._summary(self._earned(exercises) * self.evaluator.env.contract.side)

    def lead(self, one: Decision, other: Decision) -> tuple[float, float]:
        """How much more `one` earns, in currency, with its standard error."""
        ahead, error = self._summary(self._earned(one) - self._earned(other))
        return ahead, error + self.evaluator.env.rounding * float(self.evaluator.strike)

    def _earned(self, exercises: Decision) -> Array:
        evaluator = self.evaluator
        if evaluator.at_once(exercises):
            return np.full(self.paths, evaluator.intrinsic)
        valued = PolicyValue(evaluator.env, exercises, self.martingale)
        self.segments = self.segments or list(valued.segments(self.paths, self.rng))
        return evaluator.control + as_array(valued.outcomes(self.segments, self.paths)[0])

    def _summary(self, earned: Array) -> tuple[float, float]:
        money = earned * self.evaluator.strike
        return float(money.mean()), float(money.std(ddof=1) / np.sqrt(self.paths))


class Evaluator:
    """Evaluates any policy on a shaped env, whatever the policy was trained on."""

    def __init__(
        self,
        env: ExerciseEnv,
        strike: Array,
        config: EvalConfig,
        effort: float,
        rows: int = 1,
        quick_paths: int = 0,
    ) -> None:
        """`rows` is the length of the contracts' book. `quick_paths` are all that it may draw."""
        self.quick_paths = quick_paths
        self.env, self.strike, self.config, self.effort = env, strike, config, effort
        contract, market = env.contract, env.market
        step = market.variance(env.times[:-1], contract.dt, market.initial).max().sqrt()
        if contract.heavy_tailed and market.assets > 1 and step > WIDEST_STEP:
            raise RunFailed(
                f"a log price moves by {step:.3g} between two dates, so a call on several assets "
                "takes its value from paths that are too rare to draw. It would work with "
                f"env.steps={math.ceil(env.steps * (step / WIDEST_STEP) ** 2)} or more."
            )
        self.control = as_array(env.today()[1])[..., 0]
        # What exercise today would earn or, where it is not allowed, the least that holding can.
        payoff, allowed = env.today()[0], env.example().exercisable
        least = payoff if allowed is None else payoff.where(allowed, contract.floor)
        self.intrinsic = as_array(least)[..., 0]
        # A large book's contracts take fewer paths, and are still far inside their tolerance.
        self.thinning = min(1 + rows // 100, 3)
        # A fixed number of paths is often a large one, and then the cheap control is wanted.
        plain = config.paths is not None and env.contract.controlled
        # Without the learned one, no weights could bring back the value that a vol's spikes carry.
        needed = env.contract.heavy_tailed and not env.market.lognormal
        self.finer = env.with_half_the_step()
        self.learned_control = needed or (
            config.control == "learned" if config.control else not plain
        )

    def holding(
        self, exercises: Decision, critic: Critic | None, rng: Generator, progress: Progress
    ) -> Estimate:
        """What the policy earns if it holds today, in units of the strike."""
        martingale = self._martingale(critic if self.learned_control else None, self.env.draws)
        default = SampleSize(
            FEWEST_PATHS // self.thinning, self.affordable(_draws(martingale)), self._stderr
        )
        # Where the time step has a bias, that takes its share of the error that was asked for.
        goal = SampleSize.of(self.config, self.strike * (1.5 if self.finer else 1), default)
        tails = self._tails(exercises, critic if martingale else None, rng)
        valued = PolicyValue(self.env, exercises, martingale, tails)
        if self.quick_paths:
            goal = SampleSize(self.quick_paths, self.quick_paths)
            valued = ValueAndGap(self.env, exercises, martingale)
        found = estimate(valued, goal, rng, progress)
        return Estimate(self.control + found.mean, found.stderr, found.paths, found.beside)

    def _tails(self, exercises: Decision, critic: Critic | None, rng: Generator) -> Tails | None:
        env = self.env
        if not env.contract.path_dependent:
            return None
        if critic is None:
            return tails_of(PolicyValue(env, exercises, None), rng)
        martingale = self._martingale(critic, min(env.draws, CURVE_DRAWS))
        return tails_of(DualValue(env, exercises, martingale), rng)

    def gap(
        self,
        exercises: Decision,
        critic: Critic | None,
        holding: Estimate,
        rng: Generator,
        progress: Progress,
    ) -> Estimate:
        """How much more the best policy could earn. Its error need be no finer than the value's."""
        if self.quick_paths:
            return holding.beside["gap"]
        martingale = self._martingale(critic, self.config.draws or self.env.gap_draws)
        wanted = np.maximum(holding.stderr, self._stderr(holding.mean - self.control))
        wanted = wanted / 2 * (1 if self.config.stderr else self.thinning)
        most = min(self.config.paths or MOST_PATHS, self.affordable(_draws(martingale)) // 4)
        goal = SampleSize(
            min(FEWEST_PATHS // 2 // self.thinning, most),
            most,
            lambda mean: np.maximum(wanted, mean / 20 * self.thinning),
        )
        return estimate(DualityGap(self.env, exercises, martingale), goal, rng, progress)

    def time_step_bias(
        self, exercises: Decision, critic: Critic | None, value: Estimate, rng: Generator
    ) -> float:
        if not (critic and self.finer):
            return 0.0
        visits = PolicyValue(self.env, exercises, None).visits
        error = StepError(self.env, self.finer, critic.value, visits)
        return time_step_bias(error, value, self.effort, rng)

    def known(self, value: Estimate, gap: Estimate | None, bias: float) -> HoldingValue:
        upper = abs(value.mean + (gap.mean if gap else 0))
        if not np.isfinite(upper + value.stderr + bias).all():
            raise RunFailed("the evaluation overflowed: prices left the range of single precision.")
        rounding = self.env.rounding * (1 + upper) * (as_array(self.env.times[-1])[..., 0] > 0)
        return HoldingValue(value, gap, rounding + bias, rounding)

    def validation_paths(self, critic: Critic | None, rng: Generator) -> ValidationPaths:
        return ValidationPaths(
            self, self._martingale(critic, min(self.env.draws, CURVE_DRAWS)), rng
        )

    def at_once(self, exercises: Decision) -> Array:
        return as_array(exercises(self.env.example()))[..., 0] > 0

    def bounds(
        self, holding: HoldingValue, at_once: Array, as_played: bool = False
    ) -> dict[str, Array]:
        """In currency. None is below what exercise today would earn, where that is allowed.

        But a value `as_played` is just what the policy earns, even if it should have exercised.
        """
        held, gap, intrinsic = holding.value, holding.gap, self.intrinsic
        value = np.where(
            at_once, intrinsic, held.mean if as_played else np.maximum(held.mean, intrinsic)
        )
        # Three standard errors cover any bias too, for a reader who has the value alone.
        error = np.hypot(held.stderr, (holding.allowance - holding.rounding) / 3)
        bounds = {"value": value, "stderr": np.where(at_once, 0, error)}
        if gap:
            upper, stderr = held.mean + gap.mean, np.hypot(held.stderr, gap.stderr)
            quantile = critical_t(min(held.paths, gap.paths) - 1)
            low = np.maximum(held.mean - quantile * held.stderr - holding.allowance, intrinsic)
            bounds |= {
                "upper": np.maximum(upper, intrinsic),
                "upper_stderr": stderr,
                "low": np.minimum(low, value),
                "high": np.maximum(upper + quantile * stderr + holding.allowance, intrinsic),
            }
        if self.env.contract.side < 0:
            bounds = _as_the_holders(bounds)
        return {name: figure * self.strike for name, figure in bounds.items()}

    def _martingale(self, critic: Critic | None, draws: int) -> Martingale | None:
        return Martingale(critic, self.env.quadrature(draws)) if critic else None

    def _stderr(self, mean: Array) -> Array:
        if self.config.stderr:
            return self.config.stderr / self.strike
        price = abs(self.control + mean)
        if isinstance(contract := self.env.contract, PathDependent):
            return default_stderr(contract, price)
        if self.env.contract.controlled:
            return 5e-6 * self.thinning * np.maximum(price, 1)
        # Without a second factor it costs little to stay well within 0.0001 of the strike.
        return np.maximum(1.5e-4 * price * (1 if self.env.noises > 1 else 0.1), 1e-5)

    def affordable(self, draws: int) -> int:
        """The most paths to draw by default, with this many successors of each state."""
        work = WORK * self.effort / self.env.contracts**0.5
        if self.env.contract.path_dependent:
            work *= PATH_DEPENDENT_WORK * min(self.env.market.assets, 30) ** 0.4
        return max(int(work / (self.env.steps * draws * self.env.cost)), 2 * FEWEST_PATHS)


def _draws(martingale: Martingale | None) -> int:
    return martingale.rule.draws if martingale else 1
