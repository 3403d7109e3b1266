"""Exercise rules."""

import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.protocol import Stopping, StoppingObservation


class Hold(Rule[Stopping]):
    """Never exercise early."""

    def act(self, obs: StoppingObservation) -> Tensor:
        return torch.zeros_like(obs.gain, dtype=torch.long)
