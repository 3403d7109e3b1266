"""The benchmark that suits each American problem."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from qrl.benchmarks.binomial import Vanilla, continuous_exercise, european, tree_value
from qrl.config.job import Problem
from qrl.config.simulators import GbmConfig


@dataclass(frozen=True)
class Reference:
    """In the currency of the strike. With no `name` there is no benchmark, and `why` says why."""

    name: str | None = None
    value: float = math.nan
    error: float = 0.0
    beside: dict[str, float] = field(default_factory=dict)
    why: str = ""


def one_asset(problem: Problem) -> Vanilla | None:
    """The plain option that the problem amounts to, if there is one."""
    contract, market = problem.env, problem.simulator
    if not isinstance(market, GbmConfig):
        return None
    if market.assets > 1 and contract.payoff != "geometric_put":
        return None
    # A geometric mean of lognormal prices is lognormal.
    vols = np.array(market.each(market.vol))
    correlation = np.broadcast_to(market.correlation, (market.assets, market.assets)).copy()
    np.fill_diagonal(correlation, 1)
    variance = max(float(vols @ correlation @ vols), 0) / market.assets**2
    return Vanilla(
        sign=contract.sign,
        spot=math.exp(np.log(market.spots).mean()) / contract.strike,
        rate=market.rate,
        dividend=float(np.mean(market.dividends) + (np.mean(vols**2) - variance) / 2),
        vol=math.sqrt(variance),
        dates=contract.dates,
    )


@lru_cache(maxsize=256)
def reference(problem: Problem) -> Reference:
    contract, market, strike = problem.env, problem.simulator, problem.env.strike
    if option := one_asset(problem):
        value, coarse = tree_value(option), tree_value(option, levels=60_000)
        continuous = max(continuous_exercise(option), value)
        beside = {"european": european(option) * strike, "continuous_exercise": continuous * strike}
        return Reference("binomial", value * strike, abs(value - coarse) * strike, beside)
    if isinstance(market, GbmConfig):
        return Reference(why="no tree or grid reaches this many assets")
    intrinsic = max(contract.sign * (market.spot - strike), 0.0)
    if not contract.maturity:
        return Reference("intrinsic", intrinsic)

    from qrl.benchmarks.quantlib import Unavailable, finite_differences

    try:
        value, error = finite_differences(contract, market, "dates")
        value = max(value * strike, intrinsic)
        beside = {
            "european": finite_differences(contract, market, "european")[0] * strike,
            "continuous_exercise": max(
                finite_differences(contract, market, "continuous")[0] * strike, value
            ),
        }
    except Unavailable as why:
        return Reference(why=str(why))
    return Reference("finite_differences", value, error * strike, beside)
