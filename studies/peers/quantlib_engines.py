"""QuantLib's Monte Carlo engines. Each function gives a value, its error, and the seconds."""

import time

import QuantLib as ql

DAYS = ql.Actual360()


def _process(spot: float, rate: float, dividend: float, vol: float):
    today = ql.Settings.instance().evaluationDate
    curves = (ql.YieldTermStructureHandle(ql.FlatForward(today, r, DAYS)) for r in (dividend, rate))
    surface = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(today, ql.NullCalendar(), vol, DAYS)
    )
    return ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, surface)


def _timed(option) -> tuple[float, float, float]:
    start = time.perf_counter()
    return option.NPV(), option.errorEstimate(), time.perf_counter() - start


def put_36() -> tuple[float, float, float]:
    today = ql.Settings.instance().evaluationDate
    option = ql.VanillaOption(
        ql.PlainVanillaPayoff(ql.Option.Put, 40), ql.AmericanExercise(today, today + 360)
    )
    option.setPricingEngine(
        ql.MCAmericanEngine(
            _process(36, 0.06, 0, 0.2),
            "pseudorandom",
            timeSteps=50,
            antitheticVariate=True,
            requiredSamples=100_000,
            seed=1,
            polynomOrder=3,
        )
    )
    return _timed(option)


def max_call_5() -> tuple[float, float, float]:
    today, assets = ql.Settings.instance().evaluationDate, range(5)
    correlation = [[float(row == column) for column in assets] for row in assets]
    process = ql.StochasticProcessArray(
        [_process(100, 0.05, 0.1, 0.2) for _ in assets], correlation
    )
    payoff = ql.MaxBasketPayoff(ql.PlainVanillaPayoff(ql.Option.Call, 100))
    option = ql.BasketOption(payoff, ql.AmericanExercise(today, today + 1080))
    option.setPricingEngine(
        ql.MCAmericanBasketEngine(
            process,
            "pseudorandom",
            timeSteps=9,
            antitheticVariate=True,
            requiredSamples=100_000,
            seed=1,
        )
    )
    return _timed(option)
