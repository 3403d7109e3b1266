"""The price of a stopping policy, and an interval that holds the true price."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Generator

from qrl.agents.protocol import Critic
from qrl.config.job import MOST_PATHS, EvalConfig
from qrl.envs.american import American
from qrl.errors import BadInput
from qrl.evaluation.estimates import Estimate, Goal, estimate
from qrl.evaluation.stopping import Decision, DualityGap, Martingale, PolicyValue

FEWEST_PATHS = 1024
WORK = 8e8  # states times their cost: where the default stops, short of its standard error
GLANCE_PATHS, GLANCE_DRAWS = 512, 16

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Bounds:
    """In the currency of the strike. Without an upper bound, the last three are None."""

    value: float
    stderr: float
    paths: int
    upper: float | None = None
    upper_stderr: float | None = None
    interval: tuple[float, float] | None = None


class Evaluator:
    """Evaluates any policy on a shaped env, whatever the policy was trained on."""

    def __init__(self, env: American, strike: float, config: EvalConfig) -> None:
        self.env, self.strike, self.config = env, strike, config
        self.intrinsic, self.control = env.today()
        # A fixed number of paths is often a large one, and then the cheap control is wanted.
        plain = config.paths is not None and env.controlled
        self.learned_control = config.control == "learned" if config.control else not plain

    @property
    def needs_critic(self) -> bool:
        return self.learned_control or self.config.upper

    def holding(
        self, exercises: Decision, critic: Critic | None, rng: Generator, progress: Progress
    ) -> Estimate:
        """What the policy earns if it holds today, in units of the strike."""
        martingale = self._martingale(critic if self.learned_control else None, self.env.draws)
        estimator, paths = PolicyValue(self.env, exercises, martingale), self.config.paths
        goal = Goal(paths, paths) if paths else self._goal(martingale, self._stderr)
        found = estimate(estimator, goal, rng, progress)
        return Estimate(self.control + found.mean, found.stderr, found.paths)

    def gap(
        self,
        exercises: Decision,
        critic: Critic | None,
        holding: Estimate,
        rng: Generator,
        progress: Progress,
    ) -> Estimate:
        """How much more the best policy could earn. Its error need be no finer than the value's."""
        martingale = self._martingale(critic, self.config.draws or self.env.gap_draws)
        wanted = max(holding.stderr, self._stderr(holding.mean - self.control)) / 2
        most = min(self.config.paths or MOST_PATHS, self._affordable(martingale) // 4)
        goal = Goal(min(FEWEST_PATHS // 2, most), most, lambda mean: max(wanted, mean / 20))
        return estimate(DualityGap(self.env, exercises, martingale), goal, rng, progress)

    def glance(self, exercises: Decision, critic: Critic | None, rng: Generator) -> Bounds:
        """A quick value, for the learning curve."""
        martingale = self._martingale(critic, min(self.env.draws, GLANCE_DRAWS))
        goal = Goal(GLANCE_PATHS, GLANCE_PATHS)
        found = estimate(PolicyValue(self.env, exercises, martingale), goal, rng, lambda _: None)
        value = self.intrinsic if self.at_once(exercises) else self.control + found.mean
        return Bounds(value * self.strike, found.stderr * self.strike, found.paths)

    def at_once(self, exercises: Decision) -> bool:
        return bool(exercises(self.env.example()))

    def bounds(self, exercises: Decision, holding: Estimate, gap: Estimate | None) -> Bounds:
        """Exercising today is always possible, so nothing here is below the intrinsic value."""
        strike, intrinsic = self.strike, self.intrinsic
        value, stderr = max(holding.mean, intrinsic), holding.stderr
        if self.at_once(exercises):
            value, stderr = intrinsic, 0.0
        if gap is None:
            return Bounds(value * strike, stderr * strike, holding.paths)
        upper, upper_stderr = holding.mean + gap.mean, math.hypot(holding.stderr, gap.stderr)
        quantile = _student_975(min(holding.paths, gap.paths) - 1)
        allowance = self.env.precision(max(upper, 0))
        low = max(holding.mean - quantile * holding.stderr - allowance, intrinsic)
        high = max(upper + quantile * upper_stderr + allowance, intrinsic)
        return Bounds(
            value=value * strike,
            stderr=stderr * strike,
            paths=holding.paths,
            upper=max(upper, intrinsic) * strike,
            upper_stderr=upper_stderr * strike,
            interval=(min(low, value) * strike, high * strike),
        )

    def _martingale(self, critic: Critic | None, draws: int) -> Martingale | None:
        return Martingale(critic, self.env.quadrature(draws)) if critic else None

    def _stderr(self, mean: float) -> float:
        if self.config.stderr:
            return self.config.stderr / self.strike
        price = self.control + mean
        return 5e-6 * max(price, 1) if self.env.controlled else max(1.5e-4 * price, 1e-5)

    def _affordable(self, martingale: Martingale | None) -> int:
        draws = martingale.rule.draws if martingale else 1
        return max(int(WORK / (self.env.steps * draws * self.env.cost)), 2 * FEWEST_PATHS)

    def _goal(self, martingale: Martingale | None, stderr: Callable[[float], float]) -> Goal:
        if not self.config.stderr:
            return Goal(FEWEST_PATHS, self._affordable(martingale), stderr)

        def refuse(paths: float) -> None:
            raise BadInput(
                f"eval.stderr={self.config.stderr:g} would take about {paths:.1e} paths, "
                f"and the limit is {MOST_PATHS:,}."
            )

        return Goal(FEWEST_PATHS, MOST_PATHS, stderr, refuse)


def _student_975(freedom: int) -> float:
    """The 97.5% point of Student's t, never more than 1% too low."""
    return 1.96 + 2.4 / freedom + 3 / freedom**2 + 5.4 / freedom**3
