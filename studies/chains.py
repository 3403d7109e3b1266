"""Option chains that are made from known Heston parameters."""

import math

import QuantLib as ql

from qrl.calibration.black import TODAY, pinned_date

KNOWN = {"v0": 0.045, "kappa": 1.6, "theta": 0.06, "xi": 0.55, "rho": -0.68}


def heston_chain(
    parameters=KNOWN,
    days=(30, 61, 91, 182, 273, 365, 547, 730),
    strikes=25,
    rate=0.03,
    dividend=0.01,
) -> list[tuple[str, float, int, float]]:
    """The European options out of the money on a spot of 100: kind, strike, days and price."""
    rows = []
    with pinned_date():
        curves = (
            ql.YieldTermStructureHandle(ql.FlatForward(TODAY, each, ql.Actual365Fixed()))
            for each in (rate, dividend)
        )
        own = (parameters[name] for name in KNOWN)
        process = ql.HestonProcess(*curves, ql.makeQuoteHandle(100.0), *own)
        engine = ql.AnalyticHestonEngine(ql.HestonModel(process))
        for day in days:
            deviation = math.sqrt(parameters["theta"] * day / 365)
            for index in range(strikes):
                strike = round(100 * math.exp(deviation * (3.6 * index / (strikes - 1) - 2.2)), 1)
                kind = ql.Option.Call if strike > 100 else ql.Option.Put
                payoff = ql.PlainVanillaPayoff(kind, strike)
                option = ql.VanillaOption(payoff, ql.EuropeanExercise(TODAY + day))
                option.setPricingEngine(engine)
                rows.append(("call" if strike > 100 else "put", strike, day, option.NPV()))
    return rows


def as_csv(rows, rate=0.03, dividend=0.01) -> str:
    head = "type,strike,days,bid,ask,style,spot,rate,dividend\n"
    return head + "".join(
        f"{kind},{strike},{day},{0.99 * price:.5f},{1.01 * price:.5f},"
        f"European,100,{rate},{dividend}\n"
        for kind, strike, day, price in rows
    )
