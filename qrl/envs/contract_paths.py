"""The paths of a contract in its market: what the exercise and the hedging problem share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Generic, Self, TypeVar

import torch
from torch import Generator, Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.job import Problem
from qrl.config.options import OptionConfig
from qrl.config.simulators import Market
from qrl.contracts.protocol import Contract, Dates
from qrl.numerics.blocks import block_size
from qrl.numerics.quadrature import Quadrature
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

Obs = TypeVar("Obs", covariant=True)


def market_of(problem: Problem[OptionConfig, Market], device: torch.device) -> Simulator:
    """The problem's simulator, with prices in units of the strike."""
    contract, config = problem.env, problem.env.simulated(problem.simulator)
    model: type[Simulator] = SIMULATORS[config.name].load()
    return model.build(config, contract.price_unit(config), contract.market_dates(config), device)


class ContractPaths(ABC, Generic[Obs]):
    """States are packed into one tensor, (..., *contracts, paths, factors)."""

    def __init__(self, contract: Contract) -> None:
        self.contract, self.market = contract, contract.market
        self.times, self.steps, self.device = contract.times, contract.steps, contract.times.device
        self.factors, self.noises = contract.initial.packed.shape[-1], contract.noises
        self.rounding = contract.rounding()
        self.contracts, self.block = self.times[0].numel(), block_size(self.device)

    @abstractmethod
    def observe(self, t: Dates, state: Tensor) -> Obs: ...

    def example(self) -> Obs:
        return self.observe(0, self.start(1))

    @property
    def cost(self) -> int:
        return self.contract.cost

    @property
    def draws(self) -> int:
        """How many successors of a state give a close estimate of a mean over them."""
        if self.contract.lognormal:
            return 8
        return {1: 32, 2: 64}.get(self.contract.drivers, 256)

    def named(self, state: Tensor) -> State:
        return self.contract.initial.like(state)

    def start(self, paths: int) -> Tensor:
        initial = self.contract.initial.packed.float()
        return initial.expand(*initial.shape[:-2], paths, -1)

    def exploring_starts(self, paths: int, rng: Generator) -> Tensor:
        return self.contract.exploring_starts(paths, rng).packed

    def adopt(self, state: Tensor, source: Contract) -> Tensor:
        """Convert a state from another simulator. Only the prices and the memory carry over."""
        theirs, shift = (
            source.initial.like(state),
            math.log(source.price_unit / self.contract.price_unit),
        )
        if type(source.market) is type(self.market):
            return theirs.shifted(state.new_tensor(shift)).packed if shift else state
        memory = {name: theirs[name] for name in theirs.names[len(source.market.initial.names) :]}
        return self.contract.initial.float().replace(theirs.log_prices + shift, **memory).packed

    def noise(self, steps: int, state: Tensor, rng: Generator) -> Tensor:
        shape = (steps, *state.shape[:-1], self.noises)
        return torch.randn(shape, generator=rng, device=self.device)

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return self.contract.advance(t, self.named(state), noise).packed

    def path(self, first: int, state: Tensor, noise: Tensor) -> Tensor:
        return self.contract.path(first, self.named(state), noise).packed

    def walk(self, first: int, steps: int, state: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """`state` at date `first` and the states that follow it, and the noise that led to them."""
        noise = self.noise(steps, state, rng)
        return self.path(first, state, noise), noise

    def explore(
        self, first: int, steps: int, state: Tensor, rng: Generator, widely: bool = False
    ) -> Tensor:
        """The states of `walk`, to train on."""
        return self.walk(first, steps, state, rng)[0]

    def quadrature(self, draws: int) -> Quadrature:
        drivers, mirrored = self.contract.drivers, self.market.discrete
        return Quadrature(draws, self.noises, drivers, self.device, mirrored)

    def successors(
        self, t: slice, state: Tensor, rule: Quadrature, rng: Generator
    ) -> Iterator[tuple[Obs, Tensor]]:
        """Draws of each state's next one, along a new first axis, a block of paths at a time."""
        # A step of many dates makes many calls, each on one date's share of the noise.
        states = self.block * min(self.noises, 4 * self.contract.parts**0.5) // self.noises
        for part in state.split(max(int(states) // (rule.draws * state.shape[:-2].numel()), 1), -2):
            noise, weights = rule.draw(part.shape[:-1], rng)
            yield self.after(t, part, self.contract.orient(noise), weights)

    def after(self, t: slice, state: Tensor, noise: Tensor, weights: Tensor) -> tuple[Obs, Tensor]:
        """The successors that these draws of the noise lead to, and their weights."""
        return self.observe(slice(t.start + 1, t.stop + 1), self.advance(t, state, noise)), weights

    def with_half_the_step(self) -> Self | None:
        """The same problem on a finer scheme, or None if the simulator's steps are exact."""
        if not (market := self.market.with_half_the_step()):
            return None
        finer = copy(self)
        finer.contract, finer.market = copy(self.contract), market
        finer.contract.market = market
        finer.noises = finer.contract.noises
        return finer
