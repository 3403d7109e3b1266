"""Hedging as a step-by-step learner sees it.

The true objective depends on later actions, so the learner is paid for each step's local error:
the change in the value of what is owed, less what the shares gained. Under `entropic` it
also pays the costs and earns the expected gain, which is that objective to second order.
"""

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.contracts.protocol import Dates, next_dates
from qrl.envs.hedging import Hedging, HedgingPolicy
from qrl.envs.protocol import Actor
from qrl.envs.sequential import Rewards, Sequential

CHOICES, CELLS = 13, 32


class HedgingGame(Sequential):
    """The state is (shares held, delta, the market's state). An action is a distance from delta."""

    holding = "shares held"

    def __init__(self, problem: Problem, hedging: Hedging, continuous: bool) -> None:
        super().__init__(problem, hedging.device, hedging.steps)
        self.hedging, self.continuous, self.cells = hedging, continuous, CELLS
        self.actions, self.band_scale = 1 if continuous else CHOICES, hedging.band_scale
        self.entropic = hedging.config.objective != "qlbs"
        variance = float(hedging.contract.width) ** 2 / self.steps
        # Under qlbs the rewards' unit is free, so being one band_scale out costs about 1.
        self.aversion = (
            hedging.aversion / 2 if self.entropic else 1 / (self.band_scale**2 * variance)
        )
        step = self.aversion * self.band_scale**2 * variance
        # Without costs a position does not carry over, so later rewards would add only noise.
        self.gamma = float(hedging.config.cost > 0)
        self.size = (
            step * (self.gamma * self.left + 1).sqrt() + hedging.config.cost * self.band_scale
        )
        self.effort = max(self.steps / 50, 1)

    def state_of(self, t: Dates, held: Tensor, market: Tensor) -> Tensor:
        delta = self.hedging.observe(t, market).delta
        return torch.cat([held[..., None], delta[..., None], market], -1)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        market = (
            self.hedging.exploring_starts(paths, rng) if training else self.hedging.start(paths)
        )
        state = self.state_of(0, torch.full_like(market[:, 0], self.hedging.held), market)
        return state, self.hedging.noise(self.steps, market, rng)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        columns = list(self.hedging.observe(t, state[..., 2:]).features.unbind(-1))
        if self.hedging.config.cost:
            columns.append(((state[..., 0] - state[..., 1]) / self.band_scale).clamp_(-4, 4))
        return columns

    def position(self, t: Dates, state: Tensor) -> Tensor:
        return self.hedging.observe(t, state[..., 2:]).squashed_level.add(1).div_(2)

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        # Errors are squared, so a high price or vol makes them many times their usual size.
        obs = self.hedging.observe(t, state[..., 2:])
        risk = (
            obs.worth**2 * obs.variance / (self.hedging.contract.width**2 * self.clock[t] + 1e-12)
        )
        return self.size[t] * risk.clamp_min_(1)

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        held, delta = state[..., 0], state[..., 1]
        if not self.continuous:
            # The steps are finest near delta, and the first choice is delta itself.
            away = torch.where(action % 2 == 1, action + 1, -action) / (CHOICES - 1)
            return delta + self.band_scale * away * (0.2 + away.abs())
        if not self.hedging.config.cost:
            return delta + self.band_scale * action[..., 0]
        # With costs, an action is how far from delta to let the position stay.
        width = self.band_scale / 2 * action[..., 0].exp()
        return held.clamp(delta - width, delta + width)

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        return self._arrived(t, state, order, self.hedging.advance(t, state[..., 2:], noise))

    def _arrived(self, t: Dates, state: Tensor, order: Tensor, market: Tensor) -> Tensor:
        """The next state, in which the hedge of anything that has ended is closed."""
        before, after = (
            self.hedging.observe(t, state[..., 2:]),
            self.hedging.observe(next_dates(t), market),
        )
        held = after.with_offset(before.with_offset(order), -1)
        return torch.cat([held[..., None], after.delta[..., None], market], -1)

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        hedging, held, delta = self.hedging, state[..., 0], state[..., 1]
        now = hedging.observe(t, state[..., 2:])
        # The mirrored step, and what delta itself would have lost, take out most of the noise.
        excess = torch.zeros_like(held)
        for market in (after[..., 2:], hedging.advance(t, state[..., 2:], -noise)):
            later = hedging.observe(next_dates(t), market)
            move, change = hedging.move(t, now.worth, later.worth), later.owed - now.owed
            excess += ((change - order * move) ** 2 - (change - delta * move) ** 2) / 2
        traded, excess = now.while_open((order - held).abs()), now.while_open(excess)
        profit = now.while_open((order - delta) * hedging.mean_move(now) * self.entropic)
        return Rewards(
            profit, hedging.config.cost * now.worth * traded, self.aversion * excess, traded
        )

    def positions(self, policy: HedgingPolicy, t: slice, state: Tensor, held: Tensor) -> Tensor:
        assert isinstance(policy, Actor)
        decide, now, positions = self.following(policy), self.state_of(t.start, held, state[0]), []
        for at, date in enumerate(range(t.start, t.stop)):
            positions.append(decide(date, now))
            if at + 1 < len(state):
                now = self._arrived(date, now, positions[-1], state[at + 1])
        return self.hedging.observe(t, state).while_open(torch.stack(positions))
