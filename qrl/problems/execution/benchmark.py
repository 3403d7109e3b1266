"""The cheapest schedule of sales."""

from functools import lru_cache

import numpy as np

from qrl.problems.execution.schema import ExecutionProblem
from qrl.results.reference import Reference


@lru_cache(maxsize=64)
def reference(problem: ExecutionProblem) -> Reference:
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
