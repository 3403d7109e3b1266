"""Choose a whole position before each price change, and pay for changing it.

reward = a * change - cost |trade| - impact trade^2 - trade * push - risk_aversion a^2,
push' = impact_decay * (push + 2 * impact * trade).
Positions are marked at the price without the push, so no round trip profits from its own impact.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from qrl.config.catalogue import SIMULATORS
from qrl.config.job import Problem
from qrl.config.markets import TradingConfig
from qrl.envs.protocol import Dates
from qrl.envs.sequential import Ledger, Played, Sequential
from qrl.simulators.protocol import LAGS, Tape

POSITION, PUSH, REGIME, IMBALANCE, RECENT = range(5)
FORESIGHT = 40  # steps


class Trading(Sequential):
    """The state is (position, push, regime, imbalance, the recent changes)."""

    config: TradingConfig

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__(problem, device)
        config, model = self.config, SIMULATORS[problem.simulator.name].load()
        self.market: Any = model.moves(problem.simulator, "imbalance" in config.observe, device)
        self.most, self.fading = config.max_position, config.discount
        self.actions = 2 * self.most + 1
        self.regimes = self.market.regimes if "regime" in config.observe else 1
        self.cells = self.regimes * (self.actions if "position" in config.observe else 1)
        self.change, foreseen = (max(size, 1e-12) for size in self.market.sizes)
        self.push = max(config.impact * config.impact_decay * self.most, 1e-12)

        # A position worth holding earns about this much in a step.
        curvature = 2 * config.risk_aversion + config.impact * (1 - self.fading) ** 2
        worth = max(min(self.most, foreseen / (curvature or 1e-12)), 1)
        luck = self.change * (0.001 if self.shaping else 0.1 * self.most)
        step = foreseen * worth + luck + config.cost + config.impact + config.risk_aversion
        horizon = (
            self.left if self.fading == 1 else (1 - self.fading**self.left) / (1 - self.fading)
        )
        self.size = step * horizon.clamp_min(1)
        self.effort = (
            max(self.steps / 50, 1) ** 0.75
            * (6 if config.impact_decay else 1.5)
            * (1 if self.shaping else 4)
        )

    def view(self, need: str) -> "Trading":
        """In a long episode, a network learns with a discount even if the problem has none.

        What one choice adds would otherwise be lost in the value of all the later steps.
        """
        if need == "table" or self.steps <= 100:
            return self
        nearer = replace(self.config, discount=min(self.fading, 1 - 1 / FORESIGHT))
        return Trading(Problem(nearer, self.problem.simulator), self.device)

    def _episodes(self, tape: Tape) -> tuple[Tensor, Tensor]:
        flat = torch.zeros_like(tape.regime[0])
        state = torch.stack([flat, flat, tape.regime[0], tape.imbalance[0]], -1)
        columns = [tape.regime[1:], tape.imbalance[1:], tape.change[:-1], tape.expected[:-1]]
        return torch.cat([state, tape.recent], -1), torch.stack(columns, -1)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        state, noise = self._episodes(self.market.tape(self.steps, paths, rng, training))
        if training:
            # Half of the episodes start flat, as the real ones do, and the others anywhere.
            state[1::2, POSITION].random_(-self.most, self.most + 1, generator=rng)
        return state, noise

    def recorded(self) -> list[tuple[Tensor, Tensor]]:
        return [self._episodes(tape) for tape in self.market.windows(self.steps)]

    def alternatives(self, played: Played) -> list[tuple[Tensor, Tensor]]:
        # Returns and the imbalance would have to be drawn anew with the regime.
        if self.regimes == 1 or {"returns", "imbalance"} & set(self.config.observe):
            return []
        chances = self.market.transition[played.states[:-1, :, REGIME].long()]
        states = played.states[1:].repeat(self.regimes, 1, 1, 1)
        states[..., REGIME] = torch.arange(self.regimes, device=self.device)[:, None, None]
        return list(zip(states, chances.unbind(-1), strict=True))

    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        columns, observe = [], self.config.observe
        if "regime" in observe:
            columns += [(state[..., REGIME] == index) * 2.0 - 1 for index in range(self.regimes)]
        if "position" in observe:
            columns.append(state[..., POSITION] * (2 / self.most))
            if self.config.impact_decay:
                columns.append(state[..., PUSH] / self.push)
        if "returns" in observe:
            columns += (state[..., RECENT:] / self.change).clamp_(-4, 4).unbind(-1)
        if "time" in observe:
            columns += [self.clock[t] - 0.5, 2 / (1 + self.left[t] / 2)]
        if "imbalance" in observe:
            columns.append(2 * state[..., IMBALANCE])
        return columns

    def position(self, t: Dates, state: Tensor) -> Tensor:
        regime = state[..., REGIME] * (self.regimes > 1)
        held = state[..., POSITION] * ("position" in self.config.observe)
        return (regime + (held + self.most + 0.5) / self.actions) / self.regimes

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        return (
            self.size[t] if "time" in self.config.observe else self.size[0].expand_as(self.size[t])
        )

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action - self.most).float()

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        config = self.config
        push = torch.add(state[..., PUSH], order - state[..., POSITION], alpha=2 * config.impact)
        own = torch.stack([order, push.mul_(config.impact_decay)], -1)
        return torch.cat([own, noise[..., :3], state[..., RECENT : RECENT + LAGS - 1]], -1)

    def ledger(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Ledger:
        config, trade = self.config, order - state[..., POSITION]
        change, expected = noise[..., 2], noise[..., 3]
        return Ledger(
            profit=order * change,
            costs=config.cost * trade.abs() + trade * (config.impact * trade + state[..., PUSH]),
            penalty=config.risk_aversion * order**2,
            traded=trade.abs(),
            luck=order * (change - expected),
        )
