"""Trading rules in closed form."""

import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.sequential import SequentialObservation
from qrl.problems.trading.env import TradingEnv


class Flat(Rule[TradingEnv]):
    """Hold no position."""

    def act(self, obs: SequentialObservation) -> Tensor:
        return torch.full_like(obs.state[..., 0], self.env.most, dtype=torch.long)
