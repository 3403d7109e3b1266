"""A record of hedging, which is all that an off-policy learner is shown."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qrl.envs.hedging import Hedging, Paths


@dataclass(frozen=True)
class Terms:
    """The contract, and the interest and the yield that it is settled at."""

    sign: int
    steps: int
    device: torch.device
    discount: Tensor
    retained: Tensor
    risk_aversion: float
    knee: float  # the worth of a share above which a learned position tapers

    @classmethod
    def of(cls, env: Hedging) -> "Terms":
        return cls(
            env.contract.sign,
            env.steps,
            env.device,
            env.contract.discount,
            env.retained,
            env.risk_aversion,
            env.knee,
        )


@dataclass(frozen=True)
class Log:
    """Prices and positions, and the contract's own terms. It holds nothing of any model."""

    contract: Terms
    level: Tensor  # the log prices: (steps + 1, paths)
    terms: Tensor | None  # whatever else was observed
    move: Tensor  # what a share gained in each step
    positions: Tensor
    times: Tensor
    weight: Tensor  # of each step's variance in the ask
    bets: bool  # whether the hedge should also bet on the expected move

    @classmethod
    def of(cls, paths: Paths, positions: Tensor) -> "Log":
        env = paths.env
        obs, bets = paths.obs, env.config.hedge == "drift"
        return cls(
            Terms.of(env),
            obs.level,
            obs.terms,
            paths.move,
            positions,
            env.times.float(),
            env.weight,
            bets,
        )
