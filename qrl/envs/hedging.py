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

from qrl.config.job import Problem
from qrl.config.options import HedgingConfig
from qrl.envs.contract import Contract, market_of
from qrl.envs.protocol import Dates
from qrl.envs.situations import HedgingSituation
from qrl.simulators.protocol import double

if TYPE_CHECKING:
    from qrl.envs.hedging_game import HedgingGame


# Learned positions close in on their starting rule above this multiple of the spot or the strike.
# A lower one would bend ordinary hedges; a higher one leaves more to rare, huge prices.
TAPER_FROM = 2.0


def taper(worth: Tensor, knee: float) -> Tensor:
    """A factor on a learned number of shares that keeps their worth below about `knee`.

    What a hedge leaves of an option is bounded by the strike, so the best correction to it is a
    bounded sum of money. A fixed error in shares has none, so rare prices would decide the ask.
    """
    return (knee / worth).clamp_max_(1)


class Hedger(Protocol):
    def band(self, seen: HedgingSituation) -> tuple[Tensor, Tensor | None]:
        """The position that it wants, and how far from that it lets the held one be, if at all."""


class Hedging(Contract[HedgingSituation]):
    situation = HedgingSituation

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem = problem
        self.config: HedgingConfig = problem.env
        dates, _ = self.config.schedule(problem.simulator)
        market, times = market_of(problem, dates, device), double(dates, device)[:, None]
        super().__init__(market, self.config.payoff, times)
        self.risk_aversion = self.config.risk_aversion * self.config.strike
        dividend = market.dividend[0]
        self.retained = torch.exp(-dividend * self.left).float()  # of a share, by expiry
        self.reinvested = torch.exp(dividend * self.dt).float()
        self.carry = torch.exp((dividend - market.rate) * self.dt)
        # A step's variance is part of Var(Pi_t) at every date up to its own.
        self.weight = (1 / self.discount).cumsum(0)
        corner = float(self.discount[-1] / self.retained[0].clamp_min(1e-30))
        self.knee = TAPER_FROM * max(problem.simulator.spots[0] / self.config.strike, corner)
        # Whether qlbs_dp corrects delta, which follows a vol that moves, or a fixed outline.
        self.from_delta = self.example().terms is not None

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> "Hedging":
        return cls(problem, device)

    def view(self, need: str) -> "Hedging | HedgingGame":
        from qrl.envs.hedging_game import HedgingGame

        return HedgingGame(self, need == "amounts") if need in ("amounts", "table") else self

    @property
    def contract(self) -> "Hedging":
        return self

    def move(self, t: Dates, worth: Tensor, after: Tensor) -> Tensor:
        """What a share gains over the step from t, given its worth then and after."""
        return after * self.reinvested[t] - worth

    def mean_move(self, seen: HedgingSituation) -> Tensor:
        growth = 1 + self.market.mean_return(seen.state, self.dt[seen.t])
        return seen.worth * (growth * self.carry[seen.t] - 1).float()

    def positions(self, policy: Hedger, t: slice, state: Tensor, held: Tensor) -> Tensor:
        """What the policy holds at each of a run of dates."""
        centre, width = policy.band(self.observe(t, state))
        return centre if width is None else follow(centre - width, centre + width, held)

    @cached_property
    def aversion(self) -> float:
        """The entropic risk aversion that the objective amounts to, for sizing a no-trade band."""
        if self.config.objective != "cvar":
            return max(self.risk_aversion, 1e-9)
        return 12 / float(self.width)

    @cached_property
    def leeway(self) -> float:
        """About how far from delta a good position may be: by costs, by drift, or by the step."""
        width, cost = float(self.width), self.config.cost
        band = (1.5 * cost * (0.4 / width) ** 2 / self.aversion) ** (1 / 3)
        excess = float(
            (self.market.growth + self.market.dividend - self.market.rate) * self.times[-1]
        )
        bet = abs(excess) / (self.aversion * width**2) * (self.config.objective == "entropic")
        return min(band, 1.0) + bet + 0.3 * self.steps**-0.5


def follow(low: Tensor, high: Tensor, held: Tensor) -> Tensor:
    """Trade only as far as the edge of each date's band."""
    positions = torch.empty_like(low)
    for position, floor, ceiling in zip(positions, low, high, strict=True):
        held = torch.clamp(held, floor, ceiling, out=position)
    return positions


@dataclass(frozen=True)
class Paths:
    """States at all the dates, and what does not depend on the hedge. Steps are (steps, paths)."""

    env: Hedging
    states: Tensor

    @cached_property
    def seen(self) -> HedgingSituation:
        return self.env.observe(slice(0, self.env.steps + 1), self.states)

    @cached_property
    def before(self) -> HedgingSituation:
        """At the start of each step."""
        return self.env.observe(slice(0, self.env.steps), self.states[:-1])

    @cached_property
    def move(self) -> Tensor:
        return self.env.move(self.before.t, self.seen.worth[:-1], self.seen.worth[1:])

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
        return self.seen.european[1:] - before.european_at(before.level + excess.float())

    def trades(self, positions: Tensor) -> Tensor:
        return positions.diff(dim=0, prepend=torch.zeros_like(positions[:1]))

    def costs(self, positions: Tensor) -> Tensor:
        return self.trades(positions).abs_().mul_(self.before.worth).mul_(self.env.config.cost)

    def loss(self, positions: Tensor) -> Tensor:
        loss = self.seen.payoff[-1] - (positions * self.move).sum(0)
        return loss + self.costs(positions).sum(0) if self.env.config.cost else loss

    def errors(self, positions: Tensor) -> Tensor:
        """The local error of each step: the change in the option's value, less the shares' gain."""
        return self.seen.european.diff(dim=0).addcmul_(positions, self.move, value=-1)

    def luck(self, positions: Tensor) -> Tensor:
        """Each step's part of the loss that has mean zero, whatever the positions."""
        return torch.addcmul(self.option_surprise, positions, self.share_surprise, value=-1)


def hedge_of(view: Any, policy: Any, paths: Paths) -> Tensor:
    """A policy's positions from a flat start. It sees the states as its own env would."""
    states = view.contract.adopt(paths.states[:-1], paths.env.market)
    return view.positions(policy, paths.before.t, states, torch.zeros_like(states[0, :, 0]))
