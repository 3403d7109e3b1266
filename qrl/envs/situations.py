"""What is seen of the states of an American option: its rewards, and learners' inputs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from qrl.envs.protocol import Dates
from qrl.numerics.black_scholes import black_scholes

if TYPE_CHECKING:
    from qrl.envs.american import American


class AmericanSituation:
    """States at some dates. Each part is worked out when it is first asked for."""

    def __init__(self, env: "American", t: Dates, state: Tensor) -> None:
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
        env = self.env
        yield_time = env.yield_time[self.t]
        return black_scholes(env.sign, self.level, self.variance, env.rate_time, yield_time).relu_()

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
        return (self.price + 1).mul_(size / 2) if self.env.sign > 0 else size

    @cached_property
    def coordinate(self) -> Tensor:
        if self.env.underlying.lognormal:
            return self.level
        # Other tails can be long, so they are drawn in, and the cells gather near the strike.
        return self.level / (self.level.abs() + 2 * self.env.reach[self.t])

    @cached_property
    def terms(self) -> Tensor | None:
        return self.env.underlying.terms(self.context)

    @cached_property
    def position(self) -> Tensor:
        return (self.level - self.env.centre[self.t]).div_(8 * self.env.spread[self.t]).add_(0.5)

    @cached_property
    def features(self) -> Tensor:
        env, clock = self.env, self.env.clock[self.t]
        reach = (self.variance + (env.width / 10) ** 2).sqrt_()
        columns = [
            (2 * clock - 1).expand_as(self.level),
            (3 * clock.sqrt() - 2).expand_as(self.level),
            (self.level - env.centre[env.steps // 2]).div_(env.width).clamp_(-6, 6),
            (self.level / reach).clamp_(-4, 4),
            (self.exit / self.scale).clamp_(-6, 6).mul_(2),
        ]
        return torch.stack([*columns, *self.context.unbind(-1)]).movedim(0, -1)


class OneDate:
    """A situation's parts at one of its dates."""

    def __init__(self, whole: AmericanSituation, t: int) -> None:
        self.whole, self.t = whole, t

    def __getattr__(self, name: str) -> Tensor | None:
        part = getattr(self.whole, name)
        axis = -self.whole.env.times.ndim - (name in ("features", "terms"))
        return None if part is None else part.select(axis, self.whole.index(self.t))
