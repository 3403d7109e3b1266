"""Quoting rules in closed form."""

import math

import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.config.agents import AvellanedaStoikovConfig
from qrl.envs.sequential import SequentialObservation
from qrl.problems.market_making.env import MarketMakingEnv


class AvellanedaStoikov(Rule[MarketMakingEnv]):
    """Quote around a reservation price that leans against the inventory (2008)."""

    config: AvellanedaStoikovConfig

    def resolved(self, env: MarketMakingEnv, effort: float) -> AvellanedaStoikovConfig:
        variance = max(env.problem.simulator.vol**2, 1e-12)
        return self.config.filled(risk_aversion=2 * env.config.inventory_penalty / variance)

    def orders(self, obs: SequentialObservation) -> Tensor:
        env, aversion = self.env, self.resolved(self.env, 1.0).risk_aversion or 0.0
        decay, variance = env.config.fill_decay, env.problem.simulator.vol**2
        half = math.log1p(aversion / decay) / aversion if aversion else 1 / decay
        lean, held = aversion * variance * env.config.dt * env.left[obs.t], obs.state[..., 0]
        depths = torch.stack([half + lean * (0.5 + held), half + lean * (0.5 - held)], -1)
        return depths.relu_()


class Myopic(Rule[MarketMakingEnv]):
    """Quote 1 / fill_decay more than a fill adds to the penalties that cannot be avoided."""

    def act(self, obs: SequentialObservation) -> Tensor:
        return obs.state.new_zeros(*obs.state.shape[:-1], 2)
