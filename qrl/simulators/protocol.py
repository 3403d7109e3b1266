"""What an env may ask of a market model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import torch
from torch import Generator, Tensor


@dataclass(frozen=True)
class Simulator(ABC):
    """A pure, batched market model.

    A state is (..., paths, factors) in single precision. Its first `assets` factors are log prices,
    in the unit that the model was built with. Parameters and `dt` broadcast against (..., paths),
    so they may carry a leading axis of contracts.
    """

    lognormal: ClassVar[bool] = False  # whether Black-Scholes is exact
    bias: ClassVar[float] = 0.0  # how far its time steps may move a price, as a fraction of it

    initial: Tensor  # today's state in double precision: (..., 1, factors)
    rate: Tensor
    dividend: Tensor  # the yields: (..., assets)
    noises: int  # how many standard normals a step takes; the first ones matter most

    @property
    def assets(self) -> int:
        return self.dividend.shape[-1]

    @abstractmethod
    def step(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        """The state `dt` later. Discounted prices, dividends reinvested, are martingales."""

    def path(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        """`state`, and where it is after each of the steps along the first axis of the others."""
        states = [state]
        for step_noise, step_dt in zip(noise, dt, strict=True):
            states.append(self.step(states[-1], step_noise, step_dt))
        return torch.stack(states)

    @abstractmethod
    def variance(self, state: Tensor, horizon: Tensor) -> Tensor:
        """About how much variance each log price has over the horizon: (..., assets)."""

    @abstractmethod
    def context(self, state: Tensor) -> Tensor:
        """The factors that are not prices, scaled to stay near [-1, 1]."""

    @abstractmethod
    def scatter(self, paths: int, spread: Tensor, rng: Generator) -> Tensor:
        """States around today's to explore from, with log prices about `spread` apart."""


@runtime_checkable
class ManyAssets(Protocol):
    """A model whose assets have constant vols and correlations."""

    @property
    def assets(self) -> int: ...

    @property
    def dividend(self) -> Tensor: ...

    @property
    def vol(self) -> Tensor: ...

    def exposure(self, weights: Tensor) -> Tensor:
        """How a portfolio's return loads on each noise, per root of a year: (..., noises)."""
