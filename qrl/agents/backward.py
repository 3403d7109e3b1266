"""Backward induction on simulated paths: what lsm and fqi share."""

import math
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Progress, Report
from qrl.agents.regressors import Regressor, Splines
from qrl.config.agents import RegressionConfig
from qrl.envs.protocol import Situation, Stopping, mean_over
from qrl.numerics.network import check_loss

STORED = 2**25  # the most numbers that the training paths may hold in memory


@dataclass(frozen=True)
class DatedPolicy:
    """Exercise where the payoff beats the value of holding, as fitted for that date."""

    regressor: Regressor

    def excess(self, seen: Situation) -> Tensor:
        """The value of holding less the env's control, which holding to the end would earn."""
        return torch.addcmul(seen.base, self.regressor(seen), seen.scale).relu_()

    def value(self, seen: Situation) -> Tensor:
        return torch.maximum(seen.gain, self.excess(seen))

    def holding(self, seen: Situation) -> Tensor:
        return self.excess(seen) - seen.base

    def act(self, seen: Situation) -> Tensor:
        return (seen.gain > self.excess(seen)).long()

    def tensors(self) -> dict[str, Tensor]:
        return self.regressor.tensors()


@dataclass(frozen=True)
class BackwardInduction(ABC):
    """Fit the value of holding at each date, from the last to the first.

    The target is the next date's fitted value or, if `realised`, the cash flow that the path goes
    on to earn. With shaping, the next fitted value is averaged over several successors. For
    realised cash flows that is a control variate: it takes out noise, and leaves their mean.
    """

    needs: ClassVar[type] = Stopping
    realised: ClassVar[bool]

    config: RegressionConfig

    def regressor(self, env: Stopping) -> Regressor:
        # Cells about as wide as one step's move, where the targets are quiet enough to show them.
        terms = env.example().terms
        if not env.shaping:
            cells = 24 if terms is None else 10
        elif terms is None:
            cells = max(round(7 * math.sqrt(env.steps)), 40)
        else:
            cells = 24 if terms.shape[-1] < 6 else 8
        return Splines(env, self.config.cells or cells, 0.01 if env.shaping else 1.0)

    def sample_size(self, env: Stopping) -> tuple[int, int]:
        """The paths, and the successors of each state, that suit the problem."""
        if not env.shaping:
            return 100_000, 0
        if env.example().terms is None:
            return max(round(90 * math.sqrt(env.steps)), 600), env.draws
        return (8192 if env.steps > 20 else 16384), 16

    def train(self, env: Stopping, rng: Generator, report: Report) -> DatedPolicy:
        policy, (paths, draws) = self.untrained(env), self.sample_size(env)
        paths = self.config.paths or paths
        rule = env.quadrature(self.config.draws or draws) if env.shaping else None
        value = surprise = None  # the next fitted value, and the realised cash flow less that
        for dates, states in _backwards(env, paths, rule.draws if rule else 1, rng):
            if value is None or surprise is None:
                value = env.observe(env.steps, states[-1]).gain.relu()
                surprise = torch.zeros_like(value)
            # Whatever does not depend on a later fit is worked out for many dates at once.
            block = env.observe(dates, states[:-1])
            fit = policy.regressor.prepare(block, rng)
            ahead = env.successors(dates, states[:-1], rule, rng) if rule else None
            kept = list(ahead) if ahead and len(states) > 2 else ahead
            for t in reversed(range(dates.start, dates.stop)):
                seen, index = block.at(t), block.index(t)
                if kept:
                    draws_at = ((after.at(t + 1), weights[:, index]) for after, weights in kept)
                    value = mean_over(draws_at, policy.value)
                target, gain = value + surprise, seen.gain
                fit(t, (target - seen.base) / seen.scale)
                held = policy.excess(seen)
                value, error = torch.maximum(gain, held), target - held
                if self.realised:
                    surprise = error * (gain <= held)
                if t % math.ceil(env.steps / 25) == 0:
                    loss = check_loss(float((error / seen.scale).square().mean()))
                    report(Progress(1 - t / env.steps, (env.steps - t) * paths, loss))
        return policy

    def untrained(self, env: Stopping) -> DatedPolicy:
        return DatedPolicy(self.regressor(env))


def _backwards(
    env: Stopping, paths: int, draws: int, rng: Generator
) -> Iterator[tuple[slice, Tensor]]:
    """Runs of dates from the last to the first, with the states at them and at the date after.

    If the paths are too many to store, their later half is gone through first, and the earlier half
    is then simulated again from the same noise. So memory grows as the logarithm of the dates.
    """
    span = max(STORED // (paths * max(env.factors, env.noises)), 1)
    together = max(env.block // (paths * max(draws, 8)), 1)
    seeds = torch.randint(2**62, (math.ceil(env.steps / span),), generator=rng, device=rng.device)
    seed_of = seeds.tolist()

    def segment(index: int, state: Tensor) -> Tensor:
        source = Generator(rng.device).manual_seed(seed_of[index])
        return env.walk(index * span, min(span, env.steps - index * span), state, source)[0]

    def reverse(first: int, last: int, state: Tensor) -> Iterator[tuple[slice, Tensor]]:
        if last - first == 1:
            states = segment(first, state)
            for start in reversed(range(0, len(states) - 1, together)):
                run, date = states[start : start + together + 1], first * span + start
                yield slice(date, date + len(run) - 1), run
            return
        middle, later = (first + last) // 2, state
        for index in range(first, middle):
            later = segment(index, later)[-1].clone()
        yield from reverse(middle, last, later)
        yield from reverse(first, middle, state)

    return reverse(0, len(seeds), env.scatter(paths, rng))
