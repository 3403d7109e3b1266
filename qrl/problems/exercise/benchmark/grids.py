"""One finite-difference solution: QuantLib's operators and schemes, on qrl's meshes.

It is stepped from date to date in fractions of the maturity, so QuantLib's calendar plays no part
and no date is rounded to a day. Prices are in units of the strike.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import QuantLib as ql

from qrl.benchmarks.binomial import Array
from qrl.calibration.black import TODAY, no_rates
from qrl.calibration.surface import surface_of
from qrl.config.options import Schedule
from qrl.config.price_models import GbmConfig, HestonConfig, LocalVolConfig, SabrConfig
from qrl.config.simulators import Market
from qrl.numerics.payoff import payoff
from qrl.problems.exercise.benchmark import meshes
from qrl.problems.exercise.schema import ExerciseConfig, Style
from qrl.results.reference import Unavailable

# Two more Europeans check a grid. The control also holds a worthless right to exercise: a
# two-factor scheme can undershoot, and any such right turns that into value. The other is on
# SABR's price axis alone, with no vol of vol.
Run = Style | Literal["control", "cev"]
# Time steps at size 1, by the number of axes. More are more accurate, and slower in proportion.
STEPS = {1: 50, 2: 40}
UNSTABLE = "the finite-difference grids are unstable on this contract"


@dataclass(frozen=True)
class Held:
    """The value of holding today, and its derivatives in the log of the spot and of the vol."""

    value: float
    slope: float
    curve: float
    vol_slope: float = math.nan  # only where the vol is an axis of the grid


@dataclass(frozen=True)
class Grid:
    prices: Array
    mesher: Any
    operator: Any
    logs: bool = False  # whether the mesher holds the logs of the prices
    vols: Array | None = None  # the second axis
    today: float = 0.0  # on the second axis
    per_log_vol: float = 1.0  # how far today's point moves on it, for a unit of the log of the vol


@lru_cache(maxsize=128)
def solve(
    contract: ExerciseConfig, market: Market, style: Run, size: int, wider: bool = False
) -> Held:
    """The solution with `size` times the coarsest grid's cells and steps. Raises Unavailable."""
    spot = market.spots[0] / contract.strike
    if isinstance(market, HestonConfig) and contract.sign > 0:
        put = solve(
            replace(contract, payoff="put"), _in_shares(contract, market), style, size, wider
        )
        figures = put.value, put.value - put.slope, put.value - 2 * put.slope + put.curve
        return Held(*(spot * figure for figure in (*figures, put.vol_slope)))
    try:
        grid = _grid(contract, market, style, size, wider)
        values = _roll_back(contract, market, grid, style, size)
    except RuntimeError as error:
        raise Unavailable(f"QuantLib failed: {error}") from error
    return _at_spot(grid, values, spot)


def _in_shares(contract: ExerciseConfig, market: HestonConfig) -> HestonConfig:
    """The market in which a call, counted in shares, is a put. Its value is then bounded."""
    kappa = market.kappa - market.rho * market.xi or 1e-9
    return replace(
        market,
        spot=contract.strike**2 / market.spot,
        rate=market.dividend,
        dividend=market.rate,
        zero_rates=market.dividend_yields,
        dividend_yields=market.zero_rates,
        kappa=kappa,
        theta=market.kappa * market.theta / kappa,
        rho=-market.rho,
    )


def _grid(contract: ExerciseConfig, market: Market, style: Run, size: int, wider: bool) -> Grid:
    years, spot = contract.maturity, market.spots[0] / contract.strike
    deviation = market.typical_vol(years) * math.sqrt(years)
    flat = ql.FlatForward(ql.Date(1, 1, 2000), 0.0, ql.Actual360())
    if isinstance(market, GbmConfig):
        (prices,) = meshes.lognormal(contract, market, size, wider)
        mesher = _mesher(prices)
        operator = ql.FdmCEVOp(mesher, flat, spot, deviation, 1.0, 0)
        return Grid(prices, mesher, operator)
    if isinstance(market, LocalVolConfig):
        return _local_vol(contract, market, size, wider)
    if isinstance(market, HestonConfig):
        prices, variances = meshes.heston(contract, market, size, wider)
        mesher, curve = _mesher(np.log(prices), variances), ql.YieldTermStructureHandle(flat)
        v0, *rates = (years * x for x in (market.v0, market.kappa, market.theta, market.xi))
        quote = ql.QuoteHandle(ql.SimpleQuote(spot))
        operator = ql.FdmHestonOp(
            mesher, ql.HestonProcess(curve, curve, quote, v0, *rates, market.rho)
        )
        return Grid(prices, mesher, operator, True, variances, v0, 2 * v0)
    if not isinstance(market, SabrConfig):
        raise Unavailable(f"none is known for simulator={market.name}")
    if any(abs(market.integrated_growth(0, t)) > 1e-14 for t in (*market.knots(years), years)):
        raise Unavailable("QuantLib's SABR has no carry: it needs simulator.dividend = rate")
    # FdSabrVanillaEngine's boundary conditions are left out: they would hold an absorbed put at
    # its European value, though it is exercised at the next date.
    prices, log_vols = meshes.sabr(contract, market, size, wider)
    today = math.log(max(deviation, 1e-12) * spot ** (1 - market.beta))
    # At beta = 0 exactly, 0^beta would be 1, and a price at zero would not stay there.
    beta, nu = max(market.beta, 1e-12), market.nu * math.sqrt(years)
    if style == "cev":
        mesher = _mesher(prices)
        operator = ql.FdmCEVOp(mesher, flat, spot, math.exp(today), beta, 0)
        return Grid(prices, mesher, operator)
    mesher = _mesher(prices, today + log_vols)
    operator = ql.FdmSabrOp(mesher, flat, spot, math.exp(today), beta, nu, market.rho)
    return Grid(prices, mesher, operator, vols=log_vols)


def _local_vol(contract: ExerciseConfig, market: LocalVolConfig, size: int, wider: bool) -> Grid:
    assert market.chain
    years, spot = contract.maturity, market.spot / contract.strike
    surface, days = surface_of(market.chain.points), ql.Actual365Fixed()
    deviation = max(market.typical_vol(years) * math.sqrt(years), meshes.NARROWEST)
    ends = meshes.log_prices(spot, market.integrated_growth(0, years), deviation, 14 * deviation)
    logs = meshes.graded(*ends, meshes.ONE_FACTOR_CELLS * size, wider)
    # QuantLib's surface is linear in time, so each slice is given at both its ends.
    edges = np.append(surface.starts, max(surface.starts[-1], years) + 1) / years
    times = np.stack([edges[:-1] + 1e-10, edges[1:]], 1).ravel().tolist()
    vols = ql.Matrix((math.sqrt(years) * surface.vols.repeat(2, 0).T).tolist())
    local = ql.FixedLocalVolSurface(
        TODAY, times, (spot * np.exp(surface.nodes)).tolist(), vols, days
    )
    local.enableExtrapolation()
    unused = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(TODAY, ql.NullCalendar(), 0.2, days)
    )
    process = ql.GeneralizedBlackScholesProcess(
        ql.makeQuoteHandle(spot),
        no_rates(),
        no_rates(),
        unused,
        ql.LocalVolTermStructureHandle(local),
    )
    mesher = _mesher(logs)
    return Grid(np.exp(logs), mesher, ql.FdmBlackScholesOp(mesher, process, 1.0, True), True)


def _mesher(*axes: Array) -> Any:
    return ql.FdmMesherComposite(*(ql.Predefined1dMesher(axis.tolist()) for axis in axes))


def _scheme(grid: Grid, ends: Array) -> Any:
    """`ends` holds the values at the lowest and highest price, and may be changed between steps."""
    if grid.vols is None:
        # This weight damps the ripples that a kink starts, however fine the cells.
        return ql.HundsdorferScheme(1 - math.sqrt(0.5), 0.5, grid.operator)
    # Left free, the ends have a mixed derivative and no diffusion, which can be unstable.
    sides = (ql.FdmBoundaryCondition.Lower, ql.FdmBoundaryCondition.Upper)
    fixed = ql.FdmBoundaryConditionSet()
    for end, side in enumerate(sides):
        fixed.append(
            ql.FdmTimeDepDirichletBoundary(grid.mesher, lambda _, end=end: ends.item(end), 0, side)
        )
    return ql.HundsdorferScheme(0.5 + math.sqrt(3) / 6, 0.5, grid.operator, fixed)


def _roll_back(
    contract: ExerciseConfig, market: Market, grid: Grid, style: Run, size: int
) -> Array:
    """The value of holding today at each node, with a row for each point of the second axis."""
    rows, steps = (1, STEPS[1]) if grid.vols is None else (len(grid.vols), STEPS[2])
    dates, cash, exercisable = _schedule(contract, market, style, steps, size)
    clock = _clock(market, dates)
    kind = ql.Option.Call if contract.sign > 0 else ql.Option.Put
    inner = ql.FdmLogInnerValue if grid.logs else ql.FdmCellAveragingInnerValue

    def exercise(strike: float) -> Any:
        paid = inner(ql.PlainVanillaPayoff(kind, strike), grid.mesher, 0)
        return ql.FdmAmericanStepCondition(grid.mesher, paid)

    # Prices and values both have the growth taken out. So the strike shrinks by it, and values
    # are discounted at the dividend yield.
    final = math.exp(-market.integrated_growth(0, contract.maturity))
    last = _smoothed_payoff(contract.sign, grid.prices, final)
    values = ql.Array(np.tile(last, rows).tolist())
    ends = last[[0, -1]]
    scheme = _scheme(grid, ends)
    worthless = exercise(final) if style == "control" and rows > 1 else None
    for t in reversed(range(len(dates) - 1)):
        if (share := clock[t + 1] - clock[t]) > 0:
            count = 1 if style == "continuous" else size * math.ceil(steps * share * (1 - 1e-9))
            scheme.setStep(share / count * (1 - 1e-12))
            for left in reversed(range(count)):
                scheme.step(values, clock[t] + share * (left + 1) / count)
                if worthless and left:
                    worthless.applyTo(values, 0.0)
        discount = math.exp(-market.integrated_yield(dates[t], dates[t + 1]))
        values = values * discount
        ends *= discount
        strike = math.exp(-market.integrated_growth(0, dates[t]))
        if cash[t]:
            after = np.maximum(grid.prices - cash[t] / contract.strike * strike, 0)
            values = ql.Array(meshes.between(grid.prices, _numbers(values), after).tolist())
        if t and exercisable[t]:
            exercise(strike).applyTo(values, 0.0)
            ends[:] = values[0], values[len(grid.prices) - 1]
    return _numbers(values).reshape(rows, -1)


def _schedule(
    contract: ExerciseConfig, market: Market, style: Run, steps: int, size: int
) -> Schedule:
    """Today, the maturity, and the dates between on which this run has something to do."""
    if style == "continuous":
        return meshes.dense_schedule(contract, market, steps, size)
    times, cash, exercisable = contract.schedule(market)
    if style != "dates":
        exercisable = [False] * (len(times) - 1) + [True]
    kept = [t for t in range(len(times)) if not t or cash[t] or exercisable[t]]
    dated = [(times[t], cash[t], exercisable[t]) for t in kept]
    if isinstance(market, LocalVolConfig) and market.chain:  # no step may straddle two slices
        starts = surface_of(market.chain.points).starts.tolist()
        dated += [
            (x, 0.0, False)
            for x in starts
            if x < times[-1] and min(abs(x - y[0]) for y in dated) > 1e-7
        ]
    return Schedule(*map(list, zip(*sorted(dated, key=lambda date: date[0]), strict=True)))


def _clock(market: Market, dates: list[float]) -> list[float]:
    """The share of the operator's whole diffusion that has passed by each date."""
    if "term_vols" in market.curves and (total := market.integrated_variance(0, dates[-1])):
        return [market.integrated_variance(0, time) / total for time in dates]
    return [time / dates[-1] for time in dates]


def _numbers(values: Any) -> Array:
    numbers = np.fromiter(values, float, len(values))
    if not abs(numbers).max() < 1e100:
        raise Unavailable(UNSTABLE)
    return numbers


def _smoothed_payoff(sign: int, prices: Array, strike: float) -> Array:
    """Averaged over its cell, the payoff's corner makes no error that swings with the mesh."""
    half = np.gradient(prices) / 2
    half = np.minimum(half, np.maximum(prices, 1e-300))  # no cell reaches below zero
    corner = np.maximum(half - abs(prices - strike), 0) ** 2 / (4 * half)
    return strike * payoff(sign, prices / strike) + corner


def _at_spot(grid: Grid, values: Array, spot: float) -> Held:
    from scipy.interpolate import CubicSpline

    # A spline through the nearest nodes alone is not rung by the huge values of far ones.
    middle = int(np.searchsorted(grid.prices, spot))
    near = slice(max(middle - 4, 0), middle + 4)
    across = CubicSpline(grid.prices[near], values[:, near], axis=1)
    figures = np.stack([across(spot, order) * spot**order for order in range(3)], 1)
    (value, slope, curve), vol_slope = figures[0].tolist(), math.nan
    if grid.vols is not None:
        along = CubicSpline(grid.vols, figures)
        value, slope, curve = along(grid.today).tolist()
        vol_slope = float(along(grid.today, 1)[0]) * grid.per_log_vol
    return Held(value, slope, curve + slope, vol_slope)
