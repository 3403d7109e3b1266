"""What an env may ask of a market model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import torch
from torch import Generator, Tensor

from qrl.config.simulators import Market


def double(values: object, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device=device)


@dataclass(frozen=True)
class Simulator(ABC):
    """A pure, batched market model.

    A state is (..., paths, factors) in single precision. Its first `assets` factors are log prices,
    in the unit that the model was built with. Parameters and `dt` broadcast against (..., paths),
    so they may carry a leading axis of contracts.
    """

    lognormal: ClassVar[bool] = False  # whether Black-Scholes is exact
    discrete: ClassVar[bool] = False  # whether its states lie on a grid

    initial: Tensor  # today's state in double precision: (..., 1, factors)
    rate: Tensor
    dividend: Tensor  # the yields: (..., assets)
    growth: Tensor  # the rates at which the prices are expected to grow: (..., assets)
    noises: int  # how many standard normals a step takes; the first ones matter most

    @classmethod
    def build(cls, config: Any, unit: float, dates: Sequence[float], device: torch.device) -> Self:
        """The model with prices in `unit`, ready to step between these dates."""
        raise NotImplementedError

    @staticmethod
    def basics(
        config: Market, unit: float, device: torch.device, *factors: float
    ) -> dict[str, Any]:
        """The fields that all models have, given today's value of each factor that is no price."""
        prices = (double(config.spots, device) / unit).log()
        return {
            "initial": torch.cat([prices, double(factors, device)])[None],
            "rate": double(config.rate, device),
            "dividend": double(config.dividends, device),
            "growth": double(config.growths, device),
        }

    @property
    def assets(self) -> int:
        return self.dividend.shape[-1]

    @abstractmethod
    def step(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        """The state `dt` later."""

    def with_half_the_step(self) -> Self | None:
        """The same model, with each step cut into twice the parts. None if its steps are exact.

        Its first noises must play the same parts as this model's, so that the two stay close.
        """
        return None

    def mean_return(self, state: Tensor, dt: Tensor) -> Tensor:
        """E[S' / S] - 1 over a step, for the first asset."""
        return torch.expm1(self.growth[..., 0] * dt)

    def path(self, state: Tensor, noise: Tensor, dt: Tensor) -> Tensor:
        """`state`, and where it is after each of the steps along the first axis of the others."""
        states = [state]
        for step_noise, step_dt in zip(noise, dt, strict=True):
            states.append(self.step(states[-1], step_noise, step_dt))
        return torch.stack(states)

    @abstractmethod
    def variance(self, state: Tensor, horizon: Tensor) -> Tensor:
        """About how much variance each log price has over the horizon: (..., assets)."""

    def context(self, state: Tensor) -> Tensor:
        """The factors that a policy should see beside the prices, scaled to stay near [-1, 1]."""
        return state[..., :0]

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> Tensor:
        """States around today's to explore from, with log prices about `spread` apart."""
        shift = torch.randn((paths, 1), generator=rng, device=rng.device)
        return self.shifted(self.initial, spread[..., None] * shift).float()

    def shifted(self, state: Tensor, shift: Tensor) -> Tensor:
        """The state with `shift` added to its log prices."""
        prices, others = state[..., : self.assets] + shift, state[..., self.assets :]
        return torch.cat([prices, others.expand(*prices.shape[:-1], -1)], -1)

    def more_volatile(self, by: Tensor) -> Self:
        """The model with today's lognormal vol raised by this much, for each contract."""
        raise NotImplementedError

    def bumped(self, spot: Tensor, vol: Tensor | None, rate: Tensor) -> Self:
        """The model with these added to its log prices, its vol and its interest rate."""
        model = self if vol is None else self.more_volatile(vol)
        return replace(
            model,
            initial=self.shifted(model.initial, spot[..., None]),
            rate=(self.rate + rate).view_as(self.rate),
            growth=(self.growth + rate[..., None]).view_as(self.growth),
        )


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
