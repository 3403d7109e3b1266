"""Hedge an American option, a term sheet or a book on one underlying, bought or sold.

Whoever has a right uses it as the learned risk-neutral value says, and that value's delta takes the
place of Black-Scholes's. The hedge of whatever ends is closed at no cost.
"""

from functools import cached_property

import torch
from torch import Tensor

from qrl.contracts.protocol import Dates, Timeline
from qrl.envs.hedging import Hedging, HedgingObservation
from qrl.problems.hedging.env import HedgingEnv
from qrl.problems.hedging.portfolio import Portfolio
from qrl.simulators.protocol import Simulator


class PortfolioObservation(HedgingObservation):
    contract: Portfolio

    @cached_property
    def payoff(self) -> Tensor:
        return self["paid"]

    @cached_property
    def owed(self) -> Tensor:
        return self["owed"]

    @cached_property
    def delta(self) -> Tensor:
        return self["delta"]

    @cached_property
    def gamma(self) -> Tensor:
        return self["gamma"]

    def while_open(self, amounts: Tensor) -> Tensor:
        return amounts.where(self["live"] > 0, 0)

    def with_offset(self, shares: Tensor, sign: int = 1) -> Tensor:
        return torch.add(shares, self["offset"], alpha=sign)

    def own_features(self) -> list[Tensor]:
        portfolio = self.contract
        delta = (self.delta - portfolio.usual_delta) / portfolio.delta_spread.clamp_min(0.05)
        bend = self.gamma * self.price * portfolio.width
        columns = [delta, 2 * bend.asinh(), 2.5 * bend.abs() ** (2 / 3) - 1, 2 * self["live"] - 1]
        return [column.clamp(-6, 6) for column in columns]


class PortfolioEnv(HedgingEnv):
    contract: Portfolio

    def _owed(self, market: Simulator, timeline: Timeline) -> Portfolio:
        portfolio = Portfolio(self.problem, market, timeline)
        self.size, self.unseen = portfolio.shares_a_unit, portfolio.gap
        self.held = portfolio.shares / self.size
        return portfolio

    def observe(self, t: Dates, state: Tensor) -> PortfolioObservation:
        return PortfolioObservation(self, t, state)

    def seen_from(self, source: Hedging, first: int, states: Tensor) -> Tensor:
        """In another market, a hedger still takes its delta from the values that it learned."""
        assert isinstance(source, PortfolioEnv)
        if source.problem.problem == self.problem.problem:
            return states
        own = self.adopt(states, source.contract).clone()
        self.named(own)["offset"].mul_(source.size / self.size)
        return self.contract.revalued(first, own)

    def at_date(self, t: int, states: Tensor) -> Tensor:
        market = self.market.initial.like(states[:, : self.contract.factors])
        return self.contract.with_memory(market, t).packed
