"""Hedges in closed form."""

from torch import Tensor

from qrl.envs.situations import HedgingSituation
from qrl.rules.fixed import Rule


class Delta(Rule):
    """Hold the Black-Scholes delta."""

    def band(self, seen: HedgingSituation) -> tuple[Tensor, Tensor | None]:
        return seen.delta, None


class WhalleyWilmott(Rule):
    """Trade to the edge of the band around delta that is best for small costs (1997)."""

    def band(self, seen: HedgingSituation) -> tuple[Tensor, Tensor | None]:
        env = seen.env
        if not env.config.cost:
            return seen.delta, None
        # Utility is of the discounted profit, hence the division by the discount.
        cube = 1.5 * env.config.cost * seen.price * seen.gamma**2 / (env.aversion * seen.discount)
        return seen.delta, cube ** (1 / 3)
