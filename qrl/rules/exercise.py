"""Exercise rules."""

import torch
from torch import Tensor

from qrl.envs.protocol import Situation
from qrl.rules.fixed import Rule


class Hold(Rule):
    """Never exercise early."""

    def act(self, seen: Situation) -> Tensor:
        return torch.zeros_like(seen.gain, dtype=torch.long)
