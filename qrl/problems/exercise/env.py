"""End a contract for its payoff, or let it go on, at each of its dates.

The env knows no particular contract. It steps the contract through its market, and shows learners
what the contract makes of each state.
"""

import math
from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Generator, Tensor

from qrl.config.options import PAYOFFS
from qrl.contracts.cash_dividends import CashDividendOption
from qrl.contracts.option import Option
from qrl.contracts.protocol import Contract, ContractObservation, Dates, Timeline
from qrl.envs.contract_paths import ContractPaths, market_of
from qrl.envs.protocol import Behaviour, Episodes, mean_over
from qrl.numerics.blocks import drawn_ahead
from qrl.problems.exercise.game import StoppingGame
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.simulators.gbm import Gbm
from qrl.simulators.protocol import Simulator

Observation = ContractObservation[Contract]

REWARD_DRAWS = 16  # successors that the mean change in a potential is taken over


class ExerciseEnv(ContractPaths[Observation]):
    actions = 1  # to hold; exercise is the exit
    continuous = False
    gamma = 1.0  # rewards are already discounted to today
    credit_horizon = 2.5
    min_batch = 4
    # The exit's reward is known, so no early favourite can crowd out a better action.
    lr_scale, entropy_scale = 3.0, 0.05
    cells: int | None = None

    def __init__(self, contract: Contract) -> None:
        super().__init__(contract)
        self.shaping = contract.shaping

    @classmethod
    def build(cls, problem: ExerciseProblem, device: torch.device) -> "ExerciseEnv":
        return cls.stack([problem], device)

    @classmethod
    def stack(cls, problems: Sequence[ExerciseProblem], device: torch.device) -> "ExerciseEnv":
        """Several contracts lie along a leading axis. They share a payoff, and are under gbm."""
        config, markets = problems[0].env, [market_of(problem, device) for problem in problems]
        market = Gbm.stack(cast(list[Gbm], markets)) if len(problems) > 1 else markets[0]
        schedules = [problem.env.schedule(problem.simulator) for problem in problems]
        timeline = Timeline.of(schedules, [problem.env.strike for problem in problems], device)
        option = Option if timeline.cash is None else CashDividendOption
        contract = PAYOFFS[config.payoff].contract or option
        return cls(contract(config, market, timeline, config.shaping))

    def view(self, need: str) -> "ExerciseEnv":
        return self

    def step_by_step(self, problem: ExerciseProblem) -> StoppingGame:
        return StoppingGame(problem, self)

    def shaped(self) -> "ExerciseEnv":
        """The same problem with shaping on, as the evaluator uses it."""
        return self if self.shaping else self.on(self.market)

    def on(self, market: Simulator) -> "ExerciseEnv":
        """The same contract on another market, with shaping on."""
        return ExerciseEnv(self.contract.on(market))

    @property
    def effort(self) -> float:
        # More where there is more to lose by exercising a little early or late, or more dates to
        # carry a value through, or curves that bend the exercise boundary, or no shaping. Less
        # where each transition is dear.
        contract = self.contract
        at_stake = float(contract.premium.max() * contract.width.max().clamp(0.4, 1)) / 0.02
        effort = max(min(at_stake, 16) ** 0.5, self.steps / 250, 1)
        if self.market.has_curves:
            effort *= 2
        return effort * math.sqrt(13 / self.cost) * (1 if self.shaping else 6)

    @property
    def gap_draws(self) -> int:
        """Noise in the mean over successors raises the upper bound, so that takes more of them."""
        return min(self.draws * (2 if self.cost < 24 else 4), 256)

    def observe(self, t: Dates, state: Tensor) -> Observation:
        return self.contract.observe(t, state)

    def today(self, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The payoff and the control at today's state, or at another, in double precision."""
        return self.contract.today(self.contract.initial if state is None else self.named(state))

    def after(
        self, t: slice, state: Tensor, noise: Tensor, weights: Tensor
    ) -> tuple[Observation, Tensor]:
        contract, now = self.contract, self.named(state)
        following, weights = contract.with_tail(t, now, contract.advance(t, now, noise), weights)
        return self.observe(slice(t.start + 1, t.stop + 1), following.packed), weights

    def play(
        self, behaviour: Behaviour, paths: int, rounds: int, rng: Generator
    ) -> Iterator[Episodes]:
        holding = slice(0, self.steps)

        def simulate(count: int) -> list[Tensor]:
            """The states, the rewards for holding, and with shaping each step's mirror image."""
            state, noise = self.walk(0, self.steps, self.exploring_starts(count, rng), rng)
            reward = self._reward(self.observe(holding, state[holding]), rng)[..., None]
            if not self.shaping:
                return [state, reward]
            return [state, reward, self.advance(holding, state[holding], -noise)]

        together = 8 * self.block // (paths * self.steps * self.noises)
        for state, reward, *mirrored in drawn_ahead(simulate, paths, rounds, together):
            obs = self.observe(slice(0, self.steps + 1), state.contiguous())
            half = reward.new_full((self.steps, 1), 0.5)
            others = [(self.observe(slice(1, None), twin.clone()), half) for twin in mirrored]
            yield Episodes(obs, behaviour(obs)[holding], reward[..., 0], others)

    def _reward(self, obs: Observation, rng: Generator) -> Tensor:
        """For holding: the date's flow, and the mean change in any potential that has a drift."""
        reward = torch.zeros_like(obs.state[..., 0]) if obs.flow is None else obs.flow
        if not self.contract.has_potential:
            return reward
        assert isinstance(obs.t, slice)
        ahead = self.successors(obs.t, obs.state, self.quadrature(REWARD_DRAWS), rng)
        return reward + mean_over(ahead, lambda following: following.base) - obs.base
