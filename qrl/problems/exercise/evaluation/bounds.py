"""What a stopping policy earns, and a bound on how much more any policy could.

Both rest on a martingale M, which sums the surprises V(next) - E[V(next)] in a critic's value. Any
policy earns the mean of payoff - M at its stopping time. No policy earns more than the mean of the
largest payoff - M along the path (Rogers, 2002; Haugh and Kogan, 2004). That holds whatever the
critic is, because E[V(next)] is estimated without bias. A good critic only makes both tight.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Critic
from qrl.envs.protocol import mean_over
from qrl.numerics.estimates import Array, Estimate, as_array, mean_and_error
from qrl.numerics.quadrature import Quadrature
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.exercise.evaluation.sampling import Walker
from qrl.problems.tails import Tails

Decision = Callable[[Observation], Tensor]  # nonzero where the policy exercises, if it may


@dataclass(frozen=True)
class Martingale:
    critic: Critic
    rule: Quadrature
    same_noise: bool = False  # whether to draw as much noise whichever paths have ended

    def expected(self, env: ExerciseEnv, t: slice, states: Tensor, rng: Generator) -> Tensor:
        if self.same_noise:
            return mean_over(env.successors(t, states, self.rule, rng), self.critic.value)
        return env.expected(t, states, self.critic.value, self.rule, rng)


@dataclass(frozen=True)
class Segment:
    """Some paths at a run of dates, and what stopping at each would earn, less the martingale."""

    obs: Observation
    gain: Tensor
    final: bool


@dataclass(frozen=True)
class PolicyValue:
    """What the policy earns beyond the env's control, if it holds today."""

    env: ExerciseEnv
    exercises: Decision
    martingale: Martingale | None
    tails: Tails | None = None  # of the outcomes, for what the sample is likely to miss

    @property
    def chunk(self) -> int:
        return self.env.block // max(2, self.env.noises // 16) // self.env.contracts or 1

    def outcome(self, earned: Tensor, best: Tensor) -> Tensor:
        return earned

    def sample(self, paths: int, rng: Generator) -> Tensor:
        return self.along(self.segments(paths, rng), paths)

    def earned(self, paths: int, rng: Generator, start: Tensor) -> Tensor:
        """On each of some new paths from `start`, with the control."""
        return self.outcomes(self.segments(paths, rng, start), paths)[0] + self.env.today(start)[1]

    def segments(
        self, paths: int, rng: Generator, start: Tensor | None = None, noise: Tensor | None = None
    ) -> Iterator[Segment]:
        """New paths, from today's state or from `start`. Nothing in them depends on the policy."""
        env = self.env
        start = env.start(paths) if start is None else start.float().expand_as(env.start(paths))
        walker, span = Walker(env, start, rng, noise), max(self.chunk // paths, 1)
        surprise = received = start.new_zeros(start.shape[:-1])
        for first in range(0, env.steps, span):
            last = min(first + span, env.steps)
            states, _, weights = walker.walk(last - first)
            obs = env.observe(slice(first + 1, last + 1), states[1:])
            gain = obs.gain if weights is None else obs.gain * weights[1:]
            if obs.flow is not None:
                flows = obs.flow if weights is None else obs.flow * weights[1:]
                gain, received = gain + received + flows.cumsum(0) - flows, received + flows.sum(0)
            if self.martingale:
                expected = self.martingale.expected(env, slice(first, last), states[:-1], rng)
                came = self.martingale.critic.value(obs)
                if weights is not None:
                    came, expected = came * weights[1:], expected * weights[:-1]
                surprises = (came - expected).cumsum_(0).add_(surprise)
                surprise, gain = surprises[-1], gain - surprises
            yield Segment(obs, gain, last == env.steps)

    def visits(self, paths: int, rng: Generator) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """New paths at each date but the last, with weights that are zero once they stop."""
        env, span = self.env, max(self.chunk // paths, 1)
        walker = Walker(env, env.start(paths), rng)
        waiting = torch.ones_like(walker.state[..., 0])
        for first in range(0, env.steps, span):
            last = min(first + span, env.steps)
            states, _, weights = walker.walk(last - first)
            stops = self.exercises(env.observe(slice(first + 1, last + 1), states[1:])).float()
            still = torch.cat([waiting[None], 1 - stops]).cumprod_(0)
            waiting, counts = still[-1], still if weights is None else still * weights
            yield slice(first, last), states[:-1], counts[:-1]

    def outcomes(self, segments: Iterable[Segment], paths: int) -> tuple[Tensor, Tensor]:
        """Each path's outcome, and 1 if it was ever in the money."""
        start = self.env.start(paths)
        earned, paid = start.new_zeros(2, *start.shape[:-1])
        waiting, best = torch.ones_like(earned), torch.full_like(earned, -math.inf)
        for segment in segments:
            stops = self.exercises(segment.obs).float()
            # The best policy never stops early for a loss, so the bound need not look there.
            barred = segment.obs.may_exit.float().sub_(1).mul_(1e30)
            if segment.final:
                stops[-1], barred[-1] = 1, 0
            best = torch.maximum(best, barred.add_(segment.gain).amax(0))
            paid = torch.maximum(paid, segment.obs.payoff.abs().amax(0))
            still = torch.cat([waiting[None], 1 - stops]).cumprod_(0)
            earned, waiting = earned + stops.mul_(still[:-1]).mul_(segment.gain).sum(0), still[-1]
        return self.outcome(earned, best).double(), paid.sign()

    def along(self, segments: Iterable[Segment], paths: int) -> Tensor:
        outcome, in_the_money = self.outcomes(segments, paths)
        return torch.stack([outcome, outcome**2, in_the_money]).sum(-1)

    def summarise(self, sums: Array, paths: int) -> Estimate:
        (mean, error), in_the_money = mean_and_error(sums[:2], paths), sums[2]
        # Where few paths reach the money, the sample cannot show what one more of them would add.
        lucky = as_array(self.env.contract.most_beyond_control())[..., 0]
        missed = (
            self.tails.rarer_than(1 / paths) if self.tails else lucky / paths / (1 + in_the_money)
        )
        return Estimate(mean, np.hypot(error, missed), paths)


class DualityGap(PolicyValue):
    """How much more than the policy the best one could earn, if both hold today."""

    def outcome(self, earned: Tensor, best: Tensor) -> Tensor:
        return (best - earned).relu_()


class ValueAndGap(PolicyValue):
    """Both from the same paths, which halves the work where few are drawn.

    `beside` has the gap. Its error is what that of the dual value has beyond the policy's.
    """

    def outcome(self, earned: Tensor, best: Tensor) -> Tensor:
        return torch.stack([earned, best.maximum(earned)])

    def along(self, segments: Iterable[Segment], paths: int) -> Tensor:
        both, in_the_money = self.outcomes(segments, paths)
        return torch.stack([both, both**2, in_the_money.expand_as(both)]).sum(-1)

    def summarise(self, sums: Array, paths: int) -> Estimate:
        found = super().summarise(sums, paths)
        (value, dual), (error, dual_error) = found.mean, found.stderr
        gap = Estimate(dual - value, np.sqrt(np.maximum(dual_error**2 - error**2, 0)), paths)
        return Estimate(value, error, paths, {"gap": gap})


class DualValue(PolicyValue):
    """The most that any policy could earn, if it holds today."""

    def outcome(self, earned: Tensor, best: Tensor) -> Tensor:
        return best
