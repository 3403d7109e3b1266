"""The Greeks of a contract with barriers, digital payments or memory.

A bump changes which paths cross a barrier, so no path can be replayed to its old stopping date.
Every Greek instead values the same decision rule again, on the same noise. The rule and today's
terms stay as they are, S0 among them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Critic
from qrl.contracts.path_dependent import PathDependent
from qrl.envs.protocol import StoppingObservation
from qrl.numerics.estimates import Array, Progress, SampleSize, estimate
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.evaluation.bounds import Martingale, PolicyValue
from qrl.problems.exercise.evaluation.greeks import (
    STENCILS,
    TOLERANCES,
    Figure,
    Figures,
    Greeks,
    Revalued,
    Valuer,
    each_contract,
)
from qrl.problems.exercise.evaluation.whole_paths import FEWEST_GROUPS, WholePaths

# Larger bumps than a vanilla's, since a jump adds noise as one over the root of the bump.
VOL_BUMP = 0.06  # as a share of the vol
RATE_BUMP = 0.05  # over the contract's life, as a share of the log price's deviation
DRAWS = 32  # the most successors of each state in a revaluation
MORE_WORK = 8  # times a vanilla's, as no closed form takes out any noise
DELTA_TOLERANCE = 0.01  # as a share of it
FEWEST_PATHS = 64
SIDES = (-2, -1, 1, 2)  # the bumps that a slope is taken from


@dataclass(frozen=True)
class Transferred:
    """A critic in a bumped market. It decides as in its own, and discounts as the new one does."""

    critic: Critic
    home: ExerciseEnv
    market: ExerciseEnv

    def act(self, obs: StoppingObservation) -> Tensor:
        return self.critic.act(self.home.observe(obs.t, obs.state))

    def value(self, obs: StoppingObservation) -> Tensor:
        own, there = (env.observe(obs.t, obs.state) for env in (self.home, self.market))
        assert own.flow is not None
        return own.flow.lerp(self.critic.value(own), there.discount / own.discount)


class PathGreeks(Greeks):
    """With no critic, the contract has no right to decide."""

    def _valuer(self, env: ExerciseEnv) -> Valuer:
        if self.critic is None:
            return WholePaths.of(env, MORE_WORK * self.most // len(SIDES))
        critic = self.critic if env is self.env else Transferred(self.critic, self.env, env)
        rule = env.quadrature(min(env.draws, DRAWS))
        return PolicyValue(env, critic.act, Martingale(critic, rule, same_noise=True))

    def _paths(self, valuations: int) -> tuple[int, int]:
        valuer = self._valuer(self.env)
        if isinstance(valuer, WholePaths):
            return FEWEST_GROUPS, MORE_WORK * self.most // (valuations * valuer.rule.draws)
        most = MORE_WORK * self.most // (valuations * min(self.env.draws, DRAWS))
        return min(max(most, FEWEST_PATHS), 8 * FEWEST_PATHS), most

    def _wanted(self, name: str, mean: Array) -> Array:
        """A share of the Greek itself, or of what one would be for cash flows of this size."""
        assert isinstance(self.env.contract, PathDependent)
        width, years = each_contract(self.env.contract.width), each_contract(self.maturity)
        usual = {
            "delta": 1 / width,
            "gamma": width**-2,
            "vega": years**0.5 / width,
            "rho": years / width,
        }
        if name not in usual:
            return np.inf
        size = np.maximum(abs(mean), self.env.contract.noise_size * usual[name] / 4)
        return TOLERANCES.get(name, DELTA_TOLERANCE) / 3 * size

    def _spot_bump(self) -> Tensor:
        assert isinstance(self.env.contract, PathDependent)
        return self.env.contract.smooth_within(super()._spot_bump())

    def _replayed(self, names: list[str], rng: Generator, progress: Progress) -> Figures:
        env, market, today = self.env, self.env.market, self.env.contract.initial
        assert isinstance(env.contract, PathDependent)
        years, width = each_contract(self.maturity), each_contract(env.contract.width)
        # Decisions that lose the gap tilt a slope as its root does: see Greeks._replayed.
        tilt = np.sqrt(2 * self.gap * (env.contract.noise_size / 4 + self.gap))
        carry = np.clip(abs(each_contract(market.rates.until(self.maturity))), 5e-3, width)

        def slope(name: str, size: Tensor, at: Callable[[Tensor], ExerciseEnv]) -> Figure:
            bumped = [at(side * size) for side in SIDES]
            valuations = [(self._valuer(each), each.contract.initial.packed) for each in bumped]
            return self._slope(name, valuations, size, rng, progress)

        figures = {}
        if "vega" in names:
            size = VOL_BUMP * (self.deviation / self.maturity.sqrt()).clamp_min(1e-3)
            vega = slope("vega", size, lambda by: env.on(market.more_volatile(by)))
            figures["vega"] = vega.with_bias(2 * tilt * years**0.5 / width)
        if "rho" in names:
            size = RATE_BUMP * env.contract.width.double().clamp_max(0.4) / self.maturity
            rho = slope("rho", size, lambda by: env.on(market.with_higher_rates(by)))
            figures["rho"] = rho.with_bias(tilt * years / carry)
        if "delta" in names:
            size, valuer, deltas = self._spot_bump(), self._valuer(env), []
            for direction in torch.eye(market.assets, device=env.device):
                starts = [(valuer, today.shifted(side * size * direction).packed) for side in SIDES]
                deltas.append(self._slope("delta", starts, size, rng, progress))
            each = Figure(*map(np.stack, zip(*deltas, strict=True)))
            figures["delta"] = each.with_bias(self.gap / each_contract(size) / market.assets**0.5)
        return figures

    def _slope(
        self,
        name: str,
        valuations: list[tuple[Valuer, Tensor]],
        size: Tensor,
        rng: Generator,
        progress: Progress,
    ) -> Figure:
        """From four bumps. How far the inner two alone would miss it is allowed for."""
        stencils = size.new_tensor([[row[side + 2] for side in SIDES] for row in STENCILS[1::2]])
        shared = self.env.market.assets if name == "delta" else 1
        goal = SampleSize(
            *self._paths(len(SIDES) * max(shared, 2)),
            lambda mean: np.array([self._wanted(name, mean[0]), np.inf]),
        )
        found = estimate(Revalued(valuations, stencils[..., None] / size), goal, rng, progress)
        rounding = 2**-24 * (1 + self.value) / each_contract(size)
        return Figure(found.mean[0], found.stderr[0]).with_bias(abs(found.mean[1]) + rounding)
