"""The exact optima of the trading, execution and market-making problems."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from qrl.benchmarks.binomial import Array
from qrl.benchmarks.reference import Reference
from qrl.config.job import Problem
from qrl.config.markets import MarketMakingConfig, TradingConfig
from qrl.config.simulators import RegimeConfig

MOST_WORK = 3e9
PUSHES, SIGNALS = 401, 61

Rule = Callable[[int, Array], Array]  # a policy's orders at a step, in a grid of the env's states


def trading(problem: Problem, rule: Rule | None = None) -> Reference:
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
    config: TradingConfig, market: RegimeConfig, pushes: int, signals: int, rule: Rule | None = None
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


@lru_cache(maxsize=64)
def execution(problem: Problem) -> Reference:
    """The cheapest schedule of sales: a quadratic programme, which is theirs without decay."""
    from scipy.optimize import nnls

    config, steps = problem.env, problem.env.steps
    variance = problem.simulator.vol**2 * config.horizon / steps
    unsold = np.triu(np.ones((steps, steps)), 1)  # the holdings after each trade, from the trades
    form = config.kernel() + config.risk_aversion * variance * unsold.T @ unsold
    # On trades that sum to one, a constant may be added to make the form positive definite. Its
    # least point among such trades is then a multiple of that of n' form n / 2 - sum(n), n >= 0.
    size, centred = abs(form).max() or 1.0, np.eye(steps) - 1 / steps
    for lift in 10.0 ** np.arange(-2, 9):
        if np.linalg.eigvalsh(lifted := form / size + 1e-10 * centred + lift)[0] > 1e-12:
            break
    root = np.linalg.cholesky(lifted)
    trades = nnls(root.T, np.linalg.solve(root, np.ones(steps)), maxiter=50 * steps)[0]
    # Where risk dwarfs impact, the solver's rounding costs more than selling at once does.
    candidates = np.stack([trades / trades.sum(), np.eye(steps)[0]])
    trades = config.shares * min(candidates, key=lambda sold: sold @ form @ sold)
    holdings = unsold @ trades
    mean = config.shares * (config.half_spread + config.permanent_impact / 2 * config.shares)
    mean, spread = mean + trades @ config.kernel() @ trades, variance * holdings @ holdings
    own = {
        "mean_cost": float(mean),
        "std_cost": float(spread**0.5),
        "holdings": [config.shares, *holdings.tolist()],
    }
    name = "quadratic_programme" if config.impact_decay else "almgren_chriss"
    return Reference(name, float(mean + config.risk_aversion * spread), own=own)


def market_making(problem: Problem, rule: Rule | None = None) -> Reference:
    """The best value, or a rule's. `policy` is the inventories, and the first step's depths."""
    config: MarketMakingConfig = problem.env
    reach = min(config.max_inventory, config.steps + 10)
    held = np.arange(-reach, reach + 1.0)
    room = config.arrival_rate * config.dt * np.stack([held < reach, held > -reach])
    value, depths = -config.terminal_penalty * held**2, np.zeros_like(room)
    for t in reversed(range(config.steps)):
        kept = value - config.inventory_penalty * config.dt * held**2
        gains = np.stack([np.diff(kept, append=kept[-1]), -np.diff(kept, prepend=kept[0])])
        depths = rule(t, held[:, None]).T if rule else _best_depths(gains, room, config.fill_decay)
        value = kept + _earned(depths, gains, room, config.fill_decay)
    return Reference("dynamic_programme", float(value[reach]), policy=(held, depths))


def _earned(depths: Array, gains: Array, room: Array, decay: float) -> Array:
    """What a step's quotes add to the value, given what a lone fill on each side `gains`."""
    fills = room * np.exp(-decay * depths)
    return (fills * (depths + (1 - fills[::-1]) * gains)).sum(0)


def _best_depths(gains: Array, room: Array, decay: float) -> Array:
    """The better of the two local optima.

    A fill on one side cancels one on the other, so quoting both at depth 0 can be a trap. The
    ascents from there and from quoting nothing end at the only two optima that there can be.
    """
    near, far = (_ascend(start, gains, room, decay) for start in (0, 1e3 / decay))
    better = _earned(near, gains, room, decay) > _earned(far, gains, room, decay)
    return np.where(better, near, far)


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
