"""The American option a step at a time, for learners that know nothing of exits."""

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.envs.protocol import Dates
from qrl.envs.sequential import Rewards, Sequential
from qrl.problems.exercise.env import ExerciseEnv


class StoppingGame(Sequential):
    """The state is (1 until exercise, the market's state). Action 0 holds, and 1 exercises.

    Holding at the last step earns the payoff at expiry. Rewards are in today's currency.
    """

    actions, holding = 2, "options held"

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__(problem, device)
        self.option = ExerciseEnv.build(problem, device)
        self.steps = self.option.steps
        self.left = torch.arange(self.steps, -1, -1, device=device).float()[:, None]

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        market = self.option.exploring_starts(paths, rng) if training else self.option.start(paths)
        state = torch.cat([torch.ones_like(market[:, :1]), market], -1)
        return state, self.option.noise(self.steps, market, rng)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        return list(self.option.observe(t, state[..., 1:]).features.unbind(-1))

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        return self.option.observe(t, state[..., 1:]).scale * self.config.strike

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return action.float()

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        held = state[..., :1] * (1 - order[..., None])
        return torch.cat([held, self.option.advance(t, state[..., 1:], noise)], -1)

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        now = self.option.observe(t, state[..., 1:]).payoff * state[..., 0] * order
        last = self.option.observe(self.steps, after[..., 1:]).payoff * after[..., 0]
        return Rewards((now + last * (self.left[t] == 1)) * self.config.strike)

    def over(self, state: Tensor) -> Tensor:
        return state[..., 0] == 0
