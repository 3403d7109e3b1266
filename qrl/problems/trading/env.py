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
from qrl.contracts.protocol import Dates
from qrl.envs.sequential import Rewards, Rollout, Sequential, StatePart
from qrl.problems.trading.schema import TradingConfig, TradingProblem
from qrl.simulators.changes import LAGS, PriceTape
from qrl.simulators.regime import Regime

POSITION, PUSH, REGIME, IMBALANCE, RECENT = range(5)
FORESIGHT = 40  # steps
WIDEST_CHANGE = 12  # times the usual one, that a saved policy may be asked about
# The most scales that one trade may cost. More lets exploration pass for divergence, and fewer
# blurs the choice between small trades.
DEAREST = 30


class TradingEnv(Sequential):
    """The state is (position, push, regime, imbalance, the recent changes)."""

    problem: TradingProblem
    config: TradingConfig

    def __init__(self, problem: TradingProblem, device: torch.device) -> None:
        super().__init__(problem, device)
        config, model = self.config, SIMULATORS[problem.simulator.name].load()
        self.market: Any = model.moves(problem.simulator, "imbalance" in config.observe, device)
        self.most, self.gamma = config.max_position, config.discount
        self.actions = 2 * self.most + 1
        self.regimes = self.market.regimes if "regime" in config.observe else 1
        self.cells = self.regimes * (self.actions if "position" in config.observe else 1)
        self.change, foreseen = (max(size, 1e-12) for size in self.market.sizes)
        self.push = max(config.impact * config.impact_decay * self.most, 1e-12)

        self.jumps = self.market.regimes > 1
        self.rare = isinstance(self.market, Regime) and self.market.has_rare(self.steps, self.gamma)
        # Regimes may be drawn with other chances only if the agent never has to infer them.
        self.explores = self.rare and self.regimes > 1 and "imbalance" not in config.observe
        self.training_market = self.market.exploring(self.steps) if self.explores else self.market
        self.valued_market = self.market.boosted(self.steps, self.gamma) if self.rare else None
        self.size = self._sizes(foreseen)
        self.first = torch.arange(0, self.size.numel(), self.size.shape[1], device=device)[:, None]
        # Where a trade costs about all that can be foreseen, the best choices are nearly tied.
        trade = config.cost + config.impact + config.risk_aversion
        dearness = trade / foreseen if self.jumps else 0
        self.entropy_scale = min(max(2 * dearness, 1), 3)
        self.effort = (
            max(self.steps / 50, 1) ** 0.75
            * (6 if config.impact_decay else min(max(2.5 * dearness, 1.5), 4))
            * (1 if self.shaping else 4)
        )

    def _sizes(self, foreseen: float) -> Tensor:
        """About how large the rewards to come are: (steps + 1, 1), or a column for each regime.

        A rare regime gets its own, since its rewards may dwarf those of the others.
        """
        config, most = self.config, self.most
        if self.explores:
            chances, drifts = self.market.transition, self.market.drifts.abs()
            changes = chances @ self.market.means.hypot(self.market.vols)
        else:
            chances, drifts = self.left.new_ones(1, 1), self.left.new_full((1,), foreseen)
            changes = self.change
        # A position worth holding earns about this much in a step.
        curvature = 2 * config.risk_aversion + config.impact * (1 - self.gamma) ** 2
        earned = drifts * (drifts / max(curvature, 1e-30)).clamp(1, most)
        control_variate = 0 if self.shaping else 0.1 * most * changes
        step = earned + (control_variate + config.cost + config.impact + config.risk_aversion)
        sizes = [step]
        for _ in range(self.steps - 1):
            sizes.append(torch.addmv(step, chances, sizes[-1], alpha=self.gamma))
        dearest = most * (2 * config.cost + most * (4 * config.impact + config.risk_aversion))
        return torch.stack([*sizes[::-1], step]).clamp_min_(max(dearest / DEAREST, 1e-12))

    def view(self, need: str) -> "TradingEnv":
        """In a long episode, a network learns with a discount even if the problem has none.

        What one choice adds would otherwise be lost in the value of all the later steps.
        """
        if need in ("table", "gym") or self.steps <= 100:
            return self
        nearer = replace(self.config, discount=min(self.gamma, 1 - 1 / FORESIGHT))
        return TradingEnv(Problem(nearer, self.problem.simulator), self.device)

    def _episodes(self, tape: PriceTape) -> tuple[Tensor, Tensor]:
        flat = torch.zeros_like(tape.regime[0])
        state = torch.stack([flat, flat, tape.regime[0], tape.imbalance[0]], -1)
        columns = [tape.regime[1:], tape.imbalance[1:], tape.change[:-1], tape.expected[:-1]]
        return torch.cat([state, tape.recent], -1), torch.stack(columns, -1)

    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        market = self.training_market if training else self.market
        state, noise = self._episodes(market.tape(self.steps, paths, rng, training))
        if training:
            # Half of the episodes start flat, as the real ones do, and the others anywhere.
            state[1::2, POSITION].random_(-self.most, self.most + 1, generator=rng)
        return state, noise

    def weighted_draw(self, paths: int, rng: Generator) -> tuple[Tensor, Tensor, Tensor | float]:
        if self.valued_market is None:
            return super().weighted_draw(paths, rng)
        tape = self.valued_market.tape(self.steps, paths, rng, False)
        return *self._episodes(tape), self.valued_market.likelihood(tape.regime).cumprod(0)

    def likelihood(self, played: Rollout) -> Tensor | None:
        return (
            self.training_market.likelihood(played.states[..., REGIME]) if self.explores else None
        )

    def recorded(self) -> list[tuple[Tensor, Tensor]]:
        return [self._episodes(tape) for tape in self.market.windows(self.steps)]

    def alternatives(self, played: Rollout) -> list[tuple[Tensor, Tensor]]:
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

    def state_parts(self) -> list[StatePart]:
        observe, far = self.config.observe, WIDEST_CHANGE * self.change
        push = 4 * self.push / (1 - self.config.impact_decay)
        return [
            StatePart("position", -self.most, self.most, whole=True),
            StatePart("push", -push, push),
            StatePart("regime", 0, self.market.regimes - 1, True, self.regimes > 1),
            StatePart("imbalance", -1, 1, needed="imbalance" in observe),
            StatePart("returns", -far, far, needed="returns" in observe, width=LAGS),
        ]

    def position(self, t: Dates, state: Tensor) -> Tensor:
        regime = state[..., REGIME] * (self.regimes > 1)
        held = state[..., POSITION] * ("position" in self.config.observe)
        return (regime + (held + self.most + 0.5) / self.actions) / self.regimes

    def scale(self, t: Dates, state: Tensor) -> Tensor:
        row = self.first[t] if "time" in self.config.observe else torch.zeros_like(self.first[t])
        return self.size.take(row + state[..., REGIME].long() if self.explores else row)

    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor:
        return (action - self.most).float()

    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor:
        config = self.config
        push = torch.add(state[..., PUSH], order - state[..., POSITION], alpha=2 * config.impact)
        own = torch.stack([order, push.mul_(config.impact_decay)], -1)
        return torch.cat([own, noise[..., :3], state[..., RECENT : RECENT + LAGS - 1]], -1)

    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards:
        config, trade = self.config, order - state[..., POSITION]
        change, expected = noise[..., 2], noise[..., 3]
        costs = config.cost * trade.abs() + trade * (config.impact * trade + state[..., PUSH])
        penalty = config.risk_aversion * order**2
        return Rewards(
            order * change, costs, penalty, trade.abs(), expected=order * expected - costs - penalty
        )
