"""QLBS by off-policy fitted Q-iteration, from a log alone.

A hedge does not move the market, so each logged step says what any action would have earned on it.
Scoring them all makes Q quadratic in the action, whatever actions were logged:

    -Q(x, a) = V(x) - (a - b(x)) E[move] + lambda (U(x) + w (a - b(x))^2 Var(move)),

where b is the slope of the next value in the move, and U is the risk that is still to come.

With `actions=logged` a step says only what its own action earned, as in Halperin's paper. Q is then
fitted as a quadratic in the action, so it takes a log whose actions vary, and its greedy action
stays among those that the log has tried.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Progress, TrainingMonitor
from qrl.agents.qlbs import QlbsPolicy, first_terms
from qrl.config.agents import QlbsFqiConfig
from qrl.envs.hedging import Hedging, taper
from qrl.envs.logs import Log, Terms
from qrl.numerics.regression import Spline, SplineRegression

LOGGED_STATES, MOST_LOGGED_STATES = 2e6, 1e7  # in a generated log: more cost time and memory
SMOOTHING = 30.0
# The pull to the outline under a vol that moves, in observations. It settles the splines where few
# paths go, and biases them a little elsewhere.
RIDGE = 1.0
# How far from the usual logged action a greedy one may be, in mean distances. It is the edge of
# uniform noise; further out, the quadratic is a guess.
SUPPORT = 2.0


@dataclass(frozen=True)
class QlbsFqi:
    config: QlbsFqiConfig

    def resolved(self, env: Hedging, effort: float) -> QlbsFqiConfig:
        context = env.example().terms is not None
        states = LOGGED_STATES * effort / (3 if context else 1)
        fewest = max(int(min(20_000 * effort, MOST_LOGGED_STATES / env.steps)), 4000)
        paths = self.config.paths_for(env.steps, 100) or max(
            min(int(states / env.steps), 200_000), fewest
        )
        return self.config.filled(paths=None if self.config.log else paths, cells=_cells(context))

    def untrained(self, env: Hedging) -> QlbsPolicy:
        return self._blank(Terms.of(env), env.example().terms is not None)

    def _blank(self, contract: Terms, context: bool) -> QlbsPolicy:
        return QlbsPolicy.zeros(contract, self.config.cells or _cells(context), context)

    def train(self, log: Log, rng: Generator, monitor: TrainingMonitor) -> QlbsPolicy:
        policy = self._blank(log.contract, log.terms is not None)
        backup = (_LoggedActions if self.config.actions == "logged" else _AllActions)(log, policy)
        steps, paths = log.move.shape
        following = policy.outline(steps, backup.worth[-1])[0]
        risk = torch.zeros_like(following)
        for t in reversed(range(steps)):
            following, risk, spread = backup.fit(t, following, risk)
            if t % math.ceil(steps / 12) == 0:
                loss = float(spread.mean()) / backup.variance
                monitor.report(Progress(1 - t / steps, (steps - t) * paths, loss))
        policy.price.copy_((following + log.contract.risk_aversion * risk).mean())
        return policy


def _cells(context: bool) -> int:
    """Fewer where the vol is part of the state, as each cell then has more to fit."""
    return 8 if context else 16


class _Backup(ABC):
    """One date's fit of Q. All that is assumed of the market is estimated from the log."""

    def __init__(self, log: Log, policy: QlbsPolicy) -> None:
        self.log, self.policy = log, policy
        self.price, self.dt = log.level.exp(), log.times.diff(dim=0)
        self.worth = self.price * log.contract.discount
        returns = (log.move / self.worth[:-1].clamp_min(1e-6)).double()
        self.drift = float(returns.sum(0).mean() / log.times[-1, 0])
        variances = (returns - self.drift * self.dt).square().sum(0) / log.times[-1, 0]
        # Where the vol moves, the mean is that of a few wild paths.
        usual = variances.mean() if log.terms is None else variances.median()
        self.variance = max(float(usual), 1e-12)
        policy.width.copy_((self.variance * (log.times[-1] - log.times)).sqrt())

    def regression(self, parts: int) -> SplineRegression:
        """For the sum of so many splines, each times its own variable."""
        cells, count = self.policy.hedge.pieces.shape[-2:]
        ridge = 1e-7 if self.log.terms is None else RIDGE
        return SplineRegression(cells, parts * count, SMOOTHING, self.price.device, ridge)

    def inputs(self, t: int) -> tuple[Tensor, Tensor]:
        """The splines' coordinate, and the terms that they multiply."""
        x = self.policy.coordinate(t, self.log.level[t])
        terms = first_terms(None if self.log.terms is None else self.log.terms[t])
        return x, torch.ones_like(x)[:, None] if terms is None else terms

    def unit(self, t: int) -> Tensor:
        """The size of a usual move."""
        return (self.variance * self.dt[t]).sqrt() * self.log.contract.discount[t]

    @abstractmethod
    def fit(self, t: int, following: Tensor, risk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Set the policy at t, given V and U at each path's next state.

        Returns them at its state at t, and each step's squared surprise.
        """


class _AllActions(_Backup):
    def __init__(self, log: Log, policy: QlbsPolicy) -> None:
        super().__init__(log, policy)
        self.lean, self.lines = self.drift / self.variance if log.bets else 0.0, self.regression(2)
        policy.lean.pieces[0] = self.lean

    def fit(self, t: int, following: Tensor, risk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log, policy, worth = self.log, self.policy, self.worth[t]
        (x, basis), move, unit = self.inputs(t), log.move[t], self.unit(t)
        narrowed = taper(worth, log.contract.knee)
        size = move * narrowed / unit
        # Level and slope are fitted together; fitted apart, the slope is noise in the tails.
        design = torch.cat([basis, basis * size[:, None]], -1)
        system = self.lines.factorise(x, design)
        value, shares = policy.outline(t, worth)
        left = following - value - shares * move
        level, slope = _parts(system.fit(left), 2)
        policy.hedge[t] = replace(slope, pieces=slope.pieces / unit)
        rest = level(x, basis)
        error = left - rest - policy.correction(t, x, basis, worth) * move

        bet = policy.bet(x.new_full((), self.lean), self.price[t])
        mean_move = self.drift * self.dt[t] * worth
        spread = error.addcmul_(bet, move - mean_move, value=-1).square_()
        level, slope = _parts(system.fit(risk + log.weight[t] * spread), 2)
        risk = level(x, basis) + slope(x, basis) * (mean_move * narrowed / unit)
        return value + rest - bet * mean_move, risk, spread


class _LoggedActions(_Backup):
    """-Q = M + lambda (U + w R), where M is the mean of V' - a move, and R its variance.

    M is fitted as a line in the logged action and R as a parabola. They are fitted apart because at
    a small lambda the noise of M would drown R, which is what decides the hedge.
    """

    def __init__(self, log: Log, policy: QlbsPolicy) -> None:
        super().__init__(log, policy)
        self.polynomials = [self.regression(parts) for parts in (1, 2, 3)]

    def fit(self, t: int, following: Tensor, risk: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log, policy, contract = self.log, self.policy, self.log.contract
        (x, basis), logged = self.inputs(t), log.positions[t]
        value, shares = policy.outline(t, self.worth[t])
        outcome = following - value - logged * log.move[t]
        plain = self.polynomials[0].factorise(x, basis)

        # Actions are measured from the usual one at each state, in their mean distance from it.
        narrowed = taper(self.worth[t], contract.knee)
        usual = shares + plain.fit((logged - shares) / narrowed)(x, basis) * narrowed
        distance = (logged - usual).abs()
        reach = plain.fit(distance)(x, basis).clamp_min(distance.mean() / 20 + 1e-6)
        action = (logged - usual) / reach

        def coefficients(target: Tensor, degree: int) -> list[Tensor]:
            powers = torch.cat([basis * action[:, None] ** k for k in range(degree + 1)], -1)
            spline = self.polynomials[degree].factorise(x, powers).fit(target)
            return [part(x, basis) for part in _parts(spline, degree + 1)]

        mean, gain = coefficients(outcome, 1)
        spread = (outcome - mean - gain * action).square_()
        level, slope, curve = coefficients(spread, 2)
        tilt = slope + gain * contract.discount[t] / contract.risk_aversion if log.bets else slope
        # A parabola that does not open upwards has no least point, and leaves the usual action.
        best = torch.where(curve > 0, -tilt / (2 * curve), 0).clamp_(-SUPPORT, SUPPORT)
        greedy = (usual + best * reach).clamp_(*logged.aminmax())
        policy.hedge[t] = plain.fit((greedy - shares) / narrowed)

        taken = shares + policy.correction(t, x, basis, self.worth[t])
        taken = ((taken - usual) / reach).clamp_(-SUPPORT, SUPPORT)
        variance = level + taken * (slope + taken * curve)
        risk = plain.fit(risk)(x, basis) + log.weight[t] * variance
        return value + mean + gain * taken, risk, spread


def _parts(spline: Spline, count: int) -> list[Spline]:
    """The splines that multiply each of so many equal groups of the terms."""
    return [replace(spline, pieces=part.contiguous()) for part in spline.pieces.chunk(count, -1)]
