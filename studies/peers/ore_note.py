"""Times ORE's scripted-trade Monte Carlo on the callable note, and its error over some seeds."""

import json
import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import ORE

# ORE needs whole days. Each stands for 1/252 of a year, with rates and variance scaled to match,
# so the note's dates are exact.
TODAY = date(2025, 1, 1)
DAYS = [TODAY + timedelta(day) for day in range(1, 253)]
CLOCK = 365 / 252
QUOTES = {
    "ZERO/RATE/USD/USD/A365/1Y": 0.02 * CLOCK,
    "EQUITY/PRICE/S/USD": 100,
    "EQUITY_DIVIDEND/RATE/S/USD/1Y": 0.02 * CLOCK,
    "EQUITY_OPTION/RATE_LNVOL/S/USD/1Y/ATMF": 0.25 * CLOCK**0.5,
}
RATE, SPOT, DIVIDEND, VOL = QUOTES

# `value` is in today's money, as PAY is. The issuer calls if going on would cost more than par.
# Paths that have hit the barrier and paths that have not each get their own regression.
SCRIPT = """
NUMBER d, m, low, lows[12], par, cost;
low = 100;
FOR m IN (1, 12, 1) DO
  FOR d IN (21 * m - 20, 21 * m, 1) DO low = min(low, S(Days[d])); END;
  lows[m] = low;
END;
value = PAY(100, Months[12], Months[12], Ccy);
IF low <= 70 THEN value = PAY(min(S(Months[12]), 100), Months[12], Months[12], Ccy); END;
FOR m IN (12, 1, -1) DO
  par = PAY(100, Months[m], Months[m], Ccy);
  IF m < 12 THEN
    cost = NPV(value, Months[m], lows[m] > 70);
    IF lows[m] <= 70 THEN cost = NPV(value, Months[m], lows[m] <= 70); END;
    IF cost > par THEN value = par; END;
  END;
  value = value + par * 0.07 / 12;
END;
"""


def xml(**children: object) -> str:
    """An element for each keyword, or several where its value is a list."""
    return "".join(
        f"<{tag}>{text}</{tag}>"
        for tag, texts in children.items()
        for text in (texts if isinstance(texts, list) else [texts])
    )


def parameters(**values: object) -> str:
    return "".join(f'<Parameter name="{name}">{text}</Parameter>' for name, text in values.items())


def event(name: str, dates: list[date]) -> str:
    schedule = xml(Dates=xml(Calendar="NullCalendar", Dates=xml(Date=dates)))
    return xml(Name=name, ScheduleData=schedule)


def curve(name: str, **rest: object) -> str:
    return xml(CurveId=name, CurveDescription="", Currency="USD", DayCounter="A365", **rest)


CONVENTIONS = xml(
    Zero=xml(Id="Zero", TenorBased="true", DayCounter="A365", TenorCalendar="NullCalendar")
)
ZEROS = xml(Direct=xml(Type="Zero", Quotes=xml(Quote=RATE), Conventions="Zero"))
CURVES = xml(
    YieldCurves=xml(YieldCurve=curve("USD", DiscountCurve="", Segments=ZEROS)),
    EquityCurves=xml(
        EquityCurve=curve(
            "S",
            Calendar="NullCalendar",
            ForecastingCurve="USD",
            Type="DividendYield",
            SpotQuote=SPOT,
            Quotes=xml(Quote=DIVIDEND),
        )
    ),
    EquityVolatilities=xml(EquityVolatility=curve("S", Dimension="ATM", Expiries="1Y")),
)
MARKET = """<TodaysMarket>
<DiscountingCurves id="default">
  <DiscountingCurve currency="USD">Yield/USD/USD</DiscountingCurve>
</DiscountingCurves>
<EquityCurves id="default"><EquityCurve name="S">Equity/USD/S</EquityCurve></EquityCurves>
<EquityVolatilities id="default">
  <EquityVolatility name="S">EquityVolatility/USD/S</EquityVolatility>
</EquityVolatilities>
</TodaysMarket>"""
NOTE = xml(
    TradeType="ScriptedTrade",
    Envelope=xml(CounterParty="Issuer"),
    ScriptedTradeData=xml(
        Script=xml(Code=f"<![CDATA[{SCRIPT}]]>", NPV="value"),
        Data=xml(
            Event=[event("Days", DAYS), event("Months", DAYS[20::21])],
            Index=xml(Name="S", Value="EQ-S"),
            Currency=xml(Name="Ccy", Value="USD"),
        ),
    ),
)


def engine(paths: int, seed: int) -> str:
    product = xml(
        Model="Generic",
        ModelParameters=parameters(
            Model="BlackScholes",
            BaseCcy="USD",
            EnforceBaseCcy="false",
            FullDynamicFx="false",
            GridCoarsening="",
        ),
        Engine="Generic",
        EngineParameters=parameters(
            Engine="MC",
            Samples=paths,
            Seed=seed,
            SequenceType="Burley2020SobolBrownianBridge",  # scrambled by the seed
            RegressionOrder=6,
            RegressionVarianceCutoff=1e-6,  # drops a constant state, which only costs time
            TimeStepsPerYear=1,
            Interactive="false",
        ),
    )
    return xml(PricingEngines=f'<Product type="ScriptedTrade">{product}</Product>')


def price(paths: int, seed: int, folder: str) -> float:
    inputs = ORE.InputParameters()
    inputs.setAsOfDate(str(TODAY))
    inputs.setBaseCurrency("USD")
    inputs.setResultsPath(folder)
    inputs.setEntireMarket(True)
    inputs.setAllFixings(True)
    inputs.setBuildFailedTrades(False)
    inputs.setConventions(xml(Conventions=CONVENTIONS))
    inputs.setCurveConfigs(xml(CurveConfiguration=CURVES))
    inputs.setTodaysMarketParams(MARKET)
    inputs.setPricingEngine(engine(paths, seed))
    inputs.setPortfolio(xml(Portfolio=f'<Trade id="note">{NOTE}</Trade>'))
    inputs.setAnalytics("NPV")
    app = ORE.OREApp(inputs, f"{folder}/log.txt", 7, False)
    app.run([f"{TODAY} {name} {quote}" for name, quote in QUOTES.items()], [])
    report = app.getReport("npv")
    headers = [report.header(column) for column in range(report.columns())]
    value = report.dataAsReal(headers.index("NPV"))[0]
    if value == ORE.nullDouble():  # a failed pricing does not raise
        raise RuntimeError(Path(folder, "log.txt").read_text())
    return value


paths, seeds = json.loads(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    values = [price(paths, seed, folder) for seed in range(1, seeds + 1)]
    seconds = time.perf_counter() - start
stderr = statistics.stdev(values) / seeds**0.5
print(json.dumps({"value": statistics.fmean(values), "stderr": stderr, "seconds": seconds}))
