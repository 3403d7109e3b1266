"""Fits a flat vol, Heston's model or SABR to quotes, in the least squares of their implied vols."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import numpy as np
import QuantLib as ql

from qrl.calibration.black import Quote, miss, no_rates, pinned_date

Parameters = dict[str, float]
Fit = tuple[Parameters, list[float]]  # the model's parameters, and its vol at each quote

HESTON = ("theta", "kappa", "xi", "rho", "v0")  # in QuantLib's order
LIMITS = {
    "theta": (1e-6, 25),
    "kappa": (1e-6, 100),
    "xi": (1e-6, 5),
    "rho": (-1, 1),
    "v0": (1e-6, 25),
}
STARTS = ((1.5, 0.5, -0.5), (4.0, 1.5, -0.7), (0.5, 0.2, 0.2))  # of kappa, xi and rho
CLOSE = 5e-4  # in vol: a fit that no other start need be tried after
LEAST_VEGA = 0.005  # as a share of the one at the money, so that no far quote's noise rules a fit


def flat(quotes: Sequence[Quote], given: Mapping[str, float]) -> Fit:
    """The quotes near the money count most, as their prices do."""
    weights = [quote.vega**2 / quote.expiry for quote in quotes]
    vol = given.get("vol", fmean((quote.vol for quote in quotes), weights))
    return {"vol": vol}, [vol] * len(quotes)


def _at_the_money(quotes: Sequence[Quote], expiry: float) -> float:
    return min((x for x in quotes if x.expiry == expiry), key=lambda x: abs(x.moneyness)).vol


def heston(quotes: Sequence[Quote], given: Mapping[str, float]) -> Fit:
    """By QuantLib's calibration, from a few starts if the first leaves much."""
    first, last = (_at_the_money(quotes, quotes[at].expiry) ** 2 for at in (0, -1))
    fits: list[Fit] = []
    for kappa, xi, rho in STARTS:
        start = {"v0": first, "theta": last, "kappa": kappa, "xi": xi, "rho": rho} | dict(given)
        with pinned_date():
            fits.append(_heston_from(quotes, start, given))
        misses = sorted(miss(quotes, fit[1]) for fit in fits)
        if misses[0] < CLOSE or (len(misses) > 1 and misses[1] < 1.01 * misses[0]):
            break
    return min(fits, key=lambda fit: miss(quotes, fit[1]))


def _heston_from(quotes: Sequence[Quote], start: Parameters, given: Mapping[str, float]) -> Fit:
    curve, values = (
        no_rates(),
        {name: float(np.clip(start[name], *LIMITS[name])) for name in HESTON},
    )
    own = (values[name] for name in ("v0", "kappa", "theta", "xi", "rho"))
    model = ql.HestonModel(ql.HestonProcess(curve, curve, ql.makeQuoteHandle(1.0), *own))
    engine, helpers = ql.AnalyticHestonEngine(model, 96), []
    for quote in quotes:
        vol = ql.makeQuoteHandle(quote.deviation / math.sqrt(quote.days / 365))
        terms = ql.Period(quote.days, ql.Days), ql.NullCalendar(), 1.0, math.exp(quote.moneyness)
        helpers.append(
            ql.HestonModelHelper(*terms, vol, curve, curve, ql.BlackCalibrationHelper.PriceError)
        )
        helpers[-1].setPricingEngine(engine)
    weights = [max(x.vega, LEAST_VEGA * 0.4 * math.sqrt(x.expiry)) ** -2 for x in quotes]
    if len(given) < len(HESTON):
        lows, highs = (
            ql.Array(ends) for ends in zip(*(LIMITS[name] for name in HESTON), strict=True)
        )
        within = ql.NonhomogeneousBoundaryConstraint(lows, highs)
        criteria, fixed = (
            ql.EndCriteria(400, 40, 1e-7, 1e-7, 1e-7),
            [name in given for name in HESTON],
        )
        model.calibrate(
            helpers, ql.LevenbergMarquardt(1e-8, 1e-7, 1e-7), criteria, within, weights, fixed
        )
    vols = [quote.implied(each.modelValue()) for quote, each in zip(quotes, helpers, strict=True)]
    return dict(zip(HESTON, model.params(), strict=True)) | dict(given), vols


def sabr(
    quotes: Sequence[Quote],
    given: Mapping[str, float],
    spot: float,
    growth: Callable[[float], float],
) -> Fit:
    """By QuantLib's form of Hagan's formula, with one set of parameters for all the expiries.

    `growth` is the log of the forward over the spot, which lowers the lognormal vol as it rises.
    """
    from scipy.optimize import least_squares

    limits = {"vol": (1e-4, 5), "beta": (0, 1), "nu": (0, 5), "rho": (-0.999, 0.999)}
    start = {"vol": _at_the_money(quotes, quotes[0].expiry), "beta": 0.7, "nu": 0.5, "rho": -0.2}
    free = [name for name in limits if {"vol": "alpha"}.get(name, name) not in given]

    def parameters(values: Sequence[float]) -> Parameters:
        own = dict(zip(free, map(float, values), strict=True)) | dict(given)
        if "vol" in own:
            own["alpha"] = own.pop("vol") * spot ** (1 - own["beta"])
        return own

    def vols(own: Parameters) -> list[float]:
        power, rho, found = own["beta"] - 1, float(np.clip(own["rho"], *limits["rho"])), []
        for quote in quotes:
            carry = 2 * power * growth(quote.expiry)
            alpha = (
                own["alpha"] * spot**power * math.sqrt(math.expm1(carry) / carry if carry else 1)
            )
            terms = (
                math.exp(quote.moneyness),
                1.0,
                quote.expiry,
                max(alpha, 1e-12),
                own["beta"],
                own["nu"],
                rho,
            )
            found.append(float(ql.sabrVolatility(*terms)))
        return found

    values = [start[name] for name in free]
    if free:
        quoted, ends = (
            np.array([quote.vol for quote in quotes]),
            np.array([limits[x] for x in free]).T,
        )
        values = least_squares(lambda x: vols(parameters(x)) - quoted, values, bounds=ends).x
    return parameters(values), vols(parameters(values))
