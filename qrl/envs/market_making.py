"""Quote a bid and an ask depth around a mid price (Avellaneda and Stoikov, 2008).

Each side fills one unit with probability arrival_rate * dt * exp(-fill_decay * depth), unless the
inventory is at its limit on that side. The reward is the profit at mid, less inventory_penalty *
dt * q^2 after each step's fills, and less terminal_penalty * q^2 at the end.
"""

import math

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.config.markets import MarketMakingConfig
from qrl.envs.protocol import Dates
from qrl.envs.sequential import Ledger, Played, Sequential
from qrl.simulators.brownian import Brownian


class MarketMaking(Sequential):
    """The state is the inventory. An order is the bid's depth and the ask's."""

    config: MarketMakingConfig
    actions, continuous, holding = 2, True, "inventory"

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__(problem, device)
        config, self.market = self.config, Brownian(problem.simulator)
        self.chance, self.most = config.arrival_rate * config.dt, config.max_inventory
        # Without inventory risk, the best depth is 1 / fill_decay, and each side fills this often.
        self.fills = self.chance / math.e * self.left
        fills = self.chance / math.e * self.steps
        urgency = config.inventory_penalty * config.horizon * config.fill_decay / fills
        stray = min(math.sqrt(2 * fills), (2 * math.sqrt(urgency) + 1e-12) ** -0.5, self.most / 1.5)
        self.typical = max(stray, 1.0)  # an inventory
        self.penalty = config.inventory_penalty * config.dt + config.terminal_penalty * (
            self.left == 1
        )
        held = self.typical**2 * (
            config.inventory_penalty * config.horizon + config.terminal_penalty
        )
        self.size = torch.full_like(
            self.left, min(held, fills / config.fill_decay) + 1 / config.fill_decay
        )
        self.effort = max(self.steps / 100, 1) * (1 if self.shaping else 4)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        noise = torch.empty((3, self.steps, paths), device=self.device)
        noise[:2].uniform_(generator=rng)
        noise[2] = self.market.changes(self.steps, paths, self.config.dt, rng)
        state = noise.new_zeros(paths, 1)
        if training:
            state.normal_(0, self.typical, generator=rng).round_().clamp_(-self.most, self.most)
        return state, noise.movedim(0, -1)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        held, late = state[..., 0] / self.typical, 1 / (1 + self.fills[t] / self.typical)
        return [held, held * late, 2 * self.clock[t] - 1, 2 * late - 1]

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        return self.size[t]

    def potential(self, t: Dates, state: Tensor) -> Tensor:
        # The terminal penalty is charged as the inventory builds up, and not all at the end.
        owed = self.config.terminal_penalty * self.left[t].sign() * state[..., 0] ** 2
        return 2 / self.config.fill_decay * self.fills[t] - owed

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action + 1).relu_().div_(self.config.fill_decay)

    def _chances(self, state: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        held = state[..., 0]
        bid, ask = (
            (depth * -self.config.fill_decay).exp_().mul_(self.chance) for depth in order.unbind(-1)
        )
        return bid.mul_((self.most - held).sign_()), ask.mul_((self.most + held).sign_())

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        bid, ask = self._chances(state, order)
        return state + bid.gt_(noise[..., 0]).sub_(ask.gt_(noise[..., 1]))[..., None]

    def alternatives(self, played: Played) -> list[tuple[Tensor, Tensor]]:
        state = played.states[:-1]
        bid, ask = self._chances(state, played.orders)
        up, down = bid * (1 - ask), ask * (1 - bid)
        return [(state + 1, up), (state - 1, down), (state, 1 - up - down)]

    def ledger(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Ledger:
        (bid, ask), (below, above), held = (
            self._chances(state, order),
            order.unbind(-1),
            after[..., 0],
        )
        expected = (bid * below).addcmul_(ask, above)
        square = (state[..., 0] + bid - ask).square_().addcmul_(bid, 1 - bid).addcmul_(ask, 1 - ask)
        expected.addcmul_(square, self.penalty[t], value=-1)
        bought, sold = bid.gt_(noise[..., 0]), ask.gt_(noise[..., 1])
        profit = (held * noise[..., 2]).addcmul_(bought, below).addcmul_(sold, above)
        penalty = held.square().mul_(self.penalty[t])
        return Ledger(profit, 0.0, penalty, bought.add_(sold), luck=profit - penalty - expected)
