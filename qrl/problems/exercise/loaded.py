"""A saved exercise policy.

Between two of its dates it exercises only where it would on both, and its value is between.
"""

from typing import cast

import torch
from torch import Tensor

from qrl.agents.protocol import Estimating
from qrl.numerics.estimates import as_array
from qrl.problems.exercise.env import Observation
from qrl.problems.exercise.pricer import TrainedExerciser, exercises
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.named_states import market_states, names_of, with_named_memory
from qrl.problems.now import SAME_DAY, refuse_unknown_states
from qrl.results.record import Result
from qrl.runs.loaded import LoadedPolicy, Parts


class LoadedExerciser(LoadedPolicy[TrainedExerciser]):
    decides_at_the_end = True

    def __init__(self, learned: TrainedExerciser, result: Result, device: torch.device) -> None:
        super().__init__(learned, result, device)
        self.env, self.contract, self.problem = (
            learned.env,
            learned.env.contract,
            cast(ExerciseProblem, learned.spec),
        )
        self.names, self.left = (
            names_of(self.problem, self.contract),
            as_array(self.contract.left)[:, 0],
        )
        self.same_time = min(SAME_DAY, self.left[0] / self.env.steps / 50)

    def _state(self, t: int, parts: Parts, count: int) -> Tensor:
        market = market_states(self.problem, self.contract, parts, count)
        state = with_named_memory(self.contract, market, parts)
        unit = self.problem.env.price_unit(self.problem.simulator)
        refuse_unknown_states(self.contract, t, state, unit, self.left[t], "")
        return state

    def _before(self, t: int, ahead: Tensor) -> int | None:
        """The earlier date, if any states lie after it, and no dividend has moved them since."""
        cash = self.contract.timeline.cash
        return t - 1 if ahead.any() and not (cash is not None and cash[t - 1] > 0) else None

    def _open_between(self, t: int) -> bool:
        return self.problem.env.allows_exercise(
            self.left[0] - (self.left[t - 1] + self.left[t]) / 2
        )

    def _act(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        state = self._state(t, parts, len(ahead))
        obs = self.env.observe(t, state)
        stops = obs.payoff > 0 if t == self.env.steps else exercises(self.learned, obs) > 0
        if ahead.any() and not self._open_between(t):
            return torch.zeros_like(stops)
        if (before := self._before(t, ahead)) is not None:
            stops &= exercises(self.learned, self.env.observe(before, state)) > 0
        return stops

    def _holding(self, obs: Observation) -> Tensor:
        assert isinstance(self.learned.policy, Estimating)
        hold = self.learned.policy.holding(obs) + (obs.payoff - obs.gain + obs.base)
        return hold.clamp_min(obs.floor) / obs.discount

    def _value(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        self._need_estimates()
        state = self._state(t, parts, len(ahead))
        obs = self.env.observe(t, state)
        payoff = value = obs.payoff / obs.discount
        if t < self.env.steps:
            value = self._holding(obs)
            value = value.maximum(payoff).where(obs.exercise_value > -torch.inf, value)
        if (before := self._before(t, ahead)) is not None:
            value = value.lerp(self._holding(self.env.observe(before, state)), ahead)
            if self._open_between(t):
                value = value.maximum(payoff)
        return value.double() * (self.contract.side * float(self.env.unit))

    def _features(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        return self.env.observe(t, self._state(t, parts, len(ahead))).features
