"""The policy that both QLBS learners fit (Halperin, 2017).

With V the mean of the replicating portfolio, and all amounts discounted to today,

    a = Cov(V', move | X) / Var(move | X)  +  lean / (2 lambda S),    V = E[V' - a move | X],

where lean = E[R] / Var(R) for the return R = move / (D S) under `hedge=drift`, and 0 otherwise.
Splines in the state fit what a smooth outline of the payoff leaves of V and of the hedge.
"""

import math
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import softplus

from qrl.envs.logs import Terms
from qrl.envs.protocol import Dates
from qrl.envs.situations import HedgingSituation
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
    def zeros(cls, contract: Terms, cells: int, context: bool) -> "QlbsPolicy":
        zeros, terms = contract.discount.new_zeros, TERMS if context else 1
        hedge, lean = (Spline.zeros((contract.steps,), cells, terms, contract.device) for _ in "ab")
        return cls(contract, zeros(contract.steps + 1, 1), hedge, lean, zeros(1))

    def coordinate(self, t: Dates, level: Tensor) -> Tensor:
        """X, with its tails drawn in so that the spline's cells gather where the value bends."""
        contract = self.contract
        forward = (
            level + (contract.retained[t] * contract.discount[t] / contract.discount[-1]).log()
        )
        return forward / (forward.abs() + 2 * self.width[t] + self.width[0] / 10 + 1e-9)

    def outline(self, t: Dates, worth: Tensor) -> tuple[Tensor, Tensor]:
        """The payoff on the forward with its corner rounded, and the shares that hedge that."""
        contract = self.contract
        rounding = (self.width[t] * (math.sqrt(3) / math.pi) * contract.discount[-1]) + 1e-12
        depth = (worth * contract.retained[t] - contract.discount[-1]) * (contract.sign / rounding)
        return softplus(depth) * rounding, depth.sigmoid_() * (contract.sign * contract.retained[t])

    def bet(self, lean: Tensor, price: Tensor) -> Tensor:
        return lean / (2 * (self.contract.risk_aversion or 1) * price.clamp_min(1e-6))

    def band(self, seen: HedgingSituation) -> tuple[Tensor, None]:
        assert not isinstance(seen.t, Tensor)
        x, terms = self.coordinate(seen.t, seen.level), first_terms(seen.terms)
        hedge = self.outline(seen.t, seen.worth)[1] + self.hedge[seen.t](x, terms)
        if seen.env.config.hedge == "drift":
            hedge += self.bet(self.lean[seen.t](x, terms), seen.price)
        return hedge, None

    def tensors(self) -> dict[str, Tensor]:
        splines = {
            f"{name}.{part}": tensor
            for name in ("hedge", "lean")
            for part, tensor in vars(getattr(self, name)).items()
        }
        return splines | {"width": self.width, "price": self.price}
