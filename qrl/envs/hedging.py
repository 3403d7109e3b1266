"""Sell a European option, and choose the shares to hold at each date until it expires.

Amounts are in units of the strike and discounted to today. A share that is held over a step gains
move = D' S' exp(q dt) - D S, and a trade costs cost * D S |change in the position|. The seller's
loss is the payoff plus the costs, less the gains.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor

from qrl.contracts.option import HedgingObservation

if TYPE_CHECKING:
    from qrl.problems.hedging.env import HedgingEnv


def taper(worth: Tensor, knee: float) -> Tensor:
    """A factor on a learned number of shares that keeps their worth below about `knee`.

    What a hedge leaves of an option is bounded by the strike, so the best correction to it is a
    bounded sum of money. A fixed error in shares has none, so rare prices would decide the ask.
    """
    return (knee / worth).clamp_max_(1)


class Hedger(Protocol):
    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        """The position that it wants, and how far from that it lets the held one be, if at all."""


def follow(low: Tensor, high: Tensor, held: Tensor) -> Tensor:
    """Trade only as far as the edge of each date's band."""
    positions = torch.empty_like(low)
    for position, floor, ceiling in zip(positions, low, high, strict=True):
        held = torch.clamp(held, floor, ceiling, out=position)
    return positions


@dataclass(frozen=True)
class Paths:
    """States at all the dates, and what does not depend on the hedge. Steps are (steps, paths)."""

    env: "HedgingEnv"
    states: Tensor

    @cached_property
    def obs(self) -> HedgingObservation:
        return self.env.observe(slice(0, self.env.steps + 1), self.states)

    @cached_property
    def before(self) -> HedgingObservation:
        """At the start of each step."""
        return self.env.observe(slice(0, self.env.steps), self.states[:-1])

    @cached_property
    def move(self) -> Tensor:
        return self.env.move(self.before.t, self.obs.worth[:-1], self.obs.worth[1:])

    @cached_property
    def share_surprise(self) -> Tensor:
        return self.move - self.env.mean_move(self.before)

    @cached_property
    def option_surprise(self) -> Tensor:
        """A change with mean zero that is close to that in the option's value."""
        env, before = self.env, self.before
        if not env.lognormal:
            return before.delta * self.share_surprise
        excess = (env.market.growth + env.market.dividend - env.market.rate) * env.dt
        return self.obs.european[1:] - before.european_at(before.level + excess.float())

    def trades(self, positions: Tensor) -> Tensor:
        return positions.diff(dim=0, prepend=torch.zeros_like(positions[:1]))

    def costs(self, positions: Tensor) -> Tensor:
        return self.trades(positions).abs_().mul_(self.before.worth).mul_(self.env.config.cost)

    def loss(self, positions: Tensor) -> Tensor:
        loss = self.obs.payoff[-1] - (positions * self.move).sum(0)
        return loss + self.costs(positions).sum(0) if self.env.config.cost else loss

    def errors(self, positions: Tensor) -> Tensor:
        """The local error of each step: the change in the option's value, less the shares' gain."""
        return self.obs.european.diff(dim=0).addcmul_(positions, self.move, value=-1)

    def control_variate(self, positions: Tensor) -> Tensor:
        """Each step's part of the loss that has mean zero, whatever the positions."""
        return torch.addcmul(self.option_surprise, positions, self.share_surprise, value=-1)


def hedge_of(view: Any, policy: Any, paths: Paths) -> Tensor:
    """A policy's positions from a flat start. It sees the states as its own env would."""
    states = view.contract.adopt(paths.states[:-1], paths.env.market)
    return view.positions(policy, paths.before.t, states, torch.zeros_like(states[0, :, 0]))
