"""What a hedger may see and ask of the problem in qrl.problems.hedging.env."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from qrl.contracts.option import Option, OptionObservation
from qrl.contracts.protocol import Dates
from qrl.envs.contract_paths import ContractPaths
from qrl.envs.protocol import Actor, Observation
from qrl.numerics.black_scholes import standardised


class Objective(Protocol):
    """The keys of env=hedging that say what a hedge is to achieve."""

    @property
    def objective(self) -> str: ...

    @property
    def level(self) -> float: ...

    @property
    def cost(self) -> float: ...

    @property
    def hedge(self) -> str: ...


class HedgingObservation(OptionObservation):
    def __init__(self, env: "Hedging", t: Dates, state: Tensor) -> None:
        super().__init__(env.contract, t, state)
        self.env = env

    @cached_property
    def owed(self) -> Tensor:
        """About the value of all that the hedger pays, in the end. At expiry it is just that."""
        return self.european

    def while_open(self, amounts: Tensor) -> Tensor:
        """Zero where nothing is left to hedge."""
        return amounts

    def with_offset(self, shares: Tensor, sign: int = 1) -> Tensor:
        """Positions as the sum of all the trades that were paid for, or with a sign of -1, back."""
        return shares

    @cached_property
    def d1(self) -> Tensor:
        option = self.contract
        return standardised(self.level, self.variance, option.rate_time, option.yield_time[self.t])

    @cached_property
    def delta(self) -> Tensor:
        """Black-Scholes's, at the variance that is expected from here."""
        sign = self.contract.sign
        return torch.special.ndtr(sign * self.d1).mul_(sign * self.env.retained[self.t])

    @cached_property
    def density(self) -> Tensor:
        """The normal density at d1."""
        return self.d1.square().div_(-2).exp_().mul_((2 * torch.pi) ** -0.5)

    @cached_property
    def gamma(self) -> Tensor:
        deviation = (self.price * self.variance.sqrt()).clamp_min_(1e-12)
        return self.density * self.env.retained[self.t] / deviation

    @cached_property
    def worth(self) -> Tensor:
        """The price of one share, discounted to today."""
        return self.price * self.discount

    def own_features(self) -> list[Tensor]:
        return [4 * self.delta - 2 * self.contract.sign, 5 * self.density - 1]


class Hedging(ContractPaths[HedgingObservation]):
    """The hedging problem as a learner sees it. Tables are (steps + 1, 1), or a row less."""

    contract: Option
    config: Objective
    size = 1.0  # the shares in a position of 1. Amounts are in strikes times this.
    held = 0.0  # the position that it starts from
    unseen = 0.0  # about how much the ask is out by, where the exercise of a right is learned
    risk_aversion: float  # for each unit of the amounts
    retained: Tensor  # how much of a share is left at expiry, once its yield is paid out
    excess_growth: Tensor  # of a share over each step, with its yield and less interest, in the log
    weight: Tensor  # of each step's variance in the qlbs ask
    knee: float  # the worth of a share above which a learned position tapers
    from_delta: bool  # whether qlbs_dp corrects delta, or a fixed outline of the payoff
    aversion: float  # the entropic risk aversion that the objective amounts to
    band_scale: float  # about how far from delta a good position may be

    @abstractmethod
    def move(self, t: Dates, worth: Tensor, after: Tensor) -> Tensor:
        """What a share gains over the step from t, given its worth then and after."""

    @abstractmethod
    def mean_move(self, obs: HedgingObservation) -> Tensor:
        """The mean of that, given the state at the step's start."""

    def seen_from(self, source: "Hedging", first: int, states: Tensor) -> Tensor:
        """States of another env at a run of dates, as a policy of this one sees them."""
        return self.adopt(states, source.contract)


def taper(worth: Tensor, knee: float) -> Tensor:
    """A factor on a learned number of shares that keeps their worth below about `knee`.

    What a hedge leaves of an option is bounded by the strike, so the best correction to it is a
    bounded sum of money. A fixed error in shares has none, so rare prices would decide the ask.
    """
    return (knee / worth).clamp_max_(1)


@runtime_checkable
class Hedger(Protocol):
    def band(self, obs: HedgingObservation) -> tuple[Tensor, Tensor | None]:
        """The position that it wants, and how far from that it lets the held one be, if at all."""


# A policy that was learned by playing the hedging problem acts; any other gives a band.
HedgingPolicy = Hedger | Actor[Observation]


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
    def obs(self) -> HedgingObservation:
        return self.env.observe(slice(0, self.env.steps + 1), self.states)

    @cached_property
    def before(self) -> HedgingObservation:
        """At the start of each step."""
        return self.env.observe(slice(0, self.env.steps), self.states[:-1])

    @cached_property
    def move(self) -> Tensor:
        worth = self.obs.worth
        return self.before.while_open(self.env.move(self.before.t, worth[:-1], worth[1:]))

    @cached_property
    def share_surprise(self) -> Tensor:
        return self.move - self.before.while_open(self.env.mean_move(self.before))

    @cached_property
    def option_surprise(self) -> Tensor:
        """A change with mean zero that is close to that in the option's value."""
        env, before = self.env, self.before
        if not env.market.lognormal:
            return before.delta * self.share_surprise
        if not env.contract.lognormal:  # then to second order, as the surprise's variance is known
            steps = env.market.variance(env.times[:-1], env.contract.dt, env.market.initial)[..., 0]
            variance = before.worth**2 * (steps.expm1() * (2 * env.excess_growth).exp()).float()
            bend = before.gamma / (2 * before.discount) * (self.share_surprise**2 - variance)
            return torch.addcmul(bend, before.delta, self.share_surprise)
        drifted = before.level + env.excess_growth.float()
        return self.obs.european[1:] - before.european_at(drifted)

    def trades(self, positions: Tensor) -> Tensor:
        bought = self.before.with_offset(positions)
        return self.before.while_open(bought.diff(dim=0, prepend=torch.zeros_like(bought[:1])))

    def costs(self, positions: Tensor) -> Tensor:
        return self.trades(positions).abs_().mul_(self.before.worth).mul_(self.env.config.cost)

    def loss(self, positions: Tensor) -> Tensor:
        loss = self.obs.payoff[-1] - (positions * self.move).sum(0)
        return loss + self.costs(positions).sum(0) if self.env.config.cost else loss

    def errors(self, positions: Tensor) -> Tensor:
        """The local error of each step: the change in the option's value, less the shares' gain."""
        return self.obs.owed.diff(dim=0).addcmul_(positions, self.move, value=-1)

    def control_variate(self, positions: Tensor) -> Tensor:
        """Each step's part of the loss that has mean zero, whatever the positions."""
        return torch.addcmul(self.option_surprise, positions, self.share_surprise, value=-1)


class HedgeView(Protocol):
    """A form of the problem that a policy was learned on."""

    @property
    def hedging(self) -> Hedging: ...

    def positions(self, policy: HedgingPolicy, t: slice, state: Tensor, held: Tensor) -> Tensor:
        """What the policy holds at each of a run of dates, given what was held before them."""


def hedge_of(view: HedgeView, policy: HedgingPolicy, paths: Paths) -> Tensor:
    """A policy's positions from the start. It sees the states as its own env would."""
    own, env = view.hedging, paths.env
    states = own.seen_from(env, 0, paths.states[:-1])
    held = torch.full_like(states[0, :, 0], env.held * env.size / own.size)
    positions = view.positions(policy, slice(0, len(states)), states, held)
    return positions if own.size == env.size else positions * (own.size / env.size)
