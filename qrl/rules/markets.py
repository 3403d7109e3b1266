"""Trading rules in closed form. They act in the env's own units, as a learner does."""

import math

import torch
from torch import Tensor

from qrl.envs.sequential import Glimpse
from qrl.rules.fixed import Rule


class Twap(Rule):
    """Sell the same number of shares at each step."""

    def act(self, seen: Glimpse) -> Tensor:
        return torch.zeros_like(seen.state[..., :1])


class AvellanedaStoikov(Rule):
    """Quote around a reservation price that leans against the inventory (2008)."""

    def act(self, seen: Glimpse) -> Tensor:
        env, aversion = self.env, self.config.risk_aversion
        decay, variance = env.config.fill_decay, env.problem.simulator.vol**2
        if aversion is None:
            aversion = 2 * env.config.inventory_penalty / max(variance, 1e-12)
        half = math.log1p(aversion / decay) / aversion if aversion else 1 / decay
        lean, held = aversion * variance * env.config.dt * env.left[seen.t], seen.state[..., 0]
        depths = torch.stack([half + lean * (0.5 + held), half + lean * (0.5 - held)], -1)
        return decay * depths - 1


class Flat(Rule):
    """Hold no position."""

    def act(self, seen: Glimpse) -> Tensor:
        return torch.full_like(seen.state[..., 0], self.env.most, dtype=torch.long)


class Myopic(Rule):
    """Quote the depths from which a learner's actions are measured."""

    def act(self, seen: Glimpse) -> Tensor:
        return seen.state.new_zeros(*seen.state.shape[:-1], 2)
