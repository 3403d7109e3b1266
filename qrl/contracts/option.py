"""What is seen of the states of an option's market. Each part is worked out when asked for."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from qrl.envs.protocol import Dates
from qrl.numerics.black_scholes import black_scholes, standardised

if TYPE_CHECKING:
    from qrl.envs.contract_paths import Contract
    from qrl.problems.exercise.env import ExerciseEnv
    from qrl.problems.hedging.env import HedgingEnv


class Moment:
    """States at some dates. Amounts are in units of the strike, and discounted to today."""

    def __init__(self, env: "Contract[Any]", t: Dates, state: Tensor) -> None:
        self.env, self.t, self.state = env, t, state
        self.level, self.context = env.underlying.describe(state)

    def index(self, t: int) -> int:
        assert isinstance(self.t, slice)
        return t - self.t.start

    def at(self, t: int) -> Any:
        return OneDate(self, t)

    @cached_property
    def price(self) -> Tensor:
        return self.level.exp()

    @cached_property
    def payoff(self) -> Tensor:
        return (self.price - 1 if self.env.sign > 0 else 1 - self.price).relu_().mul_(self.discount)

    @property
    def discount(self) -> Tensor:
        return self.env.discount[self.t]

    @cached_property
    def variance(self) -> Tensor:
        return self.env.underlying.variance(self.state, self.context, self.env.left[self.t]).float()

    @cached_property
    def european(self) -> Tensor:
        return self.european_at(self.level)

    def european_at(self, level: Tensor) -> Tensor:
        env = self.env
        yield_time = env.yield_time[self.t]
        return black_scholes(env.sign, level, self.variance, env.rate_time, yield_time).relu_()

    @cached_property
    def squashed_level(self) -> Tensor:
        """The log price with its tails drawn in, so that equal cells gather near the strike."""
        return self.level / (self.level.abs() + 2 * self.env.reach[self.t])

    @cached_property
    def terms(self) -> Tensor | None:
        return self.env.underlying.terms(self.context)

    @cached_property
    def position(self) -> Tensor:
        return (self.level - self.env.centre[self.t]).div_(8 * self.env.spread[self.t]).add_(0.5)

    def _features(self, *own: Tensor) -> Tensor:
        env, clock = self.env, self.env.clock[self.t]
        reach = (self.variance + (env.width / 10) ** 2).sqrt_()
        columns = [
            2 * clock - 1,
            3 * clock.sqrt() - 2,
            (self.level - env.centre[env.steps // 2]).div_(env.width).clamp_(-6, 6),
            (self.level / reach).clamp_(-4, 4),
            *own,
            *self.context.unbind(-1),
        ]
        return torch.stack([column.expand_as(self.level) for column in columns]).movedim(0, -1)


class ContractObservation(Moment):
    env: "ExerciseEnv"

    @cached_property
    def european(self) -> Tensor:
        if self.env.payouts is None:
            return self.european_at(self.level)
        return self.european_at(
            (self.price - self.env.payouts.owed[self.t]).clamp_min_(1e-9).log_()
        )

    @cached_property
    def gain(self) -> Tensor:
        return self.payoff - self.european if self.env.controlled else self.payoff

    @cached_property
    def base(self) -> Tensor:
        if self.env.shaping and not self.env.controlled:
            return self.european
        return torch.zeros_like(self.discount)

    @cached_property
    def exit(self) -> Tensor:
        return self.gain.relu().sub_(self.base)

    @cached_property
    def may_exit(self) -> Tensor:
        return self.gain > 0

    @cached_property
    def scale(self) -> Tensor:
        size = self.env.size[self.t]
        # A call's value grows without limit, in step with the price.
        if self.env.sign < 0:
            return size
        return (self.price + self.env.least_price[self.t]).mul_(size / 2)

    @cached_property
    def limits(self) -> Tensor | None:
        """The least and the most that holding a call is worth, less the control, stacked last."""
        env = self.env
        if not env.heavy_tailed or env.market.assets > 1:
            return None
        at_expiry = self.price * torch.exp(-env.yield_time[self.t])
        most = torch.maximum(self.price * self.discount, at_expiry)
        if env.controlled:
            least, most = torch.zeros_like(most), (most - self.european).relu_()
        elif env.payouts or env.market.discrete:
            least = torch.zeros_like(most)
        else:
            least = (at_expiry - env.discount[-1]).relu_()
        return torch.stack([least, most], -1)

    @property
    def coordinate(self) -> Tensor:
        return self.level if self.env.lognormal else self.squashed_level

    @cached_property
    def features(self) -> Tensor:
        payouts = () if self.env.payouts is None else self.env.payouts.features[:, self.t]
        return self._features((self.exit / self.scale).clamp_(-6, 6).mul_(2), *payouts)


class HedgingObservation(Moment):
    env: "HedgingEnv"

    @cached_property
    def d1(self) -> Tensor:
        env = self.env
        return standardised(self.level, self.variance, env.rate_time, env.yield_time[self.t])

    @cached_property
    def delta(self) -> Tensor:
        """Black-Scholes's, at the variance that is expected from here."""
        sign = self.env.sign
        return torch.special.ndtr(sign * self.d1).mul_(sign * self.env.retained[self.t])

    @cached_property
    def density(self) -> Tensor:
        return self.d1.square().div_(-2).exp_().mul_((2 * torch.pi) ** -0.5)

    @cached_property
    def gamma(self) -> Tensor:
        deviation = (self.price * self.variance.sqrt()).clamp_min_(1e-12)
        return self.density * self.env.retained[self.t] / deviation

    @cached_property
    def worth(self) -> Tensor:
        """Of one share, discounted."""
        return self.price * self.discount

    @cached_property
    def features(self) -> Tensor:
        return self._features(4 * self.delta - 2 * self.env.sign, 5 * self.density - 1)


class OneDate:
    """A situation's parts at one of its dates."""

    def __init__(self, whole: Moment, t: int) -> None:
        self.whole, self.t = whole, t

    def __getattr__(self, name: str) -> Tensor | None:
        part = getattr(self.whole, name)
        axis = -self.whole.env.times.ndim - (name in ("features", "terms", "state", "limits"))
        return None if part is None else part.select(axis, self.whole.index(self.t))
