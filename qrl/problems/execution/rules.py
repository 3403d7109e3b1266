"""Selling rules in closed form."""

from torch import Tensor

from qrl.agents.rule import Rule
from qrl.envs.sequential import Sequential, SequentialObservation


class Twap(Rule[Sequential]):
    """Sell the same number of shares at each step."""

    def orders(self, obs: SequentialObservation) -> Tensor:
        return (1 / self.env.left[obs.t]).expand_as(obs.state[..., 0])
