"""Hedging as a step-by-step learner sees it.

The true objective depends on later actions, so the learner is paid for each step's local error:
the change in the option's Black-Scholes value, less what the shares gained. Under `entropic` it
also pays the costs and earns the expected gain, which is that objective to second order.
"""

from typing import Any

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.envs.protocol import Dates
from qrl.envs.sequential import Rewards, Sequential
from qrl.problems.hedging.env import HedgingEnv

CHOICES, CELLS = 13, 32


class HedgingGame(Sequential):
    """The state is (shares held, delta, the market's state). An action is a distance from delta."""

    holding = "shares held"

    def __init__(self, contract: HedgingEnv, continuous: bool) -> None:
        super().__init__(contract.problem, contract.device)
        self.contract, self.continuous, self.cells = contract, continuous, CELLS
        self.actions, self.band_scale = 1 if continuous else CHOICES, contract.band_scale
        self.entropic = contract.config.objective != "qlbs"
        variance = float(contract.width) ** 2 / self.steps
        # Under qlbs the rewards' unit is free, so a position that is one leeway out costs about 1.
        self.aversion = (
            contract.aversion / 2 if self.entropic else 1 / (self.band_scale**2 * variance)
        )
        step = self.aversion * self.band_scale**2 * variance
        # Without costs a position does not carry over, so later rewards would add only noise.
        self.gamma = float(contract.config.cost > 0)
        self.size = (
            step * (self.gamma * self.left + 1).sqrt() + contract.config.cost * self.band_scale
        )
        self.effort = max(self.steps / 50, 1)

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> "HedgingGame":
        return cls(HedgingEnv(problem, device), continuous=True)

    def _state(self, t: Dates, held: Tensor, market: Tensor) -> Tensor:
        delta = self.contract.observe(t, market).delta
        return torch.cat([held[..., None], delta[..., None], market], -1)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        market = (
            self.contract.exploring_starts(paths, rng) if training else self.contract.start(paths)
        )
        state = self._state(0, torch.zeros_like(market[:, 0]), market)
        return state, self.contract.noise(self.steps, market, rng)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        columns = list(self.contract.observe(t, state[..., 2:]).features.unbind(-1))
        if self.contract.config.cost:
            columns.append(((state[..., 0] - state[..., 1]) / self.band_scale).clamp_(-4, 4))
        return columns

    def position(self, t: Dates, state: Tensor) -> Tensor:
        return self.contract.observe(t, state[..., 2:]).squashed_level.add(1).div_(2)

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        # Errors are squared, so a high price or vol makes them many times their usual size.
        obs = self.contract.observe(t, state[..., 2:])
        risk = obs.worth**2 * obs.variance / (self.contract.width**2 * self.clock[t] + 1e-12)
        return self.size[t] * risk.clamp_min_(1)

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        held, delta = state[..., 0], state[..., 1]
        if not self.continuous:
            # The steps are finest near delta, and the first choice is delta itself.
            away = torch.where(action % 2 == 1, action + 1, -action) / (CHOICES - 1)
            return delta + self.band_scale * away * (0.2 + away.abs())
        if not self.contract.config.cost:
            return delta + self.band_scale * action[..., 0]
        # With costs, an action is how far from delta to let the position stay.
        width = self.band_scale / 2 * action[..., 0].exp()
        return held.clamp(delta - width, delta + width)

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        return self._state(_next(t), order, self.contract.advance(t, state[..., 2:], noise))

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        contract, held, delta = self.contract, state[..., 0], state[..., 1]
        now = contract.observe(t, state[..., 2:])
        # The mirrored step, and what delta itself would have lost, take out most of the noise.
        excess = torch.zeros_like(held)
        for market in (after[..., 2:], contract.advance(t, state[..., 2:], -noise)):
            later = contract.observe(_next(t), market)
            move, change = contract.move(t, now.worth, later.worth), later.european - now.european
            excess += ((change - order * move) ** 2 - (change - delta * move) ** 2) / 2
        traded = (order - held).abs()
        profit = (order - delta) * contract.mean_move(now) * self.entropic
        return Rewards(
            profit, contract.config.cost * now.worth * traded, self.aversion * excess, traded
        )

    def positions(self, policy: Any, t: slice, state: Tensor, held: Tensor) -> Tensor:
        decide, positions = self.following(policy), []
        for date, market in enumerate(state, t.start):
            held = decide(date, self._state(date, held, market))
            positions.append(held)
        return torch.stack(positions)


def _next(t: Dates) -> Dates:
    return slice(t.start + 1, t.stop + 1) if isinstance(t, slice) else t + 1
