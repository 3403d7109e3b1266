"""Quote a bid and an ask depth around a mid price (Avellaneda and Stoikov, 2008).

Each side fills one unit with probability arrival_rate * dt * exp(-fill_decay * depth), unless the
inventory is at its limit on that side. The reward is the profit at mid, less inventory_penalty *
dt * q^2 after each step's fills, and less terminal_penalty * q^2 at the end.

Part of those penalties cannot be avoided: it is owed even by one who only liquidates, at depth 0.
That part is a potential, and what is left of the value lies between zero and what the spread can
earn, however large the penalties are. A learner's action is a shift from the myopic quote, which
asks 1 / fill_decay more than a fill adds to the potential's cost.
"""

import math

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.contracts.protocol import Dates
from qrl.envs.sequential import Rewards, Rollout, Sequential, StatePart
from qrl.problems.market_making.schema import MarketMakingConfig, MarketMakingProblem
from qrl.simulators.brownian import Brownian

WIDEST_START = 4  # typical inventories: wider would train on states that no policy reaches


def purchase_costs(config: MarketMakingConfig, reach: int) -> np.ndarray:
    """What buying one unit adds to the unavoidable penalties: (steps, 2 * reach + 1).

    The columns are the inventories from -reach to reach. The cost is negative for a short one.
    """
    chance = min(config.arrival_rate * config.dt, 1)
    squares = 2 * np.arange(reach + 1.0) + 1  # (q + 1)^2 - q^2
    later = config.terminal_penalty * squares
    costs = np.empty((config.steps, 2 * reach + 1), np.float32)
    for t in reversed(range(config.steps)):
        rises = later + config.inventory_penalty * config.dt * squares
        costs[t] = np.concatenate([-rises[-2::-1], rises])
        later = (1 - chance) * rises + chance * np.concatenate([[0], rises[:-1]])
    return costs


def myopic_bids(config: MarketMakingConfig, costs: Tensor) -> Tensor:
    """The myopic depth for each of the `purchase_costs`, before it is cut at zero.

    A fill that comes together with one on the ask costs only the sale that it undoes.
    """
    spread, sales = 1 / config.fill_decay, costs.flip(-1)
    sold = (-(1 + sales / spread).relu()).exp() * min(config.arrival_rate * config.dt, 1)
    return spread + (1 - sold) * costs - sold * sales


class MarketMakingEnv(Sequential):
    """The state is the inventory. An order is the bid's depth and the ask's."""

    problem: MarketMakingProblem
    config: MarketMakingConfig
    actions, continuous, holding, jumps = 2, True, "inventory", True

    def __init__(self, problem: MarketMakingProblem, device: torch.device) -> None:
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
        self.widest = min(math.ceil(WIDEST_START * self.typical), self.most)
        # No episode gets further than this: it is ten deviations above the fills at depth 0.
        arrivals = self.chance * self.steps
        self.reach = min(self.widest + int(arrivals + 10 * math.sqrt(arrivals)) + 10, self.most)
        costs = torch.from_numpy(purchase_costs(config, self.reach)).to(device)
        self.costs, self.myopic = costs, myopic_bids(config, costs)
        self.flat = torch.arange(self.reach, costs.numel(), costs.shape[1], device=device)[:, None]

        # What the myopic quotes would earn from each date on, if the inventory stayed at zero.
        spread = 1 / config.fill_decay
        each = 2 * self.chance * spread * (-1 - costs[:, self.reach].double() / spread).exp()
        to_come = torch.nn.functional.pad(each.flip(0).cumsum(0).flip(0), (0, 1))
        self.earnings = to_come.float()[:, None]
        self.negligible = max(1e-9 * fills * spread, 1e-30)
        self.size = torch.full_like(self.left, self._size(fills, float(to_come[0])))
        self.effort = max(self.steps / 100, 1) * (1 if self.shaping else 4)

    def _size(self, fills: float, earnings: float) -> float:
        """About how large the value is that a learner has to fit."""
        config, spread = self.config, 1 / self.config.fill_decay
        running = self.typical**2 * config.inventory_penalty * config.horizon
        terminal = self.typical**2 * config.terminal_penalty
        at_limit = fills * spread / (self.most + 1) ** 2  # what a full inventory turns away
        if not self.shaping:
            noise = self.typical * self.problem.simulator.vol * math.sqrt(config.horizon)
            return spread + running + terminal + at_limit + noise
        lost = running + min(terminal, self.typical * spread) + at_limit
        return max(min(spread + lost, earnings), self.negligible)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        noise = torch.empty((3, self.steps, paths), device=self.device)
        noise[:2].uniform_(generator=rng)
        noise[2] = self.market.changes(self.steps, paths, self.config.dt, rng)
        state = noise.new_zeros(paths, 1)
        if training:
            state.normal_(0, self.typical, generator=rng).round_().clamp_(-self.widest, self.widest)
        return state, noise.movedim(0, -1)

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        held, late = state[..., 0] / self.typical, 1 / (1 + self.fills[t] / self.typical)
        return [held, held * late, 2 * self.clock[t] - 1, 2 * late - 1]

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        return self.size[t]

    def potential(self, t: Dates, state: Tensor) -> Tensor:
        # The unavoidable penalties are in the expected rewards, where they cancel exactly.
        return self.earnings[t].expand_as(state[..., 0])

    def unavoidable(self, t: int, state: Tensor) -> Tensor:
        after = torch.nn.functional.pad(self.costs[t, self.reach : -1].cumsum(0), (1, 0))
        held = state[..., 0].abs().long()
        return after[held].lerp(after[(held - 1).relu()], min(self.chance, 1.0))

    def state_parts(self) -> list[StatePart]:
        return [StatePart("inventory", -self.widest, self.widest, whole=True)]

    def _of_each_side(self, table: Tensor, t: Dates, state: Tensor) -> list[Tensor]:
        """The bid's and the ask's entry in a table of bids. An ask is the bid of the opposite."""
        held, flat = state[..., 0].clamp(-self.reach, self.reach).long(), self.flat[t]
        entries = flat + held, flat - held
        return [table.view(-1).index_select(0, at.flatten()).view(at.shape) for at in entries]

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        myopic = torch.stack(self._of_each_side(self.myopic, t, state)).movedim(0, -1)
        return myopic.add_(action, alpha=1 / self.config.fill_decay).relu_()

    def _chances(self, state: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        held = state[..., 0]
        bid, ask = (
            (depth * -self.config.fill_decay).exp_().mul_(self.chance) for depth in order.unbind(-1)
        )
        return bid.mul_((self.most - held).sign_()), ask.mul_((self.most + held).sign_())

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        bid, ask = self._chances(state, order)
        return state + bid.gt_(noise[..., 0]).sub_(ask.gt_(noise[..., 1]))[..., None]

    def alternatives(self, played: Rollout) -> list[tuple[Tensor, Tensor]]:
        state = played.states[:-1]
        bid, ask = self._chances(state, played.orders)
        up, down = bid * (1 - ask), ask * (1 - bid)
        return [(state + 1, up), (state - 1, down), (state, 1 - up - down)]

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        order = order.movedim(-1, 0).contiguous().movedim(0, -1)  # each side is read often
        (bid, ask), held = self._chances(state, order), after[..., 0]
        # The expected reward, less the expected rise in the unavoidable penalties. Beside
        # liquidating at depth 0, a step may add to the inventory, or miss a chance to reduce it.
        expected, both = torch.zeros_like(bid), bid * ask
        depths, costs = order.unbind(-1), self._of_each_side(self.costs, t, state)
        for chance, depth, cost in zip((bid, ask), depths, costs, strict=True):
            missed = (depth * -self.config.fill_decay).expm1_().mul_(-self.chance).add_(both)
            rise = cost.relu()
            expected.addcmul_(chance, depth).addcmul_(both - chance, rise)
            expected.addcmul_(missed, cost.sub_(rise))
        bought, sold = bid.gt_(noise[..., 0]), ask.gt_(noise[..., 1])
        profit = (held * noise[..., 2]).addcmul_(bought, depths[0]).addcmul_(sold, depths[1])
        penalty = held.square().mul_(self.penalty[t])
        return Rewards(profit, 0.0, penalty, bought.add_(sold), expected=expected)
