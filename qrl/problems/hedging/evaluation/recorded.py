"""Hedges on paths that really happened. Those cannot branch, and no mean of theirs is known."""

import torch
from torch import Tensor

from qrl.envs.hedging import Paths
from qrl.numerics.estimates import Estimate, as_array, mean_and_error, over_windows
from qrl.numerics.regression import SplineRegression
from qrl.problems.hedging.evaluation.objectives import spread_terms, tail_terms


def ask_on(paths: Paths, positions: Tensor) -> Estimate:
    """The QLBS ask. Each half of the paths gives the other its E[Pi_t | F_t], by regression."""
    env, count = paths.env, positions.shape[1]
    # Pi_t less the option's Black-Scholes value has the same conditional variance, and a flat mean.
    excess = paths.errors(positions).flip(0).cumsum(0).flip(0)
    regression = SplineRegression(4, 1, 1e3, env.device)
    x, surprise = paths.before.squashed_level, torch.empty_like(excess)
    halves = slice(0, count // 2), slice(count // 2, None)
    for own, other in (halves, halves[::-1]):
        mean = regression.factorise(x[:, other], None).fit(excess[:, other])
        surprise[:, own] = excess[:, own] - mean(x[:, own], None)
    cost = paths.loss(positions)
    risk = env.risk_aversion * (surprise.square_() / env.contract.discount[:-1]).sum(0)
    rows = as_array(torch.stack([cost + risk, cost, risk]))
    mean, error = mean_and_error((rows.sum(1), (rows**2).sum(1)), count)
    beside = {
        "mean_cost": mean[1],
        "mean_cost_stderr": error[1],
        "risk_premium": mean[2],
        "risk_premium_stderr": error[2],
    }
    return Estimate(mean[0], error[0], count, beside)


def backtest(paths: Paths, positions: Tensor, delta: Tensor, span: int) -> dict[str, Estimate]:
    """Figures of the hedging error over windows of `span` days that start a day apart.

    The error is the loss less the option's Black-Scholes value as its window began.
    """
    premium, level = paths.obs.european[0], paths.env.config.level
    errors, rule = (as_array(paths.loss(held) - premium) for held in (positions, delta))
    terms = {
        "mean_error": errors,
        "std": spread_terms(errors),
        "tail": tail_terms(errors, level),
        "delta_std": spread_terms(rule),
        "delta_tail": tail_terms(rule, level),
    }
    return {name: over_windows(values, span) for name, values in terms.items()}
