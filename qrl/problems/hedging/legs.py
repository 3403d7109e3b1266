"""One contract of a hedged portfolio, with its learned risk-neutral value.

That value says when the contract is exercised, and its slope is the delta that a hedge starts from.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from qrl.agents.backward import DatedPolicy
from qrl.agents.fqi import Fqi
from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import CRITIC
from qrl.contracts.option import OptionObservation
from qrl.contracts.path_dependent import PAID
from qrl.contracts.term_sheet import SheetContract
from qrl.numerics.estimates import SampleSize, estimate
from qrl.problems.exercise.env import ExerciseEnv, Observation
from qrl.problems.exercise.evaluation.bounds import DualityGap, Martingale
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.problems.hedging.schema import MOST_LEGS
from qrl.runs.build import stream

BUMP = 0.35  # of one step's move. A smaller one follows the fit's ripples, and a larger one blurs.
GAP_PATHS = 128


@dataclass(frozen=True)
class LearnedValue:
    env: ExerciseEnv
    policy: DatedPolicy
    gap: float  # in currency: about the most that its decisions lose


@lru_cache(maxsize=MOST_LEGS)
def learned_value(problem: ExerciseProblem, device: torch.device, inference: bool) -> LearnedValue:
    """It is part of the problem, so it takes no seed from the job: every agent meets the same one.

    `inference` keeps tensors of torch's inference mode from a job that needs autograd.
    """
    env, agent, contract = ExerciseEnv.build(problem, device), Fqi(CRITIC), problem.env
    decisions = any(contract.schedule(problem.simulator).exercisable[:-1])
    if not (decisions or contract.sheet):  # with nothing learned, it is Black-Scholes's value
        return LearnedValue(env, agent.untrained(env), 0.0)
    policy, gap = agent.train(env, stream(0, "hedged value", device), TrainingMonitor()), 0.0
    if decisions:
        bound = DualityGap(env, policy.act, Martingale(policy, env.quadrature(env.gap_draws)))
        found = estimate(bound, SampleSize(GAP_PATHS, GAP_PATHS), stream(0, "its gap", device))
        gap = float(found.mean * env.unit)
    return LearnedValue(env, policy, gap)


class Risk(NamedTuple):
    """Of a contract that goes on: its value, and that value's derivatives in the log price."""

    value: Tensor
    slope: Tensor
    curve: Tensor


class Leg:
    """Its own part of a state is its contract's memory, and last a 1 once it has been exercised.

    Amounts are what the hedger owes, discounted to today, in the portfolio's unit of prices.
    """

    def __init__(
        self, problem: ExerciseProblem, units: float, unit: float, device: torch.device
    ) -> None:
        learned = learned_value(problem, device, torch.is_inference_mode_enabled())
        self.problem, self.env, self.policy = problem, learned.env, learned.policy
        self.contract = contract = learned.env.contract
        market, self.last = contract.market, contract.steps
        self.factors, self.gap = market.initial.packed.shape[-1], abs(units) * learned.gap / unit
        self.weight = -units * contract.side * float(learned.env.unit) / unit
        self.shift = math.log(unit / problem.env.price_unit(problem.simulator))
        self.initial = pad(contract.initial.packed[:, self.factors :], (0, 1))
        moves = market.variance(contract.times[:-1], contract.dt, market.initial)[..., 0].sqrt()
        self.bump = (BUMP * torch.cat([moves, moves[-1:]])).clamp_min(1e-3).float()
        # About how many shares hedge it, and what it pays today before any decision.
        self.size, self.paid_today = abs(units), 0.0
        if isinstance(contract, SheetContract):
            spread = contract.noise_size * contract.unit / float(contract.width)
            self.size *= max(spread, 1e-3 * contract.unit) / problem.simulator.spots[0]
            self.paid_today = -units * contract.paid_today / unit

    def states(self, markets: Tensor, own: Tensor) -> Tensor:
        """As its contract has them."""
        prices = markets[..., :1] + self.shift
        memory = own[..., :-1].expand(*markets.shape[:-1], -1)
        return torch.cat([prices, markets[..., 1:], memory], -1)

    def follow(self, first: int, markets: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """Its own part of the state and what it pays at each of a run of dates, up to its last.

        `own` is that part at the first date, whose flows are paid and whose decision may be made.
        """
        contract, states = self.contract, self.states(markets, own)
        if isinstance(contract, SheetContract):
            contract.initial.like(states)[PAID][0] = 0
            for at in range(1, len(states)):
                states[at] = contract.arrive(first + at, states[at - 1], states[at])
        obs = self.env.observe(slice(first, first + len(states)), states)
        stops = torch.where(contract.is_last[obs.t], 1, self.policy.act(obs)).float()
        waiting = torch.cat([1 - own[None, :, -1], 1 - stops]).cumprod_(0)
        paid = obs.payoff * stops if obs.flow is None else obs.flow.lerp(obs.payoff, stops)
        after = torch.cat([states[..., self.factors :], 1 - waiting[1:, :, None]], -1)
        return after, paid * waiting[:-1] * self.weight

    def risk(self, t: slice, markets: Tensor, own: Tensor) -> tuple[Tensor, Risk]:
        """1 where it lives on after each date, and its risk there. Elsewhere that is zero."""
        states, bump = self.states(markets, own), self.bump[t]
        beyond = None
        if isinstance(self.contract, SheetContract):
            # Past the prices that it was learned on, the value goes on in a straight line.
            level, (low, high) = states[..., 0].clone(), (x[t, :1] for x in self.contract.seen)
            beyond = level - states[..., 0].clamp_(low + bump, high - bump)
        states = states.repeat(3, 1, 1, 1)
        states[0, ..., 0] -= bump
        states[2, ..., 0] += bump
        obs = self.env.observe(t, states)
        alive = 1 - own[..., -1] if obs.alive is None else (1 - own[..., -1]) * obs.alive[1]
        down, value, up = self._holding(obs).where(alive > 0, 0).mul_(self.weight)
        slope, curve = (up - down) / (2 * bump), (up - 2 * value + down) / bump**2
        if beyond is None:
            return alive, Risk(value, slope, curve)
        further = slope * beyond.exp()
        return alive, Risk(value + further - slope, further, curve.where(beyond == 0, further))

    def _holding(self, obs: Observation) -> Tensor:
        """What is paid after the date, if it is not exercised then."""
        excess = self.policy.excess(obs)
        if isinstance(obs, OptionObservation) and self.contract.controlled:
            return excess + obs.european
        return excess if obs.flow is None else excess - obs.flow
