"""What a contract or an env may ask of a model of prices."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self, TypedDict, runtime_checkable

import torch
from torch import Generator, Tensor

from qrl.config.simulators import Market
from qrl.errors import BadInput
from qrl.simulators.curves import Curve
from qrl.simulators.state import State


def double(values: object, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device=device)


class Basics(TypedDict):
    """The fields that every simulator has, but for `noises`."""

    initial: State
    rates: Curve
    yields: Curve
    drift: float | None


@dataclass(frozen=True)
class Simulator(ABC):
    """A batched model of a market, with no randomness of its own: each step is given its noise.

    States are in single precision, and times, in years, in double. Times and parameters broadcast
    against (..., paths), so they may carry leading axes of dates and of contracts.
    """

    lognormal: ClassVar[bool] = False  # whether Black-Scholes is exact
    discrete: ClassVar[bool] = False  # whether its states lie on a grid
    one_factor: ClassVar[bool] = False  # whether values depend on the state's first number alone
    many_noises: ClassVar[bool] = False  # whether a step's move is spread over dozens of them
    # The bias of its time step, over what halving that takes away. It is 2 at first order.
    step_error_ratio: ClassVar[float] = 2.0

    initial: State  # today's, as one path in double precision
    rates: Curve  # of interest
    yields: Curve  # with a last axis of assets
    drift: float | None  # the prices' growth rate, if it is not the risk-neutral one
    noises: int  # how many standard normals a step takes; the first ones matter most

    @classmethod
    def build(
        cls, config: Market, unit: float, dates: Sequence[float], device: torch.device
    ) -> Self:
        """The model with prices in `unit`, ready to step between these dates."""
        raise NotImplementedError

    @staticmethod
    def basics(config: Market, unit: float, device: torch.device, **factors: float) -> Basics:
        """The common fields, given today's value of each factor that is not a price."""

        def curve(points: object, flat: object) -> Curve:
            if points is None:
                return Curve(double(flat, device))
            return Curve.through(*double(points, device).T)

        prices = State((double(config.spots, device) / unit).log()[None])
        yields = curve(config.dividend_yields, config.dividends)
        return {
            "initial": prices.replace(None, **{k: double(v, device) for k, v in factors.items()}),
            "rates": curve(config.zero_rates, config.rate),
            "yields": replace(yields, level=yields.level.expand(prices.assets)),
            "drift": config.drift,
        }

    @property
    def assets(self) -> int:
        return self.initial.assets

    @abstractmethod
    def step(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        """The state at t + dt, given that at t. On average, prices grow as `growth` says."""

    @abstractmethod
    def variance(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        """About how much variance each log price gains from t to t + dt: (..., assets)."""

    def discount(self, t: Tensor, state: State) -> Tensor:
        """What one unit that is paid at t, in this state, is worth today."""
        return torch.exp(-self.rates.until(t))

    def deflator(self, t: Tensor, state: State) -> Tensor | float:
        """The discount, over that of today's curve."""
        return 1.0

    @property
    def work(self) -> int:
        """About how many plain assets one date of it costs as much as."""
        return self.noises * (1 if self.lognormal else 5)

    @property
    def has_curves(self) -> bool:
        """Whether its parameters vary with time."""
        return self.rates.knots is not None or self.yields.knots is not None

    def paid_out(self, t: Tensor, dt: Tensor) -> Tensor:
        """Each asset's yield, integrated from t to t + dt: (..., assets)."""
        return self.yields.over(t[..., None], dt[..., None])

    def growth(self, t: Tensor, dt: Tensor) -> Tensor:
        """log E[S(t + dt) / S(t)] for each asset: (..., assets)."""
        if self.drift is not None:
            return self.drift * dt[..., None].expand(*dt.shape, self.assets)
        return self.rates.over(t, dt)[..., None] - self.paid_out(t, dt)

    def mean_return(self, t: Tensor, dt: Tensor, state: State) -> Tensor:
        """E[S(t + dt) / S(t)] - 1 for the first asset, exactly as `step` gives it."""
        return torch.expm1(self.growth(t, dt)[..., 0])

    def path(self, t: Tensor, dt: Tensor, state: State, noise: Tensor) -> State:
        """`state`, and where it is after each of the steps along the first axis of the others."""
        states = [state]
        for step in zip(t, dt, noise, strict=True):
            states.append(self.step(*step[:2], states[-1], step[2]))
        return state.like(torch.stack([each.packed for each in states]))

    def with_half_the_step(self) -> Self | None:
        """The same model, with each step cut into twice the parts. None if its steps are exact.

        Its first noises must play the same parts as this model's, so that the two stay close.
        """
        return None

    def context(self, state: State) -> Tensor:
        """The factors that a policy should see beside the prices, scaled to stay near [-1, 1]."""
        return state.packed[..., :0]

    def exploring_starts(self, paths: int, spread: Tensor, rng: Generator) -> State:
        """States around today's to train from, with log prices about `spread` apart."""
        shift = torch.randn((paths, 1), generator=rng, device=rng.device)
        return self.initial.shifted(spread[..., None] * shift).float()

    def more_volatile(self, by: Tensor) -> Self:
        """The model with today's lognormal vol raised by this much, for each contract."""
        raise NotImplementedError

    def at_vol(self, state: State, vol: Tensor) -> State:
        """These states with that lognormal vol, where the vol is part of the state."""
        raise BadInput("this simulator cannot be given a vol as part of a state.")

    def with_higher_rates(self, by: Tensor) -> Self:
        """The model with every interest rate raised by this much, for each contract."""
        return replace(self, rates=self.rates.raised(by.view_as(self.rates.level)))


@dataclass(frozen=True)
class RateSimulator(Simulator):
    """A model of interest rates. Its `interest` is the log of what 1 has grown to in the bank.

    Its first number is no price, but the level of the rates.
    """

    @abstractmethod
    def bonds(self, t: Tensor, maturities: Tensor, state: State) -> Tensor:
        """The value at t of 1 that is paid at each of the maturities: (..., paths, maturities)."""

    def short_rate(self, t: Tensor, state: State) -> Tensor:
        """The continuous rate for the shortest time that the model has one for."""
        period = getattr(self, "tenor", 1 / 12)
        return -self.bonds(t, (t + period)[..., None], state)[..., 0].log() / period

    def discount(self, t: Tensor, state: State) -> Tensor:
        return torch.exp(-state["interest"])

    def deflator(self, t: Tensor, state: State) -> Tensor:
        return torch.exp(self.rates.until(t).float() - state["interest"])


@runtime_checkable
class Correlated(Protocol):
    """A model of lognormal assets whose correlations, and whose vols' ratios, are constant."""

    @property
    def assets(self) -> int: ...

    @property
    def yields(self) -> Curve: ...

    @property
    def vol(self) -> Tensor: ...

    def variance_time(self, t: Tensor, dt: Tensor) -> Tensor:
        """What vol^2 is multiplied by to give the variance from t to t + dt."""

    def exposure(self, weights: Tensor) -> Tensor:
        """How a portfolio's return loads on each noise, per root of that time: (..., noises)."""
