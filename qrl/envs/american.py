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
from qrl.envs.contract import Contract, market_of
from qrl.envs.payouts import Payouts
from qrl.envs.protocol import Behaviour, Dates, Episodes, mean_over
from qrl.envs.situations import AmericanSituation
from qrl.numerics.black_scholes import black_scholes
from qrl.simulators.protocol import Simulator, double

REWARD_DRAWS = 16


class American(Contract[AmericanSituation]):
    situation = AmericanSituation
    actions = 1  # to hold; exercise is the exit
    continuous = False
    fading = 1.0
    lag = 2.5
    abreast = 4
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
        self.premium = -torch.expm1(-interest).clamp_max(-1e-4).float() / 2
        if shaping:
            size = self.premium if self.controlled else (self.premium + self.width) / 4
            self.size = size * (self.clock + 0.02).sqrt() * self.discount
        else:
            depth = -torch.expm1(-(self.sign * self.centre[0]).relu())
            self.size = (self.premium + self.width + depth) / 2 * self.discount

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> "American":
        contract = problem.env
        dates, cash = contract.schedule(problem.simulator)
        times, drops = double([dates, cash], device)[..., None]
        market, drops = market_of(problem, dates, device), drops / contract.strike
        return cls(market, contract.payoff, times, contract.shaping, drops if any(cash) else None)

    @classmethod
    def stack(cls, problems: Sequence[Problem], device: torch.device) -> "American":
        """Contracts with one payoff, along a leading axis. Those with fewer dates repeat today."""
        schedules = [problem.env.schedule(problem.simulator) for problem in problems]
        most = max(len(dates) for dates, _ in schedules)
        padded = [[[0.0] * (most - len(part)) + part for part in pair] for pair in schedules]
        times, drops = double(padded, device).permute(1, 2, 0)[..., None].contiguous()
        drops /= double([[problem.env.strike] for problem in problems], device)
        models: list[Any] = [market_of(problem, [], device) for problem in problems]
        contract, paying = problems[0].env, any(any(cash) for _, cash in schedules)
        market = models[0].stack(models)
        return cls(market, contract.payoff, times, contract.shaping, drops if paying else None)

    def view(self, need: str) -> "American":
        return self

    def shaped(self) -> "American":
        """The same problem with shaping on, as the evaluator uses it."""
        return self if self.shaping else self.varied(self.market, self.times)

    def varied(self, market: Simulator, times: Tensor) -> "American":
        return American(market, self.payoff, times, True, self.cash)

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

    def today(self) -> tuple[Tensor, Tensor]:
        """The payoff and the control now, in double precision."""
        level, context = self.underlying.describe(self.market.initial)
        maturity = self.times[-1]
        european = black_scholes(
            self.sign,
            level,
            self.underlying.variance(self.market.initial, context, maturity),
            self.market.rate * maturity,
            self.underlying.dividend * maturity,
        )
        return (self.sign * level.expm1()).relu(), european.relu() * self.controlled

    def advance(self, t: Dates, state: Tensor, noise: Tensor) -> Tensor:
        return super().advance(t, self.payouts.paid(t, state) if self.payouts else state, noise)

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
            starts = self.scatter(paths * min(together, rounds - done), rng)
            state, noise = self.walk(0, self.steps, starts, rng)
            reward = torch.zeros_like(state[holding, ..., 0])
            if self.shaping and not self.controlled:
                ahead = self.successors(holding, state[holding], self.quadrature(REWARD_DRAWS), rng)
                reward = mean_over(ahead, lambda seen: seen.base)
                reward -= self.observe(holding, state[holding]).base
            if self.shaping:
                mirrored = self.advance(holding, state[holding], -noise)
            for first in range(0, state.shape[-2], paths):
                part = (..., slice(first, first + paths), slice(None))
                seen = self.observe(slice(0, self.steps + 1), state[part].contiguous())
                others = []
                if self.shaping:
                    twin = self.observe(slice(1, None), mirrored[part].clone())
                    others.append((twin, reward.new_full((self.steps, 1), 0.5)))
                yield Episodes(seen, behaviour(seen)[holding], reward[part[:2]], others)
