"""A saved policy of a problem that is played step by step. It takes the nearest step."""

import numpy as np
import torch
from torch import Tensor

from qrl.agents.protocol import Estimating
from qrl.errors import BadInput
from qrl.results.record import Result
from qrl.runs.loaded import LoadedPolicy, Parts
from qrl.runs.policies import TrainedSequential

STARTS = 100_000  # that the mean of today's estimate is taken over


class LoadedSequential(LoadedPolicy[TrainedSequential]):
    def __init__(self, learned: TrainedSequential, result: Result, device: torch.device) -> None:
        super().__init__(learned, result, device)
        self.env = env = learned.env
        self.today = env.draw(1, torch.Generator(device).manual_seed(0), False)[0]
        self.parts = env.state_parts()
        self.names = {part.name: part.width for part in self.parts}
        self.left = np.linspace(getattr(env.config, "horizon", env.steps), 0, env.steps + 1)
        self.same_time = self.left[0] / env.steps * (0.5 - 1e-9)

    @property
    def value_error(self) -> float:
        """Where today's state is random, its estimate is the mean over that."""
        states = self.env.draw(STARTS, torch.Generator(self.device).manual_seed(0), False)[0]
        with torch.no_grad():
            return float(self._estimate(0, states).mean()) - (self.result.value or 0.0)

    def _state(self, parts: Parts, count: int) -> Tensor:
        state, first = self.today.repeat(count, 1), 0
        for part in self.parts:
            if (given := parts.get(part.name)) is None and part.needed:
                raise BadInput(f"this policy observes {part.name}, so give that too.")
            if given is not None:
                if not (
                    (given >= part.low)
                    & (given <= part.high)
                    & ((given % 1 == 0) | (not part.whole))
                ).all():
                    raise BadInput(
                        f"{part.name} is outside what the policy was trained for: "
                        f"{'whole numbers from ' * part.whole}{part.low:g} to {part.high:g}."
                    )
                state[:, first : first + part.width] = given
            first += part.width
        return state

    def _act(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        state = self._state(parts, len(ahead))
        return self.env.in_market_units(state, self.env.following(self.learned.policy)(t, state))

    def _value(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        return self._estimate(t, self._state(parts, len(ahead)))

    def _estimate(self, t: int, state: Tensor) -> Tensor:
        self._need_estimates()
        env, policy = self.env, self.learned.policy
        assert isinstance(policy, Estimating)
        value = policy.holding(env.observe(t, state))
        if env.shaping:
            value = value + env.potential(t, state) - env.unavoidable(t, state)
        return -value if env.config.minimise else value

    def _features(self, t: int, ahead: Tensor, parts: Parts) -> Tensor:
        return self.env.observe(t, self._state(parts, len(ahead))).features
