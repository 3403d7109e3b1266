"""Backward induction on simulated paths: what lsm and fqi share."""

import math
from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import InPlaceTensors, Progress, TrainingMonitor
from qrl.agents.regressors import Regressor, Splines
from qrl.agents.rewinding import backwards
from qrl.config.agents import RegressionConfig
from qrl.envs.protocol import Stopping, StoppingObservation, mean_over
from qrl.numerics.network import check_loss


@dataclass(frozen=True)
class DatedPolicy:
    """Exercise where the payoff beats the value of holding, as fitted for that date."""

    regressor: Regressor

    def excess(self, obs: StoppingObservation) -> Tensor:
        """The value of holding less the env's control, which holding to the end would earn."""
        excess = torch.addcmul(obs.base, self.regressor(obs), obs.scale)
        if obs.limits is None:
            return excess.clamp_min_(obs.floor)
        return excess.clamp_(*obs.limits.unbind(-1))

    def value(self, obs: StoppingObservation) -> Tensor:
        return torch.maximum(obs.exercise_value, self.excess(obs))

    def holding(self, obs: StoppingObservation) -> Tensor:
        return self.excess(obs) - obs.base

    def act(self, obs: StoppingObservation) -> Tensor:
        return (obs.exercise_value > self.excess(obs)).long()

    def tensors(self) -> dict[str, Tensor]:
        return self.regressor.tensors()


@dataclass(frozen=True)
class BackwardInduction(ABC):
    """Fit the value of holding at each date, from the last to the first.

    The target is the next date's fitted value or, if `realised`, the cash flow that the path goes
    on to earn. With shaping, the next fitted value is averaged over several successors. For
    realised cash flows that is a control variate: it takes out noise, and leaves their mean.
    """

    realised: ClassVar[bool]

    config: RegressionConfig

    def resolved(self, env: Stopping, effort: float) -> RegressionConfig:
        paths, draws = self.sample_size(env)
        return self.config.filled(
            paths=self.config.paths_for(env.steps, 2) or max(round(paths * effort), 64),
            draws=draws if env.shaping else None,
            cells=self.cells(env),
        )

    def cells(self, env: Stopping) -> int | None:
        """Cells about as wide as one step's move, where targets are quiet enough to show them."""
        terms = env.example().terms
        if not env.shaping:
            return 24 if env.one_factor else 10
        if terms is None or env.one_factor:
            return max(round(7 * math.sqrt(env.steps)), 40)
        return 24 if terms.shape[-1] < 6 else 8

    def regressor(self, env: Stopping, config: RegressionConfig) -> Regressor:
        """A blank regressor, given the resolved config."""
        assert config.cells
        return Splines(env, config.cells, 0.01 if env.shaping else 1.0)

    def sample_size(self, env: Stopping) -> tuple[int, int]:
        """The paths, and the successors of each state, that suit the problem."""
        if not env.shaping:
            return 100_000, 0
        if env.one_factor:
            terms, lighter = env.example().terms, 2 if env.contracts > 1 else 1
            cases = 1 if terms is None else 2 * terms.shape[-1]
            return max(round(90 * math.sqrt(env.steps)), 600) * cases // lighter, env.draws
        return (8192 if env.steps > 20 else 16384), 16

    def together(self, env: Stopping) -> int:
        paths, draws = self.sample_size(env)
        paths, draws = self.config.paths or paths, self.config.draws or draws
        return max(2 * env.block // (paths * max(draws, 8)), 1)

    @torch.no_grad()
    def train(self, env: Stopping, rng: Generator, monitor: TrainingMonitor) -> DatedPolicy:
        config = self.resolved(env, monitor.effort)
        policy, paths = DatedPolicy(self.regressor(env, config)), config.paths
        assert paths
        rule = env.quadrature(config.draws) if env.shaping and config.draws else None
        # The next fitted value, and the realised cash flow less that.
        carried = torch.zeros(2, *env.example().coordinate.shape[:-1], paths, device=env.device)
        kept = InPlaceTensors(policy.tensors() | policy.regressor.scratch() | {"carried": carried})
        # Where no target comes from a path's own next state, paths need only cover the states.
        widely = rule is not None and not self.realised
        runs = backwards(env, paths, rule.draws if rule else 1, rng, widely)
        for dates, states in monitor.dates(runs, rng, kept):
            value, surprise = carried
            if dates.stop == env.steps:
                last = env.observe(env.steps, states[-1])
                value = last.gain.clamp_min(last.floor)
            # Whatever does not depend on a later fit is worked out for many dates at once.
            block = env.observe(dates, states[:-1])
            fit = policy.regressor.prepare(block, rng)
            ahead = env.successors(dates, states[:-1], rule, rng) if rule else None
            drawn = list(ahead) if ahead and len(states) > 2 else ahead
            for t in reversed(range(dates.start, dates.stop)):
                obs, index = block.at(t), block.index(t)
                if drawn:
                    draws_at = ((after.at(t + 1), weights[:, index]) for after, weights in drawn)
                    value = mean_over(draws_at, policy.value)
                target, gain = value + surprise, obs.exercise_value
                if obs.flow is not None:
                    target += obs.flow
                if obs.alive is not None:
                    target = target.where(obs.alive, obs.base)
                fit(t, scaled := (target - obs.base) / obs.scale)
                held = policy.excess(obs)
                value, error = torch.maximum(gain, held), target - held
                if self.realised:
                    surprise = error * (gain <= held)
                if t % math.ceil(env.steps / 12) == 0:
                    loss = float((error / obs.scale).square().mean())
                    # Rare payments can dwarf the scale. A fit that misses them has not diverged.
                    check_loss(loss / max(float(scaled.square().mean()), 1))
                    monitor.report(Progress(1 - t / env.steps, (env.steps - t) * paths, loss))
            carried.copy_(torch.stack([value, surprise]))
        return policy

    def untrained(self, env: Stopping) -> DatedPolicy:
        return DatedPolicy(self.regressor(env, self.resolved(env, 1.0)))
