"""Exercise or hold an option at each of its dates.

Amounts are in units of the strike. With shaping, a European value P is a potential: exercise earns
the payoff less P, and holding earns the mean change in P, which is nothing where P is a martingale.
The best policy stays the same, and little more than the early-exercise premium is left to learn.
"""

import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from qrl.envs.protocol import Behaviour, Dates, Episodes, mean_over
from qrl.envs.situations import AmericanSituation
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
        return effort * math.sqrt(13 / self.cost) * (1 if self.shaping else 6)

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

    def observe(self, t: Dates, state: Tensor) -> AmericanSituation:
        return AmericanSituation(self, t, state)

    def example(self) -> AmericanSituation:
        return self.observe(0, self.start(1))

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return self.market.step(state, noise, self.dt[t])

    def walk(self, first: int, steps: int, state: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        shape = (steps, *state.shape[:-1], self.noises)
        noise = torch.randn(shape, generator=rng, device=self.device)
        return self.market.path(state, noise, self.dt[first : first + steps]), noise

    def quadrature(self, draws: int) -> Quadrature:
        return Quadrature(draws, self.noises, self.underlying.drivers, self.device)

    def successors(
        self, t: slice, state: Tensor, rule: Quadrature, rng: Generator
    ) -> Iterator[tuple[AmericanSituation, Tensor]]:
        states = self.block * min(self.noises, 4) // self.noises
        for part in state.split(max(states // (rule.draws * state.shape[:-2].numel()), 1), -2):
            noise, weights = rule.draw(part.shape[:-1], rng)
            following = self.advance(t, part, self.underlying.orient(noise))
            yield self.observe(slice(t.start + 1, t.stop + 1), following), weights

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
                ahead = self.successors(holding, state[holding], self.quadrature(REWARD_DRAWS), rng)
                reward = mean_over(ahead, lambda seen: seen.base)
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
