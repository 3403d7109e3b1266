"""The best trading policy, by value iteration."""

import numpy as np

from qrl.benchmarks.binomial import Array
from qrl.config.simulators import RegimeConfig
from qrl.problems.sequential.exact import OrderTable
from qrl.problems.trading.schema import TradingConfig, TradingProblem
from qrl.results.reference import Reference

MOST_WORK = 3e9
PUSHES, SIGNALS = 401, 61


def reference(problem: TradingProblem, rule: OrderTable | None = None) -> Reference:
    """Value iteration, for a trader who sees the regime, and the imbalance if the agent does.

    With a `rule`, which is given (position, push, regime), it is that rule's value.
    """
    config, model = problem.env, problem.simulator
    if (market := model.daily()) is None:
        return Reference(why=f"nobody knows the best policy under simulator={model.name}")
    pushes = PUSHES if config.impact_decay and config.impact else 1
    signals = SIGNALS if "imbalance" in config.observe and len(market.means) > 1 else 0
    regimes, positions = len(market.means), 2 * config.max_position + 1
    if config.steps * regimes * (regimes * signals or 1) * positions**2 * pushes > MOST_WORK:
        return Reference(why="there are too many states for value iteration")
    value, policy = _value_iteration(config, market, pushes, signals, rule)
    error = 0.0
    if (pushes > 1 or signals) and not rule:
        error = abs(value - _value_iteration(config, market, pushes // 2 | 1, signals // 2)[0])
    return Reference("value_iteration", value, error, policy=policy)


def _value_iteration(
    config: TradingConfig,
    market: RegimeConfig,
    pushes: int,
    signals: int,
    rule: OrderTable | None = None,
) -> tuple[float, Array]:
    """The value, and today's best position by regime and by position held, without any signal."""
    transition, means = np.array(market.transition), np.array(market.means)
    positions = np.arange(-config.max_position, config.max_position + 1.0)
    trade = (positions - positions[:, None])[:, None, :]  # (held, 1, chosen)
    reach = 4 * config.impact * config.impact_decay * config.max_position
    # Nodes gather near a push of zero, where the paths are.
    nodes = np.sinh(2 * np.linspace(-1, 1, pushes)) / np.sinh(2) * reach * (pushes > 1)
    push = nodes[:, None]
    paid = config.cost * abs(trade) + trade * (config.impact * trade + push)
    paid = paid + config.risk_aversion * positions**2
    place = np.interp(
        config.impact_decay * (push + 2 * config.impact * trade), nodes, np.arange(pushes)
    )
    below, chosen = place.astype(int), np.arange(len(positions))
    above, share = np.minimum(below + 1, pushes - 1), place - below

    # For each regime: the chance of each signal, and the next regime's chances given that.
    views = [(np.ones(1), row[None]) for row in transition]
    if signals:
        noise, centres = np.linspace(-5, 5, signals), np.array(market.signals)
        seen = (centres[:, None] + market.signal_noise * noise).reshape(-1, 1)
        likely = np.exp(-(((seen - centres) / market.signal_noise) ** 2) / 2) + 1e-300
        weights = np.exp(-(noise**2) / 2) / np.exp(-(noise**2) / 2).sum()
        views = [
            (np.outer(row, weights).ravel(), likely * row / (likely @ row)[:, None])
            for row in transition
        ]
    value = np.zeros((len(means), len(positions), pushes))
    grid = np.meshgrid(np.arange(len(means)), positions, nodes, indexing="ij")
    for t in reversed(range(config.steps)):
        following = value[:, chosen, below] * (1 - share) + value[:, chosen, above] * share
        q = means[:, None, None, None] * positions - paid + config.discount * following
        if rule:
            taken = rule(t, np.stack([grid[1], grid[2], grid[0]], -1)) + config.max_position
            value = np.take_along_axis(
                np.tensordot(transition, q, 1), taken.astype(int)[..., None], -1
            )[..., 0]
            continue
        value = np.stack(
            [np.tensordot(odds, np.tensordot(then, q, 1).max(-1), 1) for odds, then in views]
        )
    best = positions[np.tensordot(transition, q, 1)[:, :, pushes // 2].argmax(-1)]
    return float(value[0, config.max_position, pushes // 2]), best


def _earned(depths: Array, gains: Array, room: Array, decay: float) -> Array:
    """What a step's quotes add to the value, given what a lone fill on each side `gains`."""
    fills = room * np.exp(-decay * depths)
    return (fills * (depths + (1 - fills[::-1]) * gains)).sum(0)


def _ascend(start: float, gains: Array, room: Array, decay: float) -> Array:
    """Each side's best depth in turn, given the other's chance of a fill that cancels its own."""
    depths = np.full_like(gains, start)
    for _ in range(200):
        before = depths.copy()
        for side, other in ((0, 1), (1, 0)):
            cancel = room[other] * np.exp(-decay * depths[other])
            worth = (1 - cancel) * gains[side] - cancel * gains[other]
            depths[side] = np.maximum(1 / decay - worth, 0)
        if abs(depths - before).max() * decay < 1e-7:
            break
    return depths
