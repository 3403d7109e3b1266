"""Exercise or hold an option at each of its dates.

Amounts are in units of the strike. With shaping, a European value P is a potential: exercise earns
the payoff less P, and holding earns the mean change in P, which is nothing where P is a martingale.
The best policy stays the same, and little more than the early-exercise premium is left to learn.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.contracts.cash_dividends import Payouts
from qrl.contracts.option import ContractObservation
from qrl.envs.contract_paths import Contract, market_of
from qrl.envs.protocol import Behaviour, Dates, Episodes, mean_over
from qrl.numerics.black_scholes import black_scholes
from qrl.simulators.protocol import Simulator, double

REWARD_DRAWS = 16
HEAVY_DEVIATION = 1.1  # of a log price: beyond it, a thousand paths miss part of a call's value
LARGEST_GROWTH = 2.0  # of the rewards over time, that their scale may ignore
FAR_ABOVE = 10.0  # in the log price: where a call is as good as a share


class ExerciseEnv(Contract[ContractObservation]):
    situation = ContractObservation
    actions = 1  # to hold; exercise is the exit
    continuous = False
    gamma = 1.0
    credit_horizon = 2.5
    min_batch = 4
    cells: int | None = None

    def __init__(
        self, market: Simulator, payoff: str, times: Tensor, shaping: bool, cash: Tensor | None
    ) -> None:
        super().__init__(market, payoff, times)
        self.shaping, self.cash, self.payouts = shaping, cash, None
        interest = (market.rate.abs() + self.underlying.dividend.abs()) * times[-1]
        if cash is not None:
            self.payouts, self.lognormal = Payouts(cash, times, self.discount), False
            self.centre = self.payouts.lowered(self.centre)
            interest = interest + self.payouts.owed[0]
        self.controlled = shaping and self.lognormal
        # The variance of the most volatile log price. Under a moving vol, it can be far exceeded.
        self.widest = market.variance(market.initial, times[-1]).amax(-1).float()
        steady = market.lognormal or market.discrete
        self.heavy_tailed = self.sign > 0 and not (
            steady and float(self.widest.max()) < HEAVY_DEVIATION**2
        )
        self.premium = -torch.expm1(-interest).clamp_max(-1e-4).float() / 2
        self.measure(LARGEST_GROWTH)

    def measure(self, largest_growth: float) -> None:
        """Set the size of the rewards at each date, in today's money and for each unit paid.

        A negative rate or yield makes later amounts grow. An error at a late date is carried back
        to all before it, so no date's size may be much smaller than a later one's.
        """
        if self.shaping:
            size = self.premium if self.controlled else (self.premium + self.width) / 4
            size = size * (self.clock + 0.02).sqrt()
        else:
            depth = -torch.expm1(-(self.sign * self.centre[0]).relu())
            size = (self.premium + self.width + depth) / 2
        earned = self.underlying.dividend if self.sign > 0 else self.market.rate
        growth = torch.exp(-earned * self.left).float()
        self.size = size * self.discount * (growth / largest_growth).clamp_min(1)
        # A call's size has a floor of about one strike, which must not grow with a negative rate.
        self.least_price = (largest_growth / self.discount).clamp_max(1)

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> "ExerciseEnv":
        contract = problem.env
        dates, cash, _ = contract.schedule(problem.simulator)
        times, drops = double([dates, cash], device)[..., None]
        market, drops = market_of(problem, dates, device), drops / contract.strike
        return cls(market, contract.payoff, times, contract.shaping, drops if any(cash) else None)

    @classmethod
    def stack(cls, problems: Sequence[Problem], device: torch.device) -> "ExerciseEnv":
        """Contracts with one payoff, along a leading axis. Those with fewer dates repeat today."""
        schedules = [problem.env.schedule(problem.simulator) for problem in problems]
        most = max(len(dates) for dates, *_ in schedules)
        padded = [[[0.0] * (most - len(part)) + part for part in pair[:2]] for pair in schedules]
        times, drops = double(padded, device).permute(1, 2, 0)[..., None].contiguous()
        drops /= double([[problem.env.strike] for problem in problems], device)
        models: list[Any] = [market_of(problem, [], device) for problem in problems]
        contract, paying = problems[0].env, any(any(cash) for _, cash, _ in schedules)
        market = models[0].stack(models)
        return cls(market, contract.payoff, times, contract.shaping, drops if paying else None)

    def view(self, need: str) -> "ExerciseEnv":
        return self

    def shaped(self) -> "ExerciseEnv":
        """The same problem with shaping on, as the evaluator uses it."""
        return self if self.shaping else self.varied(self.market, self.times)

    def varied(self, market: Simulator, times: Tensor) -> "ExerciseEnv":
        return ExerciseEnv(market, self.payoff, times, True, self.cash)

    @property
    def effort(self) -> float:
        # More where there is more to lose by exercising a little early or late, or more dates to
        # carry a value through, or no shaping. Less where each transition is dear.
        at_stake = float(self.premium.max() * self.width.max().clamp(0.4, 1)) / 0.02
        effort = max(min(at_stake, 16) ** 0.5, self.steps / 250, 1)
        return effort * math.sqrt(13 / self.cost) * (1 if self.shaping else 6)

    @property
    def gap_draws(self) -> int:
        """Noise in the mean over successors raises the upper bound, so that takes more of them."""
        return min(self.draws * (2 if self.cost < 24 else 4), 256)

    def today(self, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The payoff and the control at today's state, or at another, in double precision."""
        state = self.market.initial if state is None else state
        level, context = self.underlying.describe(state)
        maturity = self.times[-1]
        european = black_scholes(
            self.sign,
            level,
            self.underlying.variance(state, context, maturity),
            self.market.rate * maturity,
            self.underlying.dividend * maturity,
        )
        return (self.sign * level.expm1()).relu(), european.relu() * self.controlled

    def exploring_starts(self, paths: int, rng: Generator) -> Tensor:
        state = super().exploring_starts(paths, rng)
        if not self.heavy_tailed or self.market.discrete:
            return state
        # Half of the paths start higher, to pass through the prices that carry a call's value.
        share = torch.rand((paths, 1), generator=rng, device=self.device).mul_(2).sub_(1).relu_()
        return self.market.shifted(state, self.widest[..., None] * share)

    def _ex_dividend(self, t: Dates, state: Tensor) -> Tensor:
        return self.payouts.paid(t, state) if self.payouts else state

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return super().advance(t, self._ex_dividend(t, state), noise)

    def after(
        self, t: slice, state: Tensor, noise: Tensor, weights: Tensor
    ) -> tuple[ContractObservation, Tensor]:
        """Under a heavy tail, one more successor stands for the prices that the draws miss.

        It lies far above the strike, with the weight that makes the mean price exact. That weight
        has mean zero, so any mean stays unbiased.
        """
        if not self.heavy_tailed or self.market.assets > 1:
            return super().after(t, state, noise, weights)
        following, level = self.advance(t, state, noise), self._ex_dividend(t, state)[..., :1]
        far = self.market.shifted(state, level.relu() + FAR_ABOVE - state[..., :1])
        ratios = (following[..., 0] - level[..., 0]).expm1()
        missed = self.market.mean_return(state, self.dt[t]).float() - (ratios * weights).sum(0)
        weight = missed * (level - far[..., :1])[..., 0].exp()
        obs = self.observe(slice(t.start + 1, t.stop + 1), torch.cat([following, far[None]]))
        return obs, torch.cat([weights, weight[None]])

    def path(self, first: int, state: Tensor, noise: Tensor) -> Tensor:
        if not self.payouts:
            return super().path(first, state, noise)
        states = [state]
        for t, step_noise in enumerate(noise, first):
            states.append(self.advance(t, states[-1], step_noise))
        return torch.stack(states)

    def play(
        self, behaviour: Behaviour, paths: int, rounds: int, rng: Generator
    ) -> Iterator[Episodes]:
        # No action moves the market, so many rounds of paths are simulated in one go.
        together = max(8 * self.block // (paths * self.steps * self.noises), 1)
        holding = slice(0, self.steps)
        for done in range(0, rounds, together):
            starts = self.exploring_starts(paths * min(together, rounds - done), rng)
            state, noise = self.walk(0, self.steps, starts, rng)
            reward = torch.zeros_like(state[holding, ..., 0])
            if self.shaping and not self.controlled:
                ahead = self.successors(holding, state[holding], self.quadrature(REWARD_DRAWS), rng)
                reward = mean_over(ahead, lambda obs: obs.base)
                reward -= self.observe(holding, state[holding]).base
            if self.shaping:
                mirrored = self.advance(holding, state[holding], -noise)
            for first in range(0, state.shape[-2], paths):
                part = (..., slice(first, first + paths), slice(None))
                obs = self.observe(slice(0, self.steps + 1), state[part].contiguous())
                others = []
                if self.shaping:
                    twin = self.observe(slice(1, None), mirrored[part].clone())
                    others.append((twin, reward.new_full((self.steps, 1), 0.5)))
                yield Episodes(obs, behaviour(obs)[holding], reward[part[:2]], others)
