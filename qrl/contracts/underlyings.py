"""What a payoff is written on. Every payoff is a put or a call on one of these."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from qrl.config.options import PAYOFFS
from qrl.simulators.protocol import Correlated, Simulator
from qrl.simulators.state import State


class Underlying(ABC):
    lognormal = False  # whether Black-Scholes on it is exact
    market: Simulator | Correlated
    drivers: int  # how many of the oriented noises matter much

    @abstractmethod
    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        """Its log price, and whatever else of the state bears on its future: (..., context)."""

    @abstractmethod
    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        """About how much variance its log price gains from t to t + dt."""

    def paid_out(self, t: Tensor, dt: Tensor) -> Tensor:
        """Its yield, or about that, integrated from t to t + dt."""
        return self.market.yields.over(t[..., None], dt[..., None]).mean(-1)

    def terms(self, context: Tensor) -> Tensor | None:
        """Functions of the context, a constant among them, for a linear regression."""
        if not context.shape[-1]:
            return None
        first, ones = context[..., :1], torch.ones_like(context[..., :1])
        square = first * first
        powers = [square, square * first] + [square * square] * (context.shape[-1] == 1)
        return torch.cat([ones, context, *powers], -1)

    def orient(self, noise: Tensor) -> Tensor:
        """A rotation of the noise, after which its first dimensions move the underlying most."""
        return noise

    def weights(self, state: State) -> Tensor:
        """The slope of its log price in each asset's: (..., assets)."""
        return torch.ones_like(state.log_prices)


class Spot(Underlying):
    """The price of the only asset."""

    market: Simulator

    def __init__(self, market: Simulator) -> None:
        self.market, self.lognormal = market, market.lognormal
        self.drivers = min(market.noises, 2)

    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        return state.log_prices[..., 0], self.market.context(state)

    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        return self.market.variance(t, dt, state)[..., 0]


class Average(Underlying):
    """An equally weighted mean of the prices."""

    market: Correlated
    drivers = 1

    def __init__(self, market: Correlated) -> None:
        self.market = market
        exposure = market.exposure(torch.full_like(market.vol, 1 / market.assets))
        self.vol = exposure.norm()
        # The normal of the mirror that takes the first noise to the mean's own direction.
        mirror = exposure.clone()
        mirror[0] += torch.where(mirror[0] < 0, -1, 1) * (self.vol + 1e-30)
        self.mirror = (mirror / mirror.norm()).float()

    def orient(self, noise: Tensor) -> Tensor:
        return noise.addcmul_((noise @ self.mirror)[..., None], self.mirror, value=-2)


class GeometricMean(Average):
    """It is itself lognormal, so nothing else of the state matters."""

    lognormal = True

    def paid_out(self, t: Tensor, dt: Tensor) -> Tensor:
        drag = (self.market.vol.square().mean() - self.vol**2) / 2
        return super().paid_out(t, dt) + drag * self.market.variance_time(t, dt)

    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        return state.log_prices.mean(-1), state.packed[..., :0]

    def weights(self, state: State) -> Tensor:
        return torch.full_like(state.log_prices, 1 / state.assets)

    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        return self.vol**2 * self.market.variance_time(t, dt)


class Basket(Average):
    """The arithmetic mean. Its context is its vol, its yield and its concentration just now."""

    def __init__(self, market: Correlated) -> None:
        super().__init__(market)
        self.unit = (self.vol + market.vol.mean() / 4 + 1e-6).float() / 4
        yields = market.yields.level - market.yields.level.mean()
        self.yields = (yields / yields.abs().max().clamp_min(1e-6)).float()

    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        prices, assets = state.log_prices.exp(), state.assets
        total = prices.sum(-1, keepdim=True).clamp_min_(1e-30)
        weights = prices.div_(total)
        vol = self.market.exposure(weights).square().sum(-1).sqrt_()
        columns = [
            (vol - self.vol.float()).div_(self.unit),
            3 * weights @ self.yields.to(weights.dtype),
            weights.square_().sum(-1).mul_(assets).clamp_min_(1).log_().mul_(3),
        ]
        return total[..., 0].log() - math.log(assets), torch.stack(columns, -1)

    def weights(self, state: State) -> Tensor:
        return state.log_prices.softmax(-1)

    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        vol = context[..., 0] * self.unit + self.vol.float()
        return vol.square_() * self.market.variance_time(t, dt).to(vol.dtype)


class Maximum(Underlying):
    """The largest price.

    Its context is the 2-, 4-, 8- and 16-norms of the prices, over the largest. They say how close
    the rivals are, smoothly, with no sorting, and in as few numbers for 500 assets as for 5. Where
    vols or yields differ, the norms are taken in soft buckets of each.
    """

    market: Correlated
    POWERS = (2, 4, 8, 16)

    def __init__(self, market: Correlated) -> None:
        self.market, self.drivers = market, market.assets
        self.vol = market.vol.square().mean().sqrt()
        count = min(market.assets, 5)
        places = [
            (trait - trait.min()) / (trait.max() - trait.min()) * (count - 1)
            for trait in (market.vol, market.yields.level)
            if trait.max() > trait.min()
        ]
        buckets = [(1 - (place - at).abs()).relu() for place in places for at in range(count)]
        self.buckets = torch.stack(buckets or [torch.ones_like(market.vol)]).float()
        powers = torch.tensor(self.POWERS, device=market.vol.device)[:, None, None]
        self.roots = 1 / powers
        self.typical = self.buckets.sum(1, keepdim=True).clamp_min(1) ** (0.7 * self.roots)

    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        prices = state.log_prices
        level = prices.amax(-1, keepdim=True)
        ratios = (prices - level).reshape(-1, state.assets).float().exp_()
        sums = ratios.new_empty(len(self.POWERS), len(self.buckets), len(ratios))
        for row in sums:
            # The floor keeps clear of subnormal numbers, which are slow.
            torch.mm(self.buckets, ratios.clamp_min_(1e-15).square_().T, out=row)
        norms = sums.add_(1e-12).log_().mul_(self.roots).exp_().div_(self.typical)
        return level[..., 0], norms.sub_(0.8).mul_(3).view(-1, *prices.shape[:-1]).movedim(0, -1)

    def weights(self, state: State) -> Tensor:
        return (1e9 * state.log_prices).softmax(-1)

    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        return self.vol**2 * self.market.variance_time(t, dt)


class Function(Underlying):
    """Any function of the log prices. Its context is where each price stands beside it."""

    market: Simulator

    def __init__(self, market: Simulator, level: Callable[[Tensor], Tensor]) -> None:
        self.market, self.level = market, level
        self.drivers = market.noises

    def describe(self, state: State) -> tuple[Tensor, Tensor]:
        prices = state.log_prices
        level = self.level(prices)
        apart = (3 * (prices - level[..., None])).tanh()
        return level, torch.cat([self.market.context(state), apart], -1)

    def weights(self, state: State) -> Tensor:
        prices = state.log_prices.double()
        bumps = 1e-6 * torch.eye(self.market.assets, dtype=torch.float64, device=prices.device)
        levels = torch.stack([self.level(prices + bump) for bump in bumps], -1)
        return (levels - self.level(prices)[..., None]) / 1e-6

    def variance(self, t: Tensor, dt: Tensor, state: State, context: Tensor) -> Tensor:
        return self.market.variance(t, dt, state).mean(-1)


# Each payoff's underlying on lognormal assets, and its log price on any others.
UNDERLYINGS: dict[str, tuple[Callable[[Correlated], Underlying], Callable[[Tensor], Tensor]]] = {
    "max_call": (Maximum, lambda prices: prices.amax(-1)),
    "basket_put": (Basket, lambda prices: prices.logsumexp(-1) - math.log(prices.shape[-1])),
    "geometric_put": (GeometricMean, lambda prices: prices.mean(-1)),
}


def underlying_of(payoff: str, market: Simulator) -> Underlying:
    """On one asset, every built-in payoff is a plain put or call."""
    if level := PAYOFFS[payoff].level:
        return Function(market, level)
    if market.assets == 1:
        return Spot(market)
    special, level = UNDERLYINGS[payoff]
    only_prices = market.lognormal and not market.initial.names
    if only_prices and isinstance(market, Correlated):
        return special(market)
    return Function(market, level)
