"""The exercise problem a step at a time, for learners that know nothing of exits."""

import torch
from torch import Generator, Tensor

from qrl.contracts.protocol import Contract, ContractObservation, Dates
from qrl.envs.contract_paths import ContractPaths
from qrl.envs.sequential import Rewards, Sequential
from qrl.problems.exercise.schema import ExerciseProblem


class StoppingGame(Sequential):
    """The state is (1 until exercise, the contract's state). Action 0 holds, and 1 exercises.

    On a date that allows no exercise, both hold. Holding at the last step earns the payoff at
    expiry. Rewards are in today's currency.
    """

    actions, holding = 2, "options held"

    def __init__(
        self,
        problem: ExerciseProblem,
        env: ContractPaths[ContractObservation[Contract]],
        unit: float,
    ) -> None:
        super().__init__(problem, env.device, env.steps)
        self.env, self.unit = env, unit

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        market = self.env.exploring_starts(paths, rng) if training else self.env.start(paths)
        state = torch.cat([torch.ones_like(market[:, :1]), market], -1)
        return state, self.env.noise(self.steps, market, rng)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        return list(self.env.observe(t, state[..., 1:]).features.unbind(-1))

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        return self.env.observe(t, state[..., 1:]).scale * self.unit

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return self.env.observe(t, state[..., 1:]).allowed(action).float()

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        held = state[..., :1] * (1 - order[..., None])
        return torch.cat([held, self.env.advance(t, state[..., 1:], noise)], -1)

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        obs = self.env.observe(t, state[..., 1:])
        now = obs.payoff.where(order > 0, 0 if obs.flow is None else obs.flow) * state[..., 0]
        last = self.env.observe(self.steps, after[..., 1:]).payoff * after[..., 0]
        ahead = self.env.observe(t, after[..., 1:]).flow
        if (
            obs.flow is not None and ahead is not None
        ):  # each is paid with the step that leads to it
            now = (
                now - obs.flow * state[..., 0] + (ahead * after[..., 0]).where(self.left[t] > 1, 0)
            )
            now += (
                self.env.contract.today(self.env.contract.initial)[1]
                .float()
                .where(self.left[t] == self.steps, 0)
            )
        return Rewards((now + last.where(self.left[t] == 1, 0)) * self.unit)

    def over(self, state: Tensor) -> Tensor:
        alive = self.env.observe(0, state[..., 1:]).alive
        return state[..., 0] == 0 if alive is None else (state[..., 0] == 0) | ~alive
