"""Sell a European option, and choose the shares to hold at each date until it expires.

Amounts are in units of the strike and discounted to today. A share that is held over a step gains
move = D' S' exp(q dt) - D S, and a trade costs cost * D S |change in the position|. The seller's
loss is the payoff plus the costs, less the gains.
"""

from pkgutil import resolve_name

import torch
from torch import Tensor

from qrl.contracts.option import Option
from qrl.contracts.protocol import Dates, Timeline
from qrl.envs.contract_paths import market_of
from qrl.envs.hedging import Hedger, Hedging, HedgingObservation, HedgingPolicy, follow
from qrl.problems.hedging.game import HedgingGame
from qrl.problems.hedging.schema import HedgingConfig, HedgingProblem
from qrl.simulators.protocol import Simulator

# Learned positions close in on their starting rule above this multiple of the spot or the strike.
# A lower one would bend ordinary hedges; a higher one leaves more to rare, huge prices.
TAPER_FROM = 2.0
PORTFOLIO_ENV = "qrl.problems.hedging.portfolio_env:PortfolioEnv"  # its subclass for all else


class HedgingEnv(Hedging):
    problem: HedgingProblem
    config: HedgingConfig

    def __init__(self, problem: HedgingProblem, device: torch.device) -> None:
        self.problem, self.config, market = problem, problem.env, market_of(problem, device)
        config, schedule = self.config, self.config.schedule(problem.simulator)
        option = self._owed(market, Timeline.of([schedule], [config.strike], device))
        super().__init__(option)
        self.unit = config.strike * self.size  # of its amounts, in currency
        self.risk_aversion = config.risk_aversion * self.unit

        starts, dt = self.times[:-1], option.dt
        paid_out = market.paid_out(starts, dt)[..., 0]
        self.retained = torch.exp(-market.paid_out(self.times, option.left)[..., 0]).float()
        self.reinvested, carry = paid_out.exp().float(), paid_out - market.rates.over(starts, dt)
        self.carry, self.excess_growth = carry.exp(), market.growth(starts, dt)[..., 0] + carry
        # A step's variance is part of Var(Pi_t) at every date up to its own.
        self.weight = (1 / option.discount).cumsum(0)
        corner = float(option.discount[-1] / self.retained[0].clamp_min(1e-30))
        self.knee = TAPER_FROM * max(problem.simulator.spots[0] / config.strike, corner)
        self.from_delta = self.example().terms is not None

        # A good position is away from delta for costs, for a bet on the drift, and for the step.
        width, excess = float(option.width), float(self.excess_growth.sum())
        self.aversion = 12 / width if config.objective == "cvar" else max(self.risk_aversion, 1e-9)
        band = (1.5 * config.cost * (0.4 / width) ** 2 / self.aversion) ** (1 / 3)
        bet = abs(excess) / (self.aversion * width**2) if config.objective == "entropic" else 0.0
        self.band_scale = min(band, 1.0) + bet + 0.3 * self.steps**-0.5

    def _owed(self, market: Simulator, timeline: Timeline) -> Option:
        return Option(self.config, market, timeline, False)

    @classmethod
    def build(cls, problem: HedgingProblem, device: torch.device) -> "HedgingEnv":
        return (cls if problem.env.sold_european else resolve_name(PORTFOLIO_ENV))(problem, device)

    def at_date(self, t: int, states: Tensor) -> Tensor:
        """Today's states, moved to another date with nothing yet exercised."""
        return states

    def view(self, need: str) -> "HedgingEnv | HedgingGame":
        if need in ("amounts", "table", "gym"):
            return HedgingGame(self.problem, self, continuous=need != "table")
        return self

    def step_by_step(self, problem: HedgingProblem) -> HedgingGame:
        return HedgingGame(problem, self, continuous=True)

    @property
    def hedging(self) -> "HedgingEnv":
        return self

    def observe(self, t: Dates, state: Tensor) -> HedgingObservation:
        return HedgingObservation(self, t, state)

    def move(self, t: Dates, worth: Tensor, after: Tensor) -> Tensor:
        return after * self.reinvested[t] - worth

    def mean_move(self, obs: HedgingObservation) -> Tensor:
        mean = self.market.mean_return(self.times[obs.t], self.contract.dt[obs.t], obs.named)
        return obs.worth * ((1 + mean) * self.carry[obs.t] - 1).float()

    def positions(self, policy: HedgingPolicy, t: slice, state: Tensor, held: Tensor) -> Tensor:
        assert isinstance(policy, Hedger)
        centre, width = policy.band(obs := self.observe(t, state))
        if width is None:
            return obs.while_open(centre)
        centre, held = obs.with_offset(centre), obs.with_offset(held.expand_as(centre))[0]
        return obs.while_open(obs.with_offset(follow(centre - width, centre + width, held), -1))
