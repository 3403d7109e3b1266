"""The best quotes, by dynamic programming."""

import numpy as np

from qrl.benchmarks.binomial import Array
from qrl.problems.market_making.schema import MarketMakingConfig, MarketMakingProblem
from qrl.problems.sequential.exact import OrderTable
from qrl.problems.trading.benchmark import _ascend, _earned
from qrl.results.reference import Reference


def reference(problem: MarketMakingProblem, rule: OrderTable | None = None) -> Reference:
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


def _best_depths(gains: Array, room: Array, decay: float) -> Array:
    """The better of the two local optima.

    A fill on one side cancels one on the other, so quoting both at depth 0 can be a trap. The
    ascents from there and from quoting nothing end at the only two optima that there can be.
    """
    near, far = (_ascend(start, gains, room, decay) for start in (0, 1e3 / decay))
    better = _earned(near, gains, room, decay) > _earned(far, gains, room, decay)
    return np.where(better, near, far)
