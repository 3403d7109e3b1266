"""QLBS by off-policy fitted Q-iteration, from a log alone.

A hedge does not move the market, so each logged step says what any action would have earned on it.
Scoring them all makes Q quadratic in the action, whatever actions were logged:

    -Q(x, a) = V(x) - (a - b(x)) E[move] + lambda (U(x) + w (a - b(x))^2 Var(move)),

where b is the slope of the next value in the move, and U is the risk that is still to come.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Generator

from qrl.agents.protocol import Course, Progress
from qrl.agents.qlbs import QlbsPolicy, first_terms
from qrl.config.agents import QlbsFqiConfig
from qrl.envs.hedging import Hedging
from qrl.envs.logs import Log, Terms
from qrl.numerics.regression import Spline, SplineRegression

SMOOTHING = 30.0


@dataclass(frozen=True)
class QlbsFqi:
    config: QlbsFqiConfig

    def untrained(self, env: Hedging) -> QlbsPolicy:
        return self._blank(Terms.of(env), env.example().terms is not None)

    def _blank(self, contract: Terms, context: bool) -> QlbsPolicy:
        return QlbsPolicy.zeros(contract, self.config.cells or (8 if context else 16), context)

    def train(self, log: Log, rng: Generator, course: Course) -> QlbsPolicy:
        policy = self._blank(log.contract, log.terms is not None)
        contract, (cells, count) = policy.contract, policy.hedge.pieces.shape[-2:]
        steps, paths = log.move.shape
        price, dt = log.level.exp(), log.times.diff(dim=0)
        worth = price * contract.discount

        # All that is assumed of the market is estimated here, from the returns of all the steps.
        returns = (log.move / worth[:-1].clamp_min(1e-6)).double()
        drift = float(returns.sum(0).mean() / log.times[-1, 0])
        variance = float((returns - drift * dt).square().sum(0).mean() / log.times[-1, 0])
        policy.width.copy_((variance * (log.times[-1] - log.times)).sqrt())
        lean = drift / variance * log.bets
        policy.lean.pieces[0] = lean

        regression = SplineRegression(cells, 2 * count, SMOOTHING, contract.device)
        following, risk = policy.outline(steps, worth[-1])[0], torch.zeros_like(price[-1])
        for t in reversed(range(steps)):
            x, move = policy.coordinate(t, log.level[t]), log.move[t]
            terms = first_terms(None if log.terms is None else log.terms[t])
            basis = torch.ones_like(x)[:, None] if terms is None else terms
            unit = (variance * dt[t]).sqrt() * contract.discount[t]
            # Level and slope are fitted together; fitted apart, the slope is noise in the tails.
            system = regression.factorise(x, torch.cat([basis, basis * (move / unit)[:, None]], -1))
            value, shares = policy.outline(t, worth[t])
            left = following - value - shares * move
            level, slope = _halves(system.fit(left))
            policy.hedge[t] = replace(slope, pieces=slope.pieces / unit)
            rest = level(x, terms)
            error = left - rest - policy.hedge[t](x, terms) * move

            bet, mean_move = policy.bet(x.new_full((), lean), price[t]), drift * dt[t] * worth[t]
            spread = error.addcmul_(bet, move - mean_move, value=-1).square_()
            level, slope = _halves(system.fit(risk + log.weight[t] * spread))
            risk = level(x, terms) + slope(x, terms) * (mean_move / unit)
            following = value + rest - bet * mean_move
            if t % math.ceil(steps / 12) == 0:
                loss = float(spread.mean()) / variance
                course.report(Progress(1 - t / steps, (steps - t) * paths, loss))
        policy.price.copy_((following + contract.risk_aversion * risk).mean())
        return policy


def _halves(spline: Spline) -> tuple[Spline, Spline]:
    """The parts that multiply the first half of the terms, and the second."""
    level, slope = (
        replace(spline, pieces=half.contiguous()) for half in spline.pieces.chunk(2, -1)
    )
    return level, slope
