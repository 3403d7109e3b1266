"""Benchmarks from QuantLib: a referee that qrl did not write.

QuantLib counts whole days, so time is rescaled until a step between exercise dates is a whole
number of them. With constant parameters that is exact. Prices are in units of the strike.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import QuantLib as ql

from qrl.benchmarks.binomial import Vanilla
from qrl.config.options import AmericanConfig
from qrl.config.simulators import GbmConfig, HestonConfig, Market, SabrConfig

Style = Literal["dates", "european", "continuous"]
DAYS = ql.Actual360()
FINEST = 20_000  # days to the maturity, where ex-dates must be placed among them


class Unavailable(Exception):
    """QuantLib cannot price this contract. The message says why."""


def american(option: Vanilla) -> float:
    """Exercise at any time, by the fixed-point method of Andersen, Lake and Offengenden."""
    today, years = ql.Settings.instance().evaluationDate, option.dates[-1]
    process = _lognormal_process(option.spot, option.rate, option.dividend, option.vol, years)
    priced = ql.VanillaOption(_payoff(option.sign), ql.AmericanExercise(today, today + 360))
    priced.setPricingEngine(ql.QdFpAmericanEngine(process, ql.QdFpAmericanEngine.accurateScheme()))
    try:
        return float(priced.NPV())
    except RuntimeError as error:
        raise Unavailable(f"QuantLib failed: {error}") from error


def finite_differences(
    contract: AmericanConfig, market: Market, style: Style
) -> tuple[float, float]:
    """The value of holding today, extrapolated from two grids, and an estimate of its error."""
    solvers: dict[str, Callable[..., float]] = {"heston": _heston, "sabr": _sabr, "gbm": _cash}
    if not (solver := solvers.get(market.name)):
        raise Unavailable(f"none is known for simulator={market.name}")
    today = ql.Settings.instance().evaluationDate
    days = _days(contract, market)
    expiry = today + days[-1]
    exercise = {
        "dates": ql.BermudanExercise([today + day for day in sorted(set(days) - {0})]),
        "european": ql.EuropeanExercise(expiry),
        "continuous": ql.AmericanExercise(today, expiry),
    }[style]
    payoff = _payoff(contract.sign)
    years = contract.maturity / DAYS.yearFraction(today, expiry)  # in one of QuantLib's
    steps = contract.steps * math.ceil(100 / contract.steps)
    try:
        coarse, fine = (
            solver(contract, market, payoff, exercise, years, steps * size, size) for size in (1, 2)
        )
    except RuntimeError as error:
        raise Unavailable(f"QuantLib failed: {error}") from error
    # The error is of second order in the grid, but of first where each time step may exercise.
    correction = (fine - coarse) / (2 if style == "continuous" else 3)
    if not abs(correction) < 0.01 * fine + 1e-5:
        raise Unavailable("QuantLib's grids do not converge on this contract")
    return fine + correction, abs(correction)


def _days(contract: AmericanConfig, market: Market) -> list[int]:
    """The day of each date. On an ex-date QuantLib exercises first, so the next is a day later."""
    dates, cash = contract.schedule(market)
    in_all = contract.steps * (FINEST // contract.steps if any(cash) else 1)
    days = [0]
    for time, paid in zip(dates[1:], cash, strict=False):
        days.append(max(round(time / contract.maturity * in_all), days[-1] + bool(paid)))
    return days


def _payoff(sign: int) -> Any:
    return ql.PlainVanillaPayoff(ql.Option.Call if sign > 0 else ql.Option.Put, 1.0)


def _lognormal_process(spot: float, rate: float, dividend: float, vol: float, years: float) -> Any:
    today = ql.Settings.instance().evaluationDate
    surface = ql.BlackConstantVol(today, ql.NullCalendar(), vol * math.sqrt(years), DAYS)
    return ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(spot)),
        ql.YieldTermStructureHandle(_curve(dividend * years)),
        ql.YieldTermStructureHandle(_curve(rate * years)),
        ql.BlackVolTermStructureHandle(surface),
    )


def _cash(
    contract: AmericanConfig,
    market: GbmConfig,
    payoff: Any,
    exercise: Any,
    years: float,
    steps: int,
    size: int,
) -> float:
    """Black-Scholes with a spot that drops by each cash dividend."""
    today, strike = ql.Settings.instance().evaluationDate, contract.strike
    paying = zip(_days(contract, market), contract.schedule(market)[1], strict=True)
    dividends = [ql.FixedDividend(cash / strike, today + day) for day, cash in paying if cash]
    spot, vol = market.spots[0] / strike, max(market.typical_vol(0), 1e-4)
    process = _lognormal_process(spot, market.rate, market.dividends[0], vol, years)
    option = ql.VanillaOption(payoff, exercise)
    option.setPricingEngine(
        ql.FdBlackScholesVanillaEngine(process, dividends, 2 * steps, 300 * size)
    )
    return float(option.NPV())


def _curve(rate: float) -> Any:
    return ql.FlatForward(ql.Settings.instance().evaluationDate, rate, DAYS)


def _heston(
    contract: AmericanConfig,
    market: HestonConfig,
    payoff: Any,
    exercise: Any,
    years: float,
    steps: int,
    size: int,
) -> float:
    process = ql.HestonProcess(
        ql.YieldTermStructureHandle(_curve(market.rate * years)),
        ql.YieldTermStructureHandle(_curve(market.dividend * years)),
        ql.QuoteHandle(ql.SimpleQuote(market.spot / contract.strike)),
        max(market.v0, 1e-8) * years,
        max(market.kappa, 1e-6) * years,
        max(market.theta, 1e-8) * years,
        max(market.xi, 1e-4) * years,
        min(max(market.rho, -1 + 1e-9), 1 - 1e-9),
    )
    option = ql.VanillaOption(payoff, exercise)
    model = ql.HestonModel(process)
    option.setPricingEngine(ql.FdHestonVanillaEngine(model, steps, 120 * size, 40 * size))
    return float(option.NPV())


def _sabr(
    contract: AmericanConfig,
    market: SabrConfig,
    payoff: Any,
    exercise: Any,
    years: float,
    steps: int,
    size: int,
) -> float:
    """QuantLib's SABR operator and solver, without FdSabrVanillaEngine's boundary conditions.

    Those hold an absorbed put at its European value, though it would be exercised at the next
    date. That makes the engine 0.17% low where a fifth of the paths are absorbed.
    """
    if market.dividend != market.rate:
        raise Unavailable("QuantLib's SABR has no carry: it needs simulator.dividend = rate")
    spot, power = market.spot / contract.strike, max(1 - market.beta, 1e-3)
    alpha = max(market.alpha * contract.strike ** (market.beta - 1), 1e-6)
    deviation = alpha * math.sqrt(contract.maturity)
    stray = market.nu * math.sqrt(contract.maturity)
    reach = math.log1p(6 * power * deviation * math.exp(min(stray, 1.5))) / power
    highest = max(spot, 1) * math.exp(min(reach, 5.5))
    today = math.log(alpha * math.sqrt(years))
    mesher = ql.FdmMesherComposite(
        ql.Concentrating1dMesher(
            0, highest, 120 * size, (1, min(deviation, 1) / 2 / highest), True
        ),
        ql.Concentrating1dMesher(
            today - 4.5 * stray - stray**2 / 2 - 0.05,
            today + min(4.5 * stray, 4) + 0.05,
            30 * size,
            (today, 0.2),
            True,
        ),
    )
    nu = market.nu * math.sqrt(years)
    curve = _curve(market.rate * years)
    # At beta = 0 exactly, 0^beta would be 1, and a price at zero would not stay there.
    beta = max(market.beta, 1e-6)
    operator = ql.FdmSabrOp(mesher, curve, spot, math.exp(today), beta, nu, market.rho)
    inner = ql.FdmCellAveragingInnerValue(payoff, mesher, 0)
    start = curve.referenceDate()
    conditions = ql.FdmStepConditionComposite.vanillaComposite(
        [], exercise, mesher, inner, start, DAYS
    )
    maturity = DAYS.yearFraction(start, exercise.lastDate())
    problem = ql.FdmSolverDesc(
        mesher, ql.FdmBoundaryConditionSet(), conditions, inner, maturity, steps, 0
    )
    solver = ql.Fdm2DimSolver(problem, ql.FdmSchemeDesc.Hundsdorfer(), operator)
    return float(solver.interpolateAt(spot, today))
