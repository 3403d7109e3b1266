"""A put or a call on one price or on a function of several: vanillas and baskets.

With shaping, the European value P is a potential. Exercise earns the payoff less P, and holding
earns the mean change in P. Where Black-Scholes is exact, P is a martingale and that change is
nothing, so only the early-exercise premium is left to learn.
"""

from functools import cached_property

import torch
from torch import Generator, Tensor

from qrl.config.options import OptionConfig
from qrl.contracts.protocol import (
    EXPLORING_SPREAD,
    HEAVY_DEVIATION,
    Contract,
    ContractObservation,
    Dates,
    Timeline,
)
from qrl.contracts.underlyings import underlying_of
from qrl.numerics.black_scholes import black_scholes
from qrl.numerics.payoff import payoff
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

LARGEST_GROWTH = 2.0  # of the rewards over time, that their scale may ignore
DEEPEST_START = 3.0  # deviations into the money, where a few paths alone would never get to
FAR_ABOVE = 10.0  # in the log price: where a call is as good as a share


class Option(Contract):
    floor = 0.0
    path_independent = True

    def __init__(
        self, config: OptionConfig, market: Simulator, timeline: Timeline, shaping: bool
    ) -> None:
        super().__init__(config, market, timeline, shaping)
        self.sign, times, today = config.sign, self.times, self.times[0]
        self.underlying = underlying = underlying_of(config.payoff, market)
        self.drivers, self.lognormal = (
            underlying.drivers,
            self.path_independent and underlying.lognormal,
        )
        self.controlled = shaping and self.lognormal
        self.has_potential = shaping and not self.lognormal
        steady = market.lognormal or market.discrete
        self.heavy_tailed = self.sign > 0 and not (
            steady and float(self.widest.max()) < HEAVY_DEVIATION**2
        )

        # What Black-Scholes needs at each date, to give a value that is discounted to today.
        interest = market.rates.until(times)
        self.discount, self.rate_time = torch.exp(-interest).float(), interest[-1].float()
        self.yield_time = (interest + underlying.paid_out(times, self.left)).float()

        # Where the paths go, so that learners' inputs and targets are about one on any contract.
        level, context = underlying.describe(market.initial)
        variance = underlying.variance(today, times, market.initial, context)
        carry = (market.growth(today, times) + market.paid_out(today, times)).mean(-1)
        self.deviation = variance[-1].sqrt()
        self.centre = (level + carry - underlying.paid_out(today, times) - variance / 2).float()
        self.spread = (variance + (EXPLORING_SPREAD * self.width) ** 2).sqrt().float()
        self.reach = self.width * (self.clock + 0.01).sqrt()
        self.income = (
            interest.diff(dim=0).abs() + underlying.paid_out(times[:-1], self.dt).abs()
        ).sum(0)
        self.set_scale(LARGEST_GROWTH)

    def set_scale(self, largest_growth: float) -> None:
        """Set the size of the rewards at each date, in today's money.

        A negative rate or yield makes later amounts grow. An error at a late date is carried back
        to all before it, so no date's size may be much smaller than a later one's.
        """
        self.premium = -torch.expm1(-self.income).clamp_max(-1e-4).float() / 2
        if self.shaping:
            size = self.premium if self.controlled else (self.premium + self.width) / 4
            size = size * (self.clock + 0.02).sqrt()
        else:
            depth = -torch.expm1(-(self.sign * self.centre[0]).relu())
            size = (self.premium + self.width + depth) / 2
        earned = self.underlying.paid_out if self.sign > 0 else self.market.rates.over
        growth = torch.exp(-earned(self.times, self.left)).float()
        self.size = size * self.discount * (growth / largest_growth).clamp_min(1)
        # A call's size has a floor of about one strike, which must not grow with a negative rate.
        self.least_price = (largest_growth / self.discount).clamp_max(1)

    def observe(self, t: Dates, state: Tensor) -> "OptionObservation":
        return OptionObservation(self, t, state)

    def today(self, state: State) -> tuple[Tensor, Tensor]:
        (level, context), today, maturity = self.underlying.describe(state), *self.times[[0, -1]]
        exercised = payoff(self.sign, level.exp())
        if not self.controlled:
            return exercised, torch.zeros_like(exercised)
        european = black_scholes(
            self.sign,
            level,
            self.underlying.variance(today, maturity, state, context),
            self.market.rates.until(maturity),
            self.underlying.paid_out(today, maturity),
        )
        return exercised, european.relu()

    def exploring_starts(self, paths: int, rng: Generator) -> State:
        state = super().exploring_starts(paths, rng)
        if self.few_paths:
            depth = torch.linspace(0, 1, paths, device=rng.device)[:, None] ** 4 * DEEPEST_START
            state = state.shifted(self.sign * self.width[..., None] * depth)
        if not self.heavy_tailed or self.market.discrete:
            return state
        # Half of the paths start higher, to pass through the prices that carry a call's value.
        share = torch.rand((paths, 1), generator=rng, device=rng.device).mul_(2).sub_(1).relu_()
        return state.shifted(self.widest[..., None] * share)

    def payoff_slopes(self, t: Dates, state: Tensor) -> Tensor:
        obs = self.observe(t, state)
        slope = torch.where(obs.payoff > 0, self.sign * obs.price * obs.discount, 0)
        return slope[..., None] * self.underlying.weights(obs.named)

    def _forgone(self) -> Tensor:
        """The interest or the yield that waiting gives up over each step."""
        interest = self.market.rates.over(self.times[:-1], self.dt)
        paid_out = self.underlying.paid_out(self.times[:-1], self.dt)
        return (self.sign * paid_out).relu() + (-self.sign * interest).relu()

    def most_beyond_control(self) -> Tensor:
        if not self.controlled:
            return super().most_beyond_control()
        forgone, dates = self._forgone(), self.timeline.exercisable
        if dates is not None:
            forgone = forgone * (dates[:-1].cumsum(0) > 0)
        return super().most_beyond_control().minimum(forgone.sum(0))

    def cost_of_waiting(self) -> Tensor | None:
        if not self.underlying.lognormal:
            return None
        timeline, cost = self.timeline, self._forgone() / self.dt.clamp_min(1e-12)
        if timeline.exercisable is not None:
            cost = cost.where(timeline.exercisable[:-1] & timeline.exercisable[1:], torch.inf)
        if timeline.cash is not None and self.sign > 0:
            cost = cost.where(timeline.cash[:-1] == 0, torch.inf)
        return torch.cat([cost, torch.full_like(cost[:1], torch.inf)])

    def orient(self, noise: Tensor) -> Tensor:
        return self.underlying.orient(noise)

    def with_tail(
        self, t: Dates, state: State, following: State, weights: Tensor
    ) -> tuple[State, Tensor]:
        """Under a heavy tail, one more successor stands for the prices that the draws miss.

        It lies far above the strike, with the weight that makes the mean price exact. That weight
        has mean zero, so any mean stays unbiased. Where many noises move the price, two near
        successors with opposite weights do the same, and take out the noise that a delta would.
        """
        if not (self.heavy_tailed or self.market.many_noises) or self.market.assets > 1:
            return following, weights
        level = state.log_prices[..., 0]
        far = level.relu() + FAR_ABOVE
        drawn = ((following.log_prices[..., 0] - level).expm1() * weights).sum(0)
        missed = self.market.mean_return(self.times[t], self.dt[t], state).float() - drawn
        if not self.heavy_tailed:
            move = self.market.variance(self.times[t], self.dt[t], state).sqrt().clamp(1e-3, 0.5)
            pair = torch.stack([state.shifted(side * move).packed for side in (1, -1)])
            weight = missed / (2 * move[..., 0].sinh())
            return state.like(torch.cat([following.packed, pair])), torch.cat(
                [weights, torch.stack([weight, -weight])]
            )
        states = torch.cat([following.packed, state.replace(far[..., None]).packed[None]])
        return state.like(states), torch.cat([weights, (missed * (level - far).exp())[None]])


class OptionObservation(ContractObservation[Option]):
    def __init__(self, contract: Option, t: Dates, state: Tensor) -> None:
        super().__init__(contract, t, state)
        # The underlying's log price, and whatever else of the state bears on its future.
        self.level, self.context = contract.underlying.describe(self.named)

    @cached_property
    def price(self) -> Tensor:
        return self.level.exp()

    @cached_property
    def payoff(self) -> Tensor:
        return payoff(self.contract.sign, self.price).mul_(self.discount)

    @cached_property
    def variance(self) -> Tensor:
        """About how much the underlying's log price has until expiry."""
        option = self.contract
        now, left = option.times[self.t], option.left[self.t]
        return option.underlying.variance(now, left, self.named, self.context).float()

    @cached_property
    def european(self) -> Tensor:
        return self.european_at(self.level)

    def european_at(self, level: Tensor) -> Tensor:
        option = self.contract
        rate_time, yield_time = option.rate_time, option.yield_time[self.t]
        return black_scholes(option.sign, level, self.variance, rate_time, yield_time).relu_()

    @cached_property
    def gain(self) -> Tensor:
        return self.payoff - self.european if self.contract.controlled else self.payoff

    @cached_property
    def base(self) -> Tensor:
        if self.contract.has_potential:
            return self.european
        return torch.zeros_like(self.discount)

    @cached_property
    def scale(self) -> Tensor:
        option = self.contract
        if option.sign < 0:
            return option.size[self.t]
        # A call's value grows without limit, in step with the price.
        return (self.price + option.least_price[self.t]).mul_(option.size[self.t] / 2)

    @cached_property
    def limits(self) -> Tensor | None:
        """A call is worth at most the share, and at least the forward on it."""
        option = self.contract
        if not option.heavy_tailed or option.market.assets > 1:
            return None
        at_expiry = self.price * torch.exp(-option.yield_time[self.t])
        most = torch.maximum(self.price * self.discount, at_expiry)
        least = torch.zeros_like(most)
        if option.controlled:
            most = (most - self.european).relu_()
        elif option.path_independent and not option.market.discrete:
            least = (at_expiry - option.discount[-1]).relu_()
        return torch.stack([least, most], -1)

    @cached_property
    def squashed_level(self) -> Tensor:
        """The log price with its tails drawn in, so that equal cells gather near the strike."""
        return self.level / (self.level.abs() + 2 * self.contract.reach[self.t])

    @cached_property
    def coordinate(self) -> Tensor:
        return self.level if self.contract.lognormal else self.squashed_level

    @cached_property
    def terms(self) -> Tensor | None:
        return self.contract.underlying.terms(self.context)

    @cached_property
    def position(self) -> Tensor:
        option = self.contract
        return (self.level - option.centre[self.t]).div_(8 * option.spread[self.t]).add_(0.5)

    def own_features(self) -> list[Tensor]:
        """What a network sees beside the time, the price and the context."""
        columns = [(self.exit / self.scale).clamp_(-6, 6).mul_(2)]
        return columns if self.exercisable is None else [*columns, 2.0 * self.exercisable - 1]

    def engineered(self) -> Tensor:
        option, clock = self.contract, self.contract.clock[self.t]
        reach = (self.variance + (option.width / 10) ** 2).sqrt_()
        columns = [
            2 * clock - 1,
            3 * clock.sqrt() - 2,
            (self.level - option.centre[option.steps // 2]).div_(option.width).clamp_(-6, 6),
            (self.level / reach).clamp_(-4, 4),
            *self.own_features(),
            *self.context.unbind(-1),
        ]
        return torch.stack([column.expand_as(self.level) for column in columns]).movedim(0, -1)
