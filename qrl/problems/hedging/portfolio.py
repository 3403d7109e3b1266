"""What a hedger owes where that is more than one European option: several legs on one market.

A position of 1 is `size` shares, and amounts are in units of that many shares at the strike. The
size is such that the portfolio bends about as much as one option at the money does.
"""

from dataclasses import replace
from itertools import accumulate, pairwise

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from qrl.contracts.option import Option
from qrl.contracts.protocol import EXPLORING_SPREAD, Dates, Timeline, date_by_date
from qrl.problems.hedging.legs import Leg
from qrl.problems.hedging.schema import HedgingProblem
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

# The state's parts after the market's. `paid` is all that has been paid so far, and `owed` that
# plus the value of the rest. `offset` is the shares closed at no cost, less those first held.
PARTS = ("paid", "offset", "owed", "delta", "gamma", "live")
PILOT_PATHS = 512
USUAL_BEND = 0.45  # an option's typical gamma at the money, times the spot and the deviation
SMALLEST_SIZE, LARGEST_SIZE = 0.1, 3.0  # as multiples of the legs' own sizes together
LEG_COST = 45  # of one leg's decision and three values, where a plain state costs 13


class Portfolio(Option):
    """It takes its scales from a put struck at the unit of prices, which it does not pay."""

    path_independent = False

    def __init__(self, problem: HedgingProblem, market: Simulator, timeline: Timeline) -> None:
        config, device = problem.env, timeline.times.device
        super().__init__(replace(config, payoff="put"), market, timeline, False)
        self.legs = [
            Leg(each, units, config.strike, device)
            for each, units in config.leg_problems(problem.simulator)
        ]
        self.factors = market.initial.packed.shape[-1]
        edges = accumulate(
            (x.initial.shape[-1] for x in self.legs), initial=self.factors + len(PARTS)
        )
        self.columns = [slice(*pair) for pair in pairwise(edges)]
        self.shares, self.sizes = config.shares or 0.0, sum(leg.size for leg in self.legs) or 1.0
        self._count_in(self.sizes)
        self._count_in(self.sizes * min(max(self._bend(), SMALLEST_SIZE), LARGEST_SIZE))
        self.delta_spread, self.usual_delta = torch.std_mean(self._pilot()["delta"][:-1])
        self.gap = sum(leg.gap for leg in self.legs) / self.shares_a_unit

    def _count_in(self, size: float) -> None:
        self.shares_a_unit, today = size, self.market.initial
        paid = sum(leg.paid_today for leg in self.legs)
        parts = pad(today.packed.new_tensor([[paid, -self.shares]]) / size, (0, len(PARTS) - 2))
        self.undecided = torch.cat([parts, *(leg.initial for leg in self.legs)], -1).float()
        legs = (f"(leg) {n}" for n in range(self.undecided.shape[-1] - len(PARTS)))
        self.initial = State(today.packed, (*today.names, *PARTS, *legs))
        self.initial = self.initial.like(self.with_memory(today).packed.double())

    def _pilot(self) -> State:
        """Paths that are drawn on the host, so that a policy sees the same inputs on any device."""
        shape, host = (self.steps, PILOT_PATHS, self.noises), Generator("cpu").manual_seed(0)
        noise = torch.randn(shape, generator=host, device="cpu").to(self.times.device)
        return self.path(
            0, self.initial.like(self.initial.packed.float().expand(PILOT_PATHS, -1)), noise
        )

    def _bend(self) -> float:
        paths = self._pilot()
        bend = (paths["gamma"] * paths.log_prices[..., 0].exp() * self.width).abs()
        return float(bend.sum() / paths["live"].sign().sum().clamp_min(1)) / USUAL_BEND

    @property
    def cost(self) -> int:
        dear = sum(LEG_COST * (1 if leg.env.one_factor else 4) * leg.last for leg in self.legs)
        return 13 + 4 * self.noises + round(dear / self.steps)

    def with_memory(
        self, market: State, t: int = 0, own: Tensor | None = None, decide: bool = True
    ) -> State:
        """These states of the market at date t, with its decisions made if `decide`.

        Until then the legs are as they are today, or as `own` has them, but for those that expired.
        """
        own = (self.undecided if own is None else own).expand(len(market.packed), -1)
        state = torch.cat([market.packed.float(), own], -1)
        for leg, columns in zip(self.legs, self.columns, strict=True):
            state[:, columns.stop - 1] = float(leg.last < t + (not decide))
        if not decide:
            return self.initial.like(self.revalued(t, state[None])[0])
        return self.initial.like(self._along(t, state[None, :, : self.factors], state)[0])

    def exploring_starts(self, paths: int, rng: Generator) -> State:
        return self.with_memory(
            self.market.exploring_starts(paths, EXPLORING_SPREAD * self.width, rng)
        )

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        def step(date: int, packed: Tensor, shocks: Tensor) -> Tensor:
            packed = packed.expand(*shocks.shape[:-1], -1)
            rows = state.like(packed.reshape(-1, packed.shape[-1]))
            return (
                self.path(date, rows, shocks.reshape(1, -1, shocks.shape[-1]))
                .packed[1]
                .reshape(packed.shape)
            )

        return state.like(date_by_date(step, t, state.packed, noise, self.steps))

    def path(self, first: int, state: State, noise: Tensor) -> State:
        t, market = slice(first, first + len(noise)), self.market
        start = market.initial.like(state.packed[..., : self.factors])
        markets = market.path(self.times[t], self.dt[t], start, noise).packed
        return state.like(self._along(first, markets, state.packed))

    def _along(self, first: int, markets: Tensor, start: Tensor) -> Tensor:
        """The states at a run of dates, given the market's, and the whole state at the first."""
        states = start.T[:, None].repeat(1, len(markets), 1).movedim(0, -1)
        states[..., : self.factors], paid = markets, torch.zeros_like(markets[..., 0])
        for leg, columns in zip(self.legs, self.columns, strict=True):
            if (count := min(leg.last + 1 - first, len(markets))) > 0:
                own, payments = leg.follow(first, markets[:count], start[:, columns])
                states[:count, :, columns], states[count:, :, columns] = own, own[-1]
                paid[:count] += payments
        self.initial.like(states)["paid"].add_(paid.cumsum_(0), alpha=1 / self.shares_a_unit)
        return self.revalued(first, states)

    def revalued(self, first: int, states: Tensor) -> Tensor:
        """Fills in the value and the Greeks of states at a run of dates, by this one's own legs."""
        named, markets = self.initial.like(states), states[..., : self.factors]
        t = slice(first, first + len(states))
        price = markets[..., 0].exp()
        worth = price * self.discount[t] * self.shares_a_unit
        value, slope, curve, closed, live = markets.new_zeros(5, *price.shape)
        for leg, columns in zip(self.legs, self.columns, strict=True):
            if (count := min(leg.last + 1 - first, len(states))) > 0:
                dates = slice(first, first + count)
                alive, risk = leg.risk(dates, markets[:count], states[:count, :, columns])
                for total, part in zip((value, slope, curve), risk, strict=True):
                    total[:count] += part
                live[:count] += alive * (leg.size / self.sizes)
                # When a leg ends, the shares that its delta called for are closed at no cost.
                closed[1:count] += (risk.slope / worth[:count])[:-1] * (1 - alive[1:])
        named["offset"].copy_(named["offset"][0] + closed.cumsum_(0))
        named["owed"].copy_(named["paid"] + value / self.shares_a_unit)
        named["delta"].copy_(slope / worth)
        named["gamma"].copy_((curve - slope) / (worth * price))
        named["live"].copy_(live)
        return states
