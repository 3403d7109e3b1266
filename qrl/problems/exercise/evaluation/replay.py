"""Paths that are replayed from the same noise in a bumped market, and stopped where they were.

Near the best policy, the change in the stopping date is of second order (the envelope theorem),
and leaving it out takes away nearly all the noise. That gives the sensitivities to the model's
parameters, and to each of many assets.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.numerics.estimates import Array, Estimate, as_array, mean_and_error
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.exercise.evaluation.bounds import Decision
from qrl.problems.exercise.evaluation.sampling import Walker
from qrl.simulators.gbm import Gbm


class Replay:
    """Pairs of fresh paths, each the other's mirror image unless the paths are weighted."""

    def __init__(self, env: ExerciseEnv, pairs: int, rng: Generator) -> None:
        self.env, self.pairs, self.weights = env, pairs, None
        if env.contract.heavy_tailed:
            _, noise, self.weights = Walker(env, env.start(2 * pairs), rng).walk(env.steps)
        else:
            noise = env.noise(env.steps, env.start(pairs), rng)
            noise = torch.cat([noise, -noise], -2)
        axes = [torch.arange(n, device=env.device) for n in noise.shape[1:-1]]
        *self.contracts, self.each_path = torch.meshgrid(*axes, indexing="ij")
        # At a constant vol, one step reaches any date, so no bumped path need be built.
        flat = isinstance(env.market, Gbm) and env.market.term is None
        self.direct = flat and env.contract.path_independent
        if self.direct:
            noise.mul_(env.contract.dt.sqrt().float()[..., None]).cumsum_(0)
            noise /= env.times[1:].sqrt().clamp_min(1e-12).float()[..., None]
        self.noise = noise

    def _jump(self, env: ExerciseEnv, noise: Tensor, times: Tensor) -> Tensor:
        """The states at these times, each reached from today in one step."""
        return env.market.step(env.times[0], times, env.contract.initial.float(), noise).packed

    def _path(self, env: ExerciseEnv) -> Tensor:
        """The states after today."""
        if self.direct:
            return self._jump(env, self.noise, env.times[1:])
        return env.path(0, env.start(2 * self.pairs), self.noise)[1:]

    def stopping_dates(self, exercises: Decision) -> Tensor:
        env = self.env
        stops = exercises(env.observe(slice(1, env.steps + 1), self._path(env)))
        left = torch.arange(env.steps - 1, -1, -1, device=env.device)
        return env.steps - (stops * left.view(-1, *[1] * (stops.ndim - 1))).amax(0)

    def stopped(self, env: ExerciseEnv, at: Tensor) -> tuple[Observation, Tensor]:
        """Each path at its own date, in the market of `env`, and its gain."""
        steps = (at - 1, *self.contracts, self.each_path)
        dates: Any = (at, *self.contracts, 0)
        if self.direct:
            obs = env.observe(dates, self._jump(env, self.noise[steps], env.times[dates]))
        else:
            obs = env.observe(dates, self._path(env)[steps])
        return obs, obs.gain * self.weight(at)

    def weight(self, at: Tensor) -> Tensor:
        if self.weights is None:
            return self.noise.new_ones(at.shape)
        return self.weights[at, *self.contracts, self.each_path]


def _chunk(env: ExerciseEnv) -> int:
    return max(env.block // (env.steps * env.contracts * max(env.noises, env.factors)), 16)


@dataclass(frozen=True)
class Bump:
    """The problem with a parameter lowered and raised by `size`."""

    down: ExerciseEnv
    up: ExerciseEnv
    size: Tensor


@dataclass(frozen=True)
class Replayed:
    """The slope in each bump, and then any that the contract gives for each of several assets."""

    env: ExerciseEnv
    exercises: Decision
    bumps: list[Bump]

    @property
    def chunk(self) -> int:
        return _chunk(self.env)

    def sample(self, pairs: int, rng: Generator) -> Tensor:
        env, replay = self.env, Replay(self.env, pairs, rng)
        at = replay.stopping_dates(self.exercises)

        def earned(bumped: ExerciseEnv) -> Tensor:
            return replay.stopped(bumped, at)[1] + bumped.today()[1]

        slopes = [(earned(bump.up) - earned(bump.down)) / (2 * bump.size) for bump in self.bumps]
        obs = replay.stopped(env, at)[0]
        if (
            env.market.assets > 1
            and (own := env.contract.payoff_slopes(obs.t, obs.state)) is not None
        ):
            slopes += (own * replay.weight(at)[..., None]).double().unbind(-1)
        rows = torch.stack([*slopes, (obs.payoff != 0).double()]).unflatten(-1, (2, pairs)).mean(-2)
        return torch.stack([rows.sum(-1), rows.square().sum(-1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        # Where few paths reach the money, the sample cannot show what one more of them would add.
        years = as_array(self.env.times[-1])[..., 0]
        lucky = 2 * np.maximum(years, years**0.5) / paths / (1 + sums[0, -1])
        mean, error = mean_and_error(sums[:, :-1], paths)
        return Estimate(mean, np.hypot(error, lucky), paths)


@dataclass(frozen=True)
class Timing:
    """The chance of exercise before expiry, and the mean time of exercise where there is any."""

    env: ExerciseEnv
    exercises: Decision

    @property
    def chunk(self) -> int:
        return _chunk(self.env)

    def sample(self, paths: int, rng: Generator) -> Tensor:
        env = self.env
        obs = env.observe(slice(0, env.steps + 1), env.walk(0, env.steps, env.start(paths), rng)[0])
        stops = self.exercises(obs).bool()
        stops[0], stops[-1] = False, obs.payoff[-1] > 0
        used = stops.any(0)
        time = env.times.where(stops, env.times[-1]).amin(0)
        rows = torch.stack([used.double(), time * used, (time < env.times[-1]).double()])
        return torch.stack([rows.sum(-1), rows.square().sum(-1)])

    def summarise(self, sums: Array, paths: int) -> Estimate:
        time = mean_and_error(sums[:, 1], np.maximum(sums[0, 0], 1))
        return Estimate(*mean_and_error(sums[:, 2], paths), paths, {"time": time})
