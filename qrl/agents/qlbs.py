"""The policy that both QLBS learners fit (Halperin, 2017).

With V the mean of the replicating portfolio, and all amounts discounted to today,

    a = Cov(V', move | X) / Var(move | X)  +  lean / (2 lambda S),    V = E[V' - a move | X],

where lean = E[R] / Var(R) for the return R = move / (D S) under `hedge=drift`, and 0 otherwise.
Splines in the state fit what a smooth outline of the payoff leaves of V and of the hedge.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from qrl.contracts.protocol import Dates
from qrl.envs.hedging import HedgingObservation, taper
from qrl.envs.logs import Terms
from qrl.numerics.regression import Spline

TERMS = 3  # of the powers of the vol, where that is part of the state


def first_terms(terms: Tensor | None) -> Tensor | None:
    return None if terms is None else terms[..., :TERMS]


@dataclass(frozen=True)
class QlbsPolicy:
    contract: Terms
    width: Tensor  # (steps + 1, 1): about how far the log price has still to move
    hedge: Spline
    lean: Spline
    price: Tensor  # -Q at today's state and action, where the learner has a Q-function

    @classmethod
    def zeros(cls, contract: Terms, cells: int, context: bool) -> Self:
        zeros, terms = contract.discount.new_zeros, TERMS if context else 1
        hedge, lean = (Spline.zeros((contract.steps,), cells, terms, contract.device) for _ in "ab")
        return cls(contract, zeros(contract.steps + 1, 1), hedge, lean, zeros(1))

    def forward(self, t: Dates, level: Tensor) -> Tensor:
        """The log of the forward price."""
        contract = self.contract
        return level + (contract.retained[t] * contract.discount[t] / contract.discount[-1]).log()

    def coordinate(self, t: Dates, level: Tensor) -> Tensor:
        """X, with its tails drawn in so that the spline's cells gather where the value bends."""
        forward = self.forward(t, level)
        return forward / (forward.abs() + 2 * self.width[t] + self.width[0] / 10 + 1e-9)

    def outline(self, t: Dates, worth: Tensor) -> tuple[Tensor, Tensor]:
        """The payoff on the forward with its corner rounded, and the shares that hedge that."""
        contract = self.contract
        rounding = (self.width[t] * (math.sqrt(3) / math.pi) * contract.discount[-1]) + 1e-12
        depth = (worth * contract.retained[t] - contract.discount[-1]) * (contract.sign / rounding)
        return softplus(depth) * rounding, depth.sigmoid_() * (contract.sign * contract.retained[t])

    def bet(self, lean: Tensor, price: Tensor) -> Tensor:
        return lean / (2 * (self.contract.risk_aversion or 1) * price.clamp_min(1e-6))

    def correction(self, t: int | slice, x: Tensor, terms: Tensor | None, worth: Tensor) -> Tensor:
        """The shares that the spline adds to the outline's."""
        return self.hedge[t](x, terms) * taper(worth, self.contract.knee)

    def locate(self, obs: HedgingObservation) -> Tensor:
        """The splines' coordinate."""
        return self.coordinate(obs.t, obs.level)

    def start(self, obs: HedgingObservation) -> tuple[Tensor, Tensor]:
        """The value and the hedge that the splines correct."""
        return self.outline(obs.t, obs.worth)

    def value_terms(self, obs: HedgingObservation) -> Tensor | None:
        """What the splines of the value multiply."""
        return first_terms(obs.terms)

    def band(self, obs: HedgingObservation) -> tuple[Tensor, None]:
        assert not isinstance(obs.t, Tensor)
        x, terms = self.locate(obs), first_terms(obs.terms)
        hedge = self.start(obs)[1] + self.correction(obs.t, x, terms, obs.worth)
        if obs.env.config.hedge == "drift":
            hedge += self.bet(self.lean[obs.t](x, terms), obs.price)
        return hedge, None

    def tensors(self) -> dict[str, Tensor]:
        splines = {
            f"{name}.{part}": tensor
            for name in ("hedge", "lean")
            for part, tensor in vars(getattr(self, name)).items()
        }
        return splines | {"width": self.width, "price": self.price}


class FromDelta(QlbsPolicy):
    """Where the vol moves, the splines correct Black-Scholes at each state's own variance.

    No one outline is close both where the vol has died away and where it has grown tenfold.
    """

    def locate(self, obs: HedgingObservation) -> Tensor:
        forward = self.forward(obs.t, obs.level)
        return forward / (forward.abs() + 2 * self._deviation(obs) + 1e-9)

    def start(self, obs: HedgingObservation) -> tuple[Tensor, Tensor]:
        return obs.european, obs.delta

    def correction(self, t: int | slice, x: Tensor, terms: Tensor | None, worth: Tensor) -> Tensor:
        return self.hedge[t](x, terms).clamp_(-1, 1) * taper(worth, self.contract.knee)

    def value_terms(self, obs: HedgingObservation) -> Tensor:
        """They are sized as the option's time value, which vanishes with the price or the vol."""
        size = torch.tanh(self.forward(obs.t, obs.level).exp()) * self._deviation(obs)
        assert obs.terms is not None
        return obs.terms[..., :TERMS] * (size / (self.width[obs.t].tanh() + 1e-9))[..., None]

    @staticmethod
    def _deviation(obs: HedgingObservation) -> Tensor:
        """Of the log price until expiry, levelled off where the option's value levels off."""
        return obs.variance.sqrt().tanh_()
