"""End a contract for its payoff, or let it go on, at each of its dates.

The env knows no particular contract. It steps the contract through its market, and shows learners
what the contract makes of each state.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.config.options import PAYOFFS
from qrl.contracts.cash_dividends import CashDividendOption
from qrl.contracts.option import Option
from qrl.contracts.path_dependent import PathDependent
from qrl.contracts.protocol import Contract, ContractObservation, Dates, Timeline
from qrl.contracts.term_sheet import SheetContract
from qrl.envs.contract_paths import ContractPaths, market_of
from qrl.envs.protocol import Behaviour, Episodes, StoppingObservation, mean_over
from qrl.numerics.blocks import drawn_ahead
from qrl.numerics.estimates import Array
from qrl.numerics.quadrature import Quadrature, WideQuadrature
from qrl.problems.exercise.game import StoppingGame
from qrl.problems.exercise.schema import ExerciseProblem, SheetConfig
from qrl.simulators.gbm import Gbm
from qrl.simulators.protocol import Simulator

Observation = ContractObservation[Contract]

REWARD_DRAWS = 16  # successors that the mean change in a potential is taken over
WIDEST_EXPLORING = 1.3  # times the noise. More fits the tails better, and the usual states worse.


class ExerciseEnv(ContractPaths[Observation]):
    actions = 1  # to hold; exercise is the exit
    continuous = False
    gamma = 1.0  # rewards are already discounted to today
    credit_horizon = 2.5
    min_batch = 4
    # The exit's reward is known, so no early favourite can crowd out a better action.
    lr_scale = 3.0
    cells: int | None = None

    def __init__(self, contract: Contract, unit: Array) -> None:
        super().__init__(contract)
        self.shaping, self.unit = contract.shaping, unit  # in currency, of each contract's amounts
        # A policy must not settle before it has met the rarer states. It does so sooner with large
        # stakes on few dates, with noisy returns, and with no closed form to measure returns from.
        noisy = 12 if contract.path_dependent else 1 if self.shaping else 3
        self.entropy_scale = min(0.05 * max((12 / self.steps) ** 3, noisy), 3.0)

    @classmethod
    def build(cls, problem: ExerciseProblem, device: torch.device) -> "ExerciseEnv":
        return cls.stack([problem], device)

    @classmethod
    def stack(cls, problems: Sequence[ExerciseProblem], device: torch.device) -> "ExerciseEnv":
        """Several contracts lie along a leading axis. They share a payoff, and are under gbm."""
        config, markets = problems[0].env, [market_of(problem, device) for problem in problems]
        if isinstance(config, SheetConfig):
            sheet = SheetContract(
                config, markets[0], *config.read(problems[0].simulator), config.shaping
            )
            return cls(sheet, np.array(sheet.unit))
        market = Gbm.stack(cast(list[Gbm], markets)) if len(problems) > 1 else markets[0]
        schedules = [problem.env.schedule(problem.simulator) for problem in problems]
        strikes = [problem.env.strike for problem in problems]
        timeline = Timeline.of(schedules, strikes, device)
        option = Option if timeline.cash is None else CashDividendOption
        contract = PAYOFFS[config.payoff].contract or option
        unit = np.array(strikes if len(problems) > 1 else strikes[0])
        return cls(contract(config, market, timeline, config.shaping), unit)

    def view(self, need: str) -> "ExerciseEnv":
        return self.shaped() if need == "gym" else self

    def step_by_step(self, problem: ExerciseProblem) -> StoppingGame:
        return StoppingGame(problem, self.shaped(), float(self.unit))

    def shaped(self) -> "ExerciseEnv":
        """The same problem with shaping on, as the evaluator uses it."""
        return self if self.shaping else self.on(self.market)

    def on(self, market: Simulator) -> "ExerciseEnv":
        """The same contract on another market, with shaping on."""
        return ExerciseEnv(self.contract.on(market), self.unit)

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

    @cached_property
    def one_factor(self) -> bool:
        flagged = isinstance(self.contract, PathDependent) and self.contract.flags is not None
        return flagged or self.example().terms is None

    @property
    def draws(self) -> int:
        if isinstance(self.contract, PathDependent) and self.contract.smooth:
            return 10 if self.noises == 1 else min(super().draws, 64)
        return super().draws

    @property
    def gap_draws(self) -> int:
        """Noise in the mean over successors raises the upper bound, so that takes more of them."""
        if self.contract.path_dependent:
            return min(2 * self.draws, 256)
        return min(self.draws * (2 if self.cost < 24 else 4), 256)

    def observe(self, t: Dates, state: Tensor) -> Observation:
        return self.contract.observe(t, state)

    def today(self, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The payoff and the control at today's state, or at another, in double precision."""
        return self.contract.today(self.contract.initial if state is None else self.named(state))

    def quadrature(self, draws: int) -> Quadrature:
        if (self.contract.path_dependent and self.noises > 2) or self.market.many_noises:
            return WideQuadrature(draws, self.noises, self.device)
        return super().quadrature(draws)

    def explore(
        self, first: int, steps: int, state: Tensor, rng: Generator, widely: bool = False
    ) -> Tensor:
        if not self.contract.path_dependent:
            return super().explore(first, steps, state, rng)
        states = [state]
        vols = torch.linspace(1, WIDEST_EXPLORING if widely else 1, len(state), device=self.device)
        for t in range(first, first + steps):
            alive = self.observe(t, state).alive
            if alive is not None and alive.any() and not alive.all():
                parents = alive.float().multinomial(len(alive), True, generator=rng)
                state = state.where(alive[:, None], state[parents])
            states.append(
                state := self.advance(t, state, self.noise(1, state, rng)[0] * vols[:, None])
            )
        return torch.stack(states)

    def expected(
        self,
        t: slice,
        state: Tensor,
        value: Callable[[StoppingObservation], Tensor],
        rule: Quadrature,
        rng: Generator,
    ) -> Tensor:
        """The mean of the next date's `value`. It is zero where the contract has ended."""
        alive = self.observe(t, state).alive
        if alive is None or alive.all():
            return mean_over(self.successors(t, state, rule, rng), value)
        mean = torch.zeros_like(state[..., 0])
        for row, date in enumerate(range(t.start, t.stop)):
            if len(live := state[row, alive[row]]):
                ahead = self.successors(slice(date, date + 1), live[None], rule, rng)
                mean[row, alive[row]] = mean_over(ahead, value)[0]
        return mean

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
            reward = self._reward(state, rng)[..., None]
            if not self.shaping:
                return [state, reward]
            return [state, reward, self.advance(holding, state[holding], -noise)]

        together = 8 * self.block // (paths * self.steps * self.noises)
        for state, reward, *mirrored in drawn_ahead(simulate, paths, rounds, together):
            obs = self.observe(slice(0, self.steps + 1), state.contiguous())
            half = reward.new_full((self.steps, 1), 0.5)
            others = [(self.observe(slice(1, None), twin.clone()), half) for twin in mirrored]
            yield Episodes(obs, behaviour(obs)[holding], reward[..., 0], others)

    def _reward(self, states: Tensor, rng: Generator) -> Tensor:
        """For holding: the date's flow, and the change in any potential that has a drift.

        With shaping, that is its mean change.
        """
        holding = slice(0, self.steps)
        obs = self.observe(holding, states[holding])
        reward = torch.zeros_like(obs.state[..., 0]) if obs.flow is None else obs.flow
        if not self.contract.has_potential:
            return reward
        if not self.shaping:
            return reward + self.observe(slice(1, None), states[1:]).base - obs.base
        rule = self.quadrature(REWARD_DRAWS)
        return (
            reward
            + self.expected(holding, obs.state, lambda after: after.base, rule, rng)
            - obs.base
        )
