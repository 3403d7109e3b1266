"""QLBS by dynamic programming: the model gives each state's successors, and so its moments."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import Progress, TrainingMonitor
from qrl.agents.qlbs import FromDelta, QlbsPolicy, first_terms
from qrl.agents.rewinding import backwards
from qrl.config.agents import QlbsConfig
from qrl.envs.hedging import Hedging, HedgingObservation, taper
from qrl.envs.logs import Terms
from qrl.numerics.regression import Spline, SplineRegression

# Under a vol that moves: the smoothing and the pull to delta, in observations. They settle the
# splines where few paths go, and blur them a little elsewhere.
SMOOTHING, RIDGE = 0.3, 0.03
# The most that one state counts in the fit of the hedge, in usual states. Counting by variance is
# what the objective does, but without a limit a few paths would decide the fit.
HEAVIEST = 10.0


@dataclass(frozen=True)
class QlbsDp:
    config: QlbsConfig

    def resolved(self, env: Hedging, effort: float) -> QlbsConfig:
        paths, cells = (1500, 32) if env.example().terms is None else (3000, 16)
        paths = self.config.paths_for(env.steps, 100) or max(round(paths * effort), 100)
        return self.config.filled(paths=paths, cells=cells)

    def untrained(self, env: Hedging) -> QlbsPolicy:
        cells, context = self.resolved(env, 1.0).cells, env.example().terms is not None
        assert cells
        return (FromDelta if env.from_delta else QlbsPolicy).zeros(Terms.of(env), cells, context)

    def train(self, env: Hedging, rng: Generator, monitor: TrainingMonitor) -> QlbsPolicy:
        policy, paths = self.untrained(env), self.resolved(env, monitor.effort).paths
        assert paths
        policy.width.copy_(env.contract.width * env.contract.clock.sqrt())
        cells, count = policy.hedge.pieces.shape[-2:]
        regression = SplineRegression(cells, count, 0.01, env.device)
        if env.from_delta:
            regression = SplineRegression(cells, count, SMOOTHING, env.device, RIDGE)
        # The least variance of a move, for a price that has been absorbed at zero.
        floor = 1e-8 * float(env.contract.width) ** 2 / env.steps
        rule, rest = env.quadrature(max(env.draws, 16)), None
        for dates, states in backwards(env, paths, rule.draws, rng):
            block = env.observe(dates, states[:-1])
            systems = regression.factorise(policy.locate(block), policy.value_terms(block))
            mean_moves = env.mean_move(block)
            for t in reversed(range(dates.start, dates.stop)):
                index = block.index(t)
                obs, system, mean_move = (
                    env.observe(t, states[index]),
                    systems[index],
                    mean_moves[index],
                )
                value, shares = policy.start(obs)
                parts = zip(
                    *env.successors(slice(t, t + 1), states[index, None], rule, rng), strict=True
                )
                afters, weights = (list(part) for part in parts)
                weight = torch.cat(weights, -1)[:, 0]
                move = env.move(
                    t, obs.worth, torch.cat([after.worth for after in afters], -1)[:, 0]
                )
                following = torch.cat([_value(policy, rest, after) for after in afters], -1)[:, 0]

                # Moments of what the outline's own hedge leaves, which is small and quiet.
                left = following - value - shares * move
                move -= (weight * move).sum(0)
                variance = (weight * move * move).sum(0).clamp_min_(floor)
                hedge, lean = (weight * move * left).sum(0) / variance, torch.zeros_like(variance)
                narrowed = taper(obs.worth, env.knee)
                if env.from_delta:
                    # Where the price can hardly move, the ratio is noise and the hedge is moot.
                    hedge = hedge.clamp(-narrowed, narrowed)
                    root_weight = _root_weights(variance * narrowed**2)
                    terms = first_terms(obs.terms)
                    assert terms is not None
                    weighted = regression.factorise(
                        policy.locate(obs), terms * root_weight[:, None]
                    )
                else:
                    root_weight, weighted = torch.ones_like(hedge), system
                policy.hedge[t] = weighted.fit(hedge / narrowed * root_weight)
                if env.config.hedge == "drift":
                    lean = mean_move * obs.worth / variance
                    policy.lean[t] = weighted.fit(lean * root_weight)
                target = (weight * left).sum(0) - (hedge + policy.bet(lean, obs.price)) * mean_move
                rest = system.fit(target)
                if t % math.ceil(env.steps / 12) == 0:
                    error = rest(policy.locate(obs), policy.value_terms(obs)) - target
                    loss = float((error / env.contract.width).square().mean())
                    monitor.report(Progress(1 - t / env.steps, (env.steps - t) * paths, loss))
        return policy


def _root_weights(variance: Tensor) -> Tensor:
    """For a regression that counts each state by its variance, up to a limit."""
    return (variance / variance.mean()).clamp_max_(HEAVIEST).sqrt_()


def _value(policy: QlbsPolicy, rest: Spline | None, obs: HedgingObservation) -> Tensor:
    """The fitted value. At expiry the outline is the payoff, and nothing is left over."""
    value = policy.start(obs)[0]
    if rest is None:
        return value
    return value + rest(policy.locate(obs), policy.value_terms(obs))
