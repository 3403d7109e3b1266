"""Trading rules in closed form."""

import math

import torch
from torch import Tensor

from qrl.envs.sequential import Glimpse
from qrl.rules.fixed import Rule


class Twap(Rule):
    """Sell the same number of shares at each step."""

    def orders(self, seen: Glimpse) -> Tensor:
        return (1 / self.env.left[seen.t]).expand_as(seen.state[..., 0])


class AvellanedaStoikov(Rule):
    """Quote around a reservation price that leans against the inventory (2008)."""

    def orders(self, seen: Glimpse) -> Tensor:
        env, aversion = self.env, self.config.risk_aversion
        decay, variance = env.config.fill_decay, env.problem.simulator.vol**2
        if aversion is None:
            aversion = 2 * env.config.inventory_penalty / max(variance, 1e-12)
        half = math.log1p(aversion / decay) / aversion if aversion else 1 / decay
        lean, held = aversion * variance * env.config.dt * env.left[seen.t], seen.state[..., 0]
        depths = torch.stack([half + lean * (0.5 + held), half + lean * (0.5 - held)], -1)
        return depths.relu_()


class Flat(Rule):
    """Hold no position."""

    def act(self, seen: Glimpse) -> Tensor:
        return torch.full_like(seen.state[..., 0], self.env.most, dtype=torch.long)


class Myopic(Rule):
    """Quote 1 / fill_decay more than a fill adds to the penalties that cannot be avoided."""

    def act(self, seen: Glimpse) -> Tensor:
        return seen.state.new_zeros(*seen.state.shape[:-1], 2)
