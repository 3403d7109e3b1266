"""An option in a market, at its dates: what the exercise and the hedging problem share."""

import math
from collections.abc import Iterator
from copy import copy
from typing import Generic, Self, TypeVar

import torch
from torch import Generator, Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.job import Problem
from qrl.config.options import PAYOFFS
from qrl.contracts.option import Moment
from qrl.contracts.underlyings import underlying_of
from qrl.envs.protocol import Dates
from qrl.numerics.blocks import block_size
from qrl.numerics.quadrature import Quadrature
from qrl.simulators.protocol import Simulator

EXPLORING_SPREAD = 0.5  # of the log price's deviation at expiry
SMALLEST_WIDTH = 0.02

Seen = TypeVar("Seen", bound=Moment)


def market_of(problem: Problem, dates: list[float], device: torch.device) -> Simulator:
    model = SIMULATORS[problem.simulator.name].load()
    return model.build(problem.simulator, problem.env.strike, dates, device)


class Contract(Generic[Seen]):
    """Prices are in units of the strike, and `times` is (steps + 1, *contracts, 1)."""

    situation: type[Seen]

    def __init__(self, market: Simulator, payoff: str, times: Tensor) -> None:
        self.market, self.payoff, self.sign = market, payoff, PAYOFFS[payoff].sign
        self.underlying = underlying = underlying_of(payoff, market)
        self.times, self.device, self.steps = times, times.device, len(times) - 1
        self.factors, self.noises = market.initial.shape[-1], market.noises
        self.contracts, self.block = times[0].numel(), block_size(self.device)
        self.lognormal = underlying.lognormal

        maturity, self.dt = times[-1], times.diff(dim=0)
        self.left = (maturity - times).float()
        self.clock = self.left / maturity.clamp_min(1e-12).float()
        self.discount = torch.exp(-market.rate * times).float()
        self.rate_time = (market.rate * maturity).float()
        self.yield_time = (market.rate * times + underlying.dividend * (maturity - times)).float()

        # Where the paths go, so that learners' inputs and targets are about one on any contract.
        level, context = underlying.describe(market.initial)
        variance = underlying.variance(market.initial, context, times)
        growth = (market.growth + market.dividend).mean(-1) - underlying.dividend
        self.deviation = variance[-1].sqrt()
        self.width = self.deviation.clamp_min(SMALLEST_WIDTH).float()
        self.centre = (level + growth * times - variance / 2).float()
        self.spread = (variance + (EXPLORING_SPREAD * self.width) ** 2).sqrt().float()
        self.reach = self.width * (self.clock + 0.01).sqrt()

    @property
    def cost(self) -> int:
        """About how long one state takes to simulate and value, where a plain one takes 13."""
        return 12 + self.factors + 4 * max(self.noises - self.factors, 0)

    @property
    def draws(self) -> int:
        if self.lognormal:
            return 8
        return {1: 32, 2: 64}.get(self.underlying.drivers, 256)

    def rounding(self) -> float:
        """About how much of the strike single precision may lose along a path."""
        exponents = self.rate_time.abs() + self.yield_time.abs().amax(0)
        return 2**-24 * (math.sqrt(self.steps) + float(exponents.max()))

    def start(self, paths: int) -> Tensor:
        initial = self.market.initial.float()
        return initial.expand(*initial.shape[:-2], paths, -1)

    def exploring_starts(self, paths: int, rng: Generator) -> Tensor:
        return self.market.exploring_starts(paths, EXPLORING_SPREAD * self.width, rng)

    def observe(self, t: Dates, state: Tensor) -> Seen:
        return self.situation(self, t, state)

    def example(self) -> Seen:
        return self.observe(0, self.start(1))

    def adopt(self, state: Tensor, source: Simulator) -> Tensor:
        """A state of another model as one of this, which must have no context to be told."""
        if type(source) is type(self.market):
            return state
        initial, assets = self.market.initial.float(), self.market.assets
        return self.market.shifted(initial, state[..., :assets] - initial[..., :assets])

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return self.market.step(state, noise, self.dt[t])

    def noise(self, steps: int, state: Tensor, rng: Generator) -> Tensor:
        shape = (steps, *state.shape[:-1], self.noises)
        return torch.randn(shape, generator=rng, device=self.device)

    def path(self, first: int, state: Tensor, noise: Tensor) -> Tensor:
        return self.market.path(state, noise, self.dt[first : first + len(noise)])

    def walk(self, first: int, steps: int, state: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        noise = self.noise(steps, state, rng)
        return self.path(first, state, noise), noise

    def quadrature(self, draws: int) -> Quadrature:
        drivers, mirrored = self.underlying.drivers, self.market.discrete
        return Quadrature(draws, self.noises, drivers, self.device, mirrored)

    def successors(
        self, t: slice, state: Tensor, rule: Quadrature, rng: Generator
    ) -> Iterator[tuple[Seen, Tensor]]:
        states = self.block * min(self.noises, 4) // self.noises
        for part in state.split(max(states // (rule.draws * state.shape[:-2].numel()), 1), -2):
            noise, weights = rule.draw(part.shape[:-1], rng)
            yield self.after(t, part, self.underlying.orient(noise), weights)

    def after(self, t: slice, state: Tensor, noise: Tensor, weights: Tensor) -> tuple[Seen, Tensor]:
        """The successors that these draws of the noise lead to, and their weights."""
        return self.observe(slice(t.start + 1, t.stop + 1), self.advance(t, state, noise)), weights

    def with_half_the_step(self) -> Self | None:
        """The same problem on a finer scheme, or None if the simulator's steps are exact."""
        if not (market := self.market.with_half_the_step()):
            return None
        finer = copy(self)
        finer.market, finer.noises = market, market.noises
        return finer
