"""Trading rules in closed form."""

import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.sequential import SequentialObservation


class Flat(Rule):
    """Hold no position."""

    def act(self, obs: SequentialObservation) -> Tensor:
        return torch.full_like(obs.state[..., 0], self.env.most, dtype=torch.long)
