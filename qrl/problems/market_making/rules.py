"""Quoting rules in closed form."""

import math

import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.sequential import SequentialObservation


class AvellanedaStoikov(Rule):
    """Quote around a reservation price that leans against the inventory (2008)."""

    def orders(self, obs: SequentialObservation) -> Tensor:
        env, aversion = self.env, self.config.risk_aversion
        decay, variance = env.config.fill_decay, env.problem.simulator.vol**2
        if aversion is None:
            aversion = 2 * env.config.inventory_penalty / max(variance, 1e-12)
        half = math.log1p(aversion / decay) / aversion if aversion else 1 / decay
        lean, held = aversion * variance * env.config.dt * env.left[obs.t], obs.state[..., 0]
        depths = torch.stack([half + lean * (0.5 + held), half + lean * (0.5 - held)], -1)
        return depths.relu_()


class Myopic(Rule):
    """Quote 1 / fill_decay more than a fill adds to the penalties that cannot be avoided."""

    def act(self, obs: SequentialObservation) -> Tensor:
        return obs.state.new_zeros(*obs.state.shape[:-1], 2)
