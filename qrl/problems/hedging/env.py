from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from qrl.config.job import Problem
from qrl.contracts.option import HedgingObservation
from qrl.envs.contract_paths import Contract, market_of
from qrl.envs.hedging import Hedger, follow
from qrl.envs.protocol import Dates
from qrl.problems.hedging.schema import HedgingConfig
from qrl.simulators.protocol import double

if TYPE_CHECKING:
    from qrl.problems.hedging.game import HedgingGame

# Learned positions close in on their starting rule above this multiple of the spot or the strike.
# A lower one would bend ordinary hedges; a higher one leaves more to rare, huge prices.
TAPER_FROM = 2.0


class HedgingEnv(Contract[HedgingObservation]):
    situation = HedgingObservation

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem = problem
        self.config: HedgingConfig = problem.env
        dates, _, _ = self.config.schedule(problem.simulator)
        market, times = market_of(problem, dates, device), double(dates, device)[:, None]
        super().__init__(market, self.config.payoff, times)
        self.risk_aversion = self.config.risk_aversion * self.config.strike
        dividend = market.dividend[0]
        self.retained = torch.exp(-dividend * self.left).float()  # of a share, by expiry
        self.reinvested = torch.exp(dividend * self.dt).float()
        self.carry = torch.exp((dividend - market.rate) * self.dt)
        # A step's variance is part of Var(Pi_t) at every date up to its own.
        self.weight = (1 / self.discount).cumsum(0)
        corner = float(self.discount[-1] / self.retained[0].clamp_min(1e-30))
        self.knee = TAPER_FROM * max(problem.simulator.spots[0] / self.config.strike, corner)
        # Whether qlbs_dp corrects delta, which follows a vol that moves, or a fixed outline.
        self.from_delta = self.example().terms is not None

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> "HedgingEnv":
        return cls(problem, device)

    def view(self, need: str) -> "HedgingEnv | HedgingGame":
        from qrl.problems.hedging.game import HedgingGame

        return HedgingGame(self, need == "amounts") if need in ("amounts", "table") else self

    @property
    def contract(self) -> "HedgingEnv":
        return self

    def move(self, t: Dates, worth: Tensor, after: Tensor) -> Tensor:
        """What a share gains over the step from t, given its worth then and after."""
        return after * self.reinvested[t] - worth

    def mean_move(self, obs: HedgingObservation) -> Tensor:
        growth = 1 + self.market.mean_return(obs.state, self.dt[obs.t])
        return obs.worth * (growth * self.carry[obs.t] - 1).float()

    def positions(self, policy: Hedger, t: slice, state: Tensor, held: Tensor) -> Tensor:
        """What the policy holds at each of a run of dates."""
        centre, width = policy.band(self.observe(t, state))
        return centre if width is None else follow(centre - width, centre + width, held)

    @cached_property
    def aversion(self) -> float:
        """The entropic risk aversion that the objective amounts to, for sizing a no-trade band."""
        if self.config.objective != "cvar":
            return max(self.risk_aversion, 1e-9)
        return 12 / float(self.width)

    @cached_property
    def band_scale(self) -> float:
        """About how far from delta a good position may be: by costs, by drift, or by the step."""
        width, cost = float(self.width), self.config.cost
        band = (1.5 * cost * (0.4 / width) ** 2 / self.aversion) ** (1 / 3)
        excess = float(
            (self.market.growth + self.market.dividend - self.market.rate) * self.times[-1]
        )
        bet = abs(excess) / (self.aversion * width**2) * (self.config.objective == "entropic")
        return min(band, 1.0) + bet + 0.3 * self.steps**-0.5
