"""A mid price that is an arithmetic Brownian motion."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.config.simulators import BrownianConfig


@dataclass(frozen=True)
class Brownian:
    config: BrownianConfig

    def changes(self, steps: int, paths: int, dt: float, rng: Generator) -> Tensor:
        """(steps, paths)."""
        noise = torch.randn((steps, paths), generator=rng, device=rng.device)
        return noise.mul_(self.config.vol * math.sqrt(dt))
