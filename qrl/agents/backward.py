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
from qrl.envs.protocol import Situation, Stopping
from qrl.numerics.network import check_loss

STORED = 2**27  # the most numbers that the training paths may hold in memory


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
            return max(round(100 * math.sqrt(env.steps)), 1024), env.draws
        return (8192 if env.steps > 20 else 16384), 16

    def train(self, env: Stopping, rng: Generator, report: Report) -> DatedPolicy:
        policy, (paths, draws) = self.untrained(env), self.sample_size(env)
        paths = self.config.paths or paths
        rule = env.quadrature(self.config.draws or draws) if env.shaping else None
        states = _backwards(env, paths, rng)
        value = env.observe(env.steps, next(states)).gain.relu()
        surprise = torch.zeros_like(value)  # the realised cash flow less the fitted value
        for t, state in zip(reversed(range(env.steps)), states, strict=True):
            seen = env.observe(t, state)
            target = surprise + (env.expect(policy.value, t, state, rule, rng) if rule else value)
            policy.regressor.fit(seen, (target - seen.base) / seen.scale, rng)
            held = policy.excess(seen)
            value, error = torch.maximum(seen.gain, held), target - held
            if self.realised:
                surprise = error * (seen.gain <= held)
            if t % math.ceil(env.steps / 25) == 0:
                loss = check_loss(float((error / seen.scale).square().mean()))
                report(Progress(1 - t / env.steps, (env.steps - t) * paths, loss))
        return policy

    def untrained(self, env: Stopping) -> DatedPolicy:
        return DatedPolicy(self.regressor(env))


def _backwards(env: Stopping, paths: int, rng: Generator) -> Iterator[Tensor]:
    """The states of one set of paths, from the last date to the first.

    If they are many, the later half is gone through first, and the earlier half is then simulated
    again from the same noise. So memory grows as the logarithm of the dates.
    """
    span = max(STORED // 4 // (paths * max(env.factors, env.noises)), 1)
    seeds = torch.randint(2**62, (math.ceil(env.steps / span),), generator=rng, device=rng.device)
    seed_of = seeds.tolist()

    def segment(index: int, state: Tensor) -> Tensor:
        source = Generator(rng.device).manual_seed(seed_of[index])
        return env.walk(index * span, min(span, env.steps - index * span), state, source)[0]

    def reverse(first: int, last: int, state: Tensor) -> Iterator[Tensor]:
        if last - first == 1:
            states = segment(first, state)
            yield from reversed(states.unbind()[: None if last == len(seeds) else -1])
            return
        middle, later = (first + last) // 2, state
        for index in range(first, middle):
            later = segment(index, later)[-1].clone()
        yield from reverse(middle, last, later)
        yield from reverse(first, middle, state)

    return reverse(0, len(seeds), env.scatter(paths, rng))
