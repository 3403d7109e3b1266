"""Hedges in closed form."""

from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.hedging import Hedging, HedgingObservation


class Delta(Rule[Hedging]):
    """Hold delta: Black-Scholes's, or that of a learned value."""

    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        return obs.delta, None


class WhalleyWilmott(Rule[Hedging]):
    """Trade to the edge of the band around delta that is best for small costs (1997)."""

    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        env = obs.env
        if not env.config.cost:
            return obs.delta, None
        # Utility is of the discounted profit, hence the division by the discount.
        cube = 1.5 * env.config.cost * obs.price * obs.gamma**2 / (env.aversion * obs.discount)
        return obs.delta, cube ** (1 / 3)
