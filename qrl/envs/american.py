"""Exercise or hold an option at each of its dates.

Amounts are in units of the strike. With shaping, a European value P is a potential: exercise earns
the payoff less P, and holding earns the mean change in P, which is nothing where P is a martingale.
The best policy stays the same, and little more than the early-exercise premium is left to learn.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Generator, Tensor

from qrl.envs.protocol import Behaviour, Dates, Episodes, Situation
from qrl.envs.underlyings import Underlying
from qrl.numerics.black_scholes import black_scholes
from qrl.numerics.quadrature import Quadrature
from qrl.simulators.protocol import Simulator

EXPLORING_SPREAD = 0.5  # of the log price's deviation at expiry
SMALLEST_WIDTH = 0.02
REWARD_DRAWS = 16


class American:
    """A put (sign -1) or call (sign 1) on `underlying`, at `times`: (steps + 1, *contracts, 1)."""

    actions = 1  # to hold; exercise is the exit

    def __init__(
        self, market: Simulator, underlying: Underlying, sign: int, times: Tensor, shaping: bool
    ) -> None:
        self.market, self.underlying, self.sign, self.shaping = market, underlying, sign, shaping
        self.times, self.device, self.steps = times, times.device, len(times) - 1
        self.factors, self.noises = market.initial.shape[-1], market.noises
        self.controlled = shaping and underlying.lognormal
        self.block = 2**17 if self.device.type == "cpu" else 2**24  # states worked on at once

        maturity, self.dt = times[-1], times.diff(dim=0)
        self.left = (maturity - times).float()
        self.clock = self.left / maturity.clamp_min(1e-12).float()
        self.discount = torch.exp(-market.rate * times).float()
        self.rate_time = (market.rate * maturity).float()
        self.yield_time = (market.rate * times + underlying.dividend * (maturity - times)).float()

        # Where the paths go, so that learners' inputs and targets are about one on any contract.
        level, context = underlying.describe(market.initial)
        variance = underlying.variance(market.initial, context, times)
        self.stake = min(float(variance[-1].max().sqrt()), 1.0)  # about what a lucky path pays
        self.width = variance[-1].sqrt().clamp_min(SMALLEST_WIDTH).float()
        self.centre = (level + (market.rate - underlying.dividend) * times - variance / 2).float()
        self.spread = (variance + (EXPLORING_SPREAD * self.width) ** 2).sqrt().float()
        self.reach = self.width * (self.clock + 0.01).sqrt()
        interest = (market.rate.abs() + underlying.dividend.abs()) * maturity
        self.premium = -torch.expm1(-interest).clamp_max(-1e-4).float() / 2
        if shaping:
            size = self.premium if self.controlled else (self.premium + self.width) / 4
            self.size = size * (self.clock + 0.02).sqrt() * self.discount
        else:
            depth = -torch.expm1(-(sign * level).relu()).float()
            self.size = (self.premium + self.width + depth) / 2 * self.discount

    @property
    def cost(self) -> int:
        """About how long one state takes to simulate and value, where a plain one takes 13."""
        return 12 + self.factors + 4 * max(self.noises - self.factors, 0)

    @property
    def effort(self) -> float:
        # More where there is more to lose by exercising a little early or late, or more dates to
        # carry a value through, or no shaping. Less where each transition is dear.
        at_stake = float(self.premium.max() * self.width.max().clamp(0.4, 1)) / 0.02
        effort = max(min(at_stake, 16) ** 0.5, self.steps / 250, 1)
        return effort * math.sqrt(13 / self.cost) * (1 if self.shaping else 4)

    @property
    def draws(self) -> int:
        if self.underlying.lognormal:
            return 8
        return 64 if self.underlying.drivers <= 2 else 256

    @property
    def gap_draws(self) -> int:
        """Noise in the mean over successors raises the upper bound, so that takes more of them."""
        return min(self.draws * (2 if self.cost < 24 else 4), 256)

    def precision(self, price: float) -> float:
        """A bound on the errors that no number of paths removes: rounding, and the time step."""
        rounding = 2**-24 * math.sqrt(self.steps) * (1 + price) * bool(self.times[-1])
        return rounding + self.market.bias * price

    def shaped(self) -> "American":
        """The same problem with shaping on, as the evaluator uses it."""
        if self.shaping:
            return self
        return American(self.market, self.underlying, self.sign, self.times, True)

    def today(self) -> tuple[float, float]:
        """The payoff and the control now, in double precision."""
        level, context = self.underlying.describe(self.market.initial)
        maturity = self.times[-1]
        european = black_scholes(
            self.sign,
            level,
            self.underlying.variance(self.market.initial, context, maturity),
            self.market.rate * maturity,
            self.underlying.dividend * maturity,
        )
        return float((self.sign * level.expm1()).relu()), float(european.relu() * self.controlled)

    def start(self, paths: int) -> Tensor:
        initial = self.market.initial.float()
        return initial.expand(*initial.shape[:-2], paths, -1)

    def scatter(self, paths: int, rng: Generator) -> Tensor:
        return self.market.scatter(paths, EXPLORING_SPREAD * self.width, rng)

    def observe(self, t: Dates, state: Tensor) -> "AmericanSituation":
        return AmericanSituation(self, t, state)

    def example(self) -> "AmericanSituation":
        return self.observe(0, self.start(1))

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return self.market.step(state, noise, self.dt[t])

    def walk(self, first: int, steps: int, state: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        shape = (steps, *state.shape[:-1], self.noises)
        noise = torch.randn(shape, generator=rng, device=self.device)
        return self.market.path(state, noise, self.dt[first : first + steps]), noise

    def quadrature(self, draws: int) -> Quadrature:
        return Quadrature(draws, self.noises, self.underlying.drivers, self.device)

    def expect(
        self,
        value: Callable[[Situation], Tensor],
        t: Dates,
        state: Tensor,
        rule: Quadrature,
        rng: Generator,
    ) -> Tensor:
        following = slice(t.start + 1, t.stop + 1) if isinstance(t, slice) else t + 1
        states = self.block * min(self.noises, 4) // self.noises
        means = []
        for part in state.split(max(states // (rule.draws * state.shape[:-2].numel()), 1), -2):
            noise, weights = rule.draw(part.shape[:-1], rng)
            seen = self.observe(following, self.advance(t, part, self.underlying.orient(noise)))
            means.append((value(seen) * weights).sum(0))
        return torch.cat(means, -1)

    def play(
        self, behaviour: Behaviour, paths: int, rounds: int, rng: Generator
    ) -> Iterator[Episodes]:
        # No action moves the market, so many rounds of paths are simulated in one go.
        together = max(8 * self.block // (paths * self.steps * self.noises), 1)
        holding = slice(0, self.steps)
        for done in range(0, rounds, together):
            starts = self.scatter(paths * min(together, rounds - done), rng)
            state, noise = self.walk(0, self.steps, starts, rng)
            reward = torch.zeros_like(state[holding, ..., 0])
            if self.shaping and not self.controlled:
                rule = self.quadrature(REWARD_DRAWS)
                reward = self.expect(lambda seen: seen.base, holding, state[holding], rule, rng)
                reward -= self.observe(holding, state[holding]).base
            if self.shaping:
                mirrored = self.advance(holding, state[holding], -noise)
            for first in range(0, state.shape[-2], paths):
                part = (..., slice(first, first + paths), slice(None))
                seen = self.observe(slice(0, self.steps + 1), state[part].contiguous())
                twin = (
                    self.observe(slice(1, None), mirrored[part].clone()) if self.shaping else None
                )
                yield Episodes(seen, behaviour(seen)[holding], reward[part[:2]], twin)


class AmericanSituation:
    """States at some dates. Each part is worked out when it is first asked for."""

    def __init__(self, env: American, t: Dates, state: Tensor) -> None:
        self.env, self.t, self.state = env, t, state
        self.level, self.context = env.underlying.describe(state)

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
        return self.level.new_zeros(())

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
