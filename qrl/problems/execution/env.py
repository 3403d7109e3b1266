"""Sell a block of shares by a deadline (Almgren and Chriss, 2000).

Selling n fills at the price less half_spread, impact * n and the push, and then lowers the price by
permanent_impact * n for good. The reward is minus the shortfall against the first price, less
risk_aversion * vol^2 * dt times the square of what is still held.

A learner's action shifts the logit of the part that is sold. It starts from selling evenly, plus
what risk would add if only this step and the next were left.
"""

import math

import torch
from torch import Generator, Tensor

from qrl.contracts.protocol import Dates
from qrl.envs.sequential import Rewards, Sequential, StatePart
from qrl.errors import RunFailed
from qrl.problems.execution.schema import ExecutionConfig, ExecutionProblem
from qrl.simulators.brownian import Brownian

SMALLEST, LARGEST = 1e-30, 1e34  # amounts that single precision holds, with room to spare
# The scale is at least this share of the costs that no schedule can change. Less would let their
# rounding pass for a signal, and more would hide an impact that matters.
ROUNDING = 1e-4


class ExecutionEnv(Sequential):
    """The state is (shares held, push). An order is the part of those shares to sell."""

    problem: ExecutionProblem
    config: ExecutionConfig
    actions, continuous, holding = 1, True, "shares held"
    credit_horizon = 12.0  # a push lasts, and little noise builds up on the way

    def __init__(self, problem: ExecutionProblem, device: torch.device) -> None:
        super().__init__(problem, device)
        config, self.market = self.config, Brownian(problem.simulator)
        self.dt = config.horizon / self.steps
        self.risk = config.risk_aversion * problem.simulator.vol**2 * self.dt
        if max(config.impact, self.risk) * max(config.shares, 1) ** 2 * self.steps > LARGEST:
            raise RunFailed(
                "the costs would overflow single precision. Count shares or money in larger units."
            )
        # About what it costs to sell a holding from here, for each share squared.
        decay = config.impact_decay
        spread_out = (1 + decay) / (self.left.clamp_min(1) * (1 - decay) + 2 * decay)
        hurried = min(math.sqrt(config.impact * self.risk), config.impact)
        self.size = (config.impact * spread_out + hurried).clamp_min(SMALLEST)
        self.even = 1 / (self.left - 1).clamp_min(0)  # the odds of selling evenly
        # Splitting a sale over two steps saves twice this, times the product of the two parts.
        self.saving = max(config.impact * (1 - decay) - config.permanent_impact / 2, 0)
        self.effort = max(self.steps / 50, 1) * (1 if self.shaping else 8)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        changes = self.market.changes(self.steps, paths, self.dt, rng)
        state = changes.new_zeros(paths, 2)
        state[:, 0] = self.config.shares
        return state, changes[..., None]

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        left, gone = self.left[t], self.steps - self.left[t]
        columns = [3 * self.clock[t] - 1.5, 2 / left.clamp_min(1), 2 / (1 + gone)]
        if self.config.impact_decay:
            held, push = state.unbind(-1)
            # The best share to sell depends on the push beside what is left, and not on either.
            ratio = push / (2 * self.size[t] * held + push + 1e-30)
            columns.append(4 * ratio - 1)
        return columns

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        held = state[..., 0] + 1e-4 * self.config.shares
        each = self.size[t] * held + state[..., 1] / 2
        if self.shaping:
            each += ROUNDING * self._fixed_cost(held)
        else:
            noise = self.problem.simulator.vol * (self.dt * self.left[t]).sqrt()
            each += self._fixed_cost(held) + noise
        return each.mul_(held).clamp_min_(SMALLEST)

    def state_parts(self) -> list[StatePart]:
        config = self.config
        push = 2 * config.impact * config.impact_decay * config.shares
        return [StatePart("shares", 0, config.shares), StatePart("push", 0, push)]

    def in_market_units(self, state: Tensor, order: Tensor) -> Tensor:
        return state[..., 0] * order

    def _fixed_cost(self, held: Tensor) -> Tensor:
        """What the spread and the permanent impact cost for each share, however they are sold."""
        return self.config.half_spread + self.config.permanent_impact / 2 * held

    def potential(self, t: Dates, state: Tensor) -> Tensor:
        return -state[..., 0] * self._fixed_cost(state[..., 0])

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        held, push = state.unbind(-1)
        # Waiting a step lets this much of the push fade, and costs the risk.
        fades = push * ((1 - self.config.impact_decay) / 2) / (held + SMALLEST)
        haste = (self.risk - fades).relu_() / (fades + (self.saving + SMALLEST)).clamp_max_(LARGEST)
        return (action[..., 0] + (self.even[t] + haste).log_()).sigmoid_()

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        (held, push), config = state.unbind(-1), self.config
        sold = held * order
        return torch.stack(
            [held - sold, config.impact_decay * (push + 2 * config.impact * sold)], -1
        )

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        (held, push), config, kept = state.unbind(-1), self.config, after[..., 0]
        sold, profit = held - kept, kept * noise[..., 0]
        each = config.half_spread + config.impact * sold + push + config.permanent_impact * kept
        costs, penalty = sold * each, self.risk * kept**2
        return Rewards(profit, costs, penalty, sold, expected=-costs - penalty)
