"""The tables of a single run."""

from dataclasses import astuple
from typing import Any

from qrl.config.curves import FLAT_KEYS
from qrl.config.fields import flatten, spell
from qrl.reports.endings import ending_rows
from qrl.reports.table import Cell, Column, Styled, Table, price_style
from qrl.results.record import CurvePoint, Result

BENCHMARKS = {
    "binomial": "Binomial tree, same dates",
    "finite_differences": "QuantLib finite differences, same dates",
    "fourier": "Fourier integral; no early exercise",
    "black_scholes": "Black-Scholes formula",
    "almgren_chriss": "Almgren and Chriss",
}
MONEY, PLAIN, SHARE = "", "#.5g", ".2%"
# What a table calls each metric, in its order, and how it is shown. A key may start with the env or
# the benchmark that its label is for.
METRICS = {
    "shortfall": ("The policy's exact shortfall", MONEY),
    "on_dates": ("Learned, before extrapolating", MONEY),
    "extrapolation_error": ("Allowed for extrapolating", MONEY),
    "time_step_error": ("Allowed for the time step", MONEY),
    "continuous_exercise": ("Continuous exercise", MONEY),
    "binomial.european": ("European (Black-Scholes)", MONEY),
    "european": ("European", MONEY),
    "without_right": ("Without the right", MONEY),
    "right": ("The right, to the side that has it", MONEY),
    "expected_life": ("Expected life, in years", PLAIN),
    "american.delta": ("Delta", PLAIN),
    "gamma": ("Gamma", PLAIN),
    "vega": ("Vega", PLAIN),
    "theta": ("Theta, a year", PLAIN),
    "rho": ("Rho", PLAIN),
    "early_exercise_probability": ("Chance of early exercise", SHARE),
    "mean_exercise_time": ("Mean time of exercise, if any", PLAIN),
    "black_scholes": ("Black-Scholes", MONEY),
    "risk_neutral": ("Risk-neutral value, by a tree", MONEY),
    "exercise_error": ("Allowed for the learned exercise", MONEY),
    "q_price": ("Price by the Q-function", MONEY),
    "mean_cost": ("Mean cost", MONEY),
    "trading_costs": ("Of which, costs of trading", MONEY),
    "risk_premium": ("Risk premium", MONEY),
    "cross_sectional_price": ("With cross-sectional variances", MONEY),
    "hedging.delta": ("Ask with delta hedging", MONEY),
    "whalley_wilmott": ("Ask with Whalley and Wilmott's band", MONEY),
    "initial_hedge": ("First hedge, in shares", PLAIN),
    "std_cost": ("Deviation of the cost", MONEY),
    "delta_std_cost": ("  with delta hedging", MONEY),
    "logged_std_cost": ("  with the logged positions", MONEY),
    "tail": ("Tail loss, beyond the mean", MONEY),
    "delta_tail": ("  with delta hedging", MONEY),
    "backtest_mean_error": ("Backtest: mean hedging error", MONEY),
    "backtest_std": ("Backtest: deviation", MONEY),
    "backtest_delta_std": ("  with delta hedging", MONEY),
    "backtest_tail": ("Backtest: tail loss", MONEY),
    "backtest_delta_tail": ("  with delta hedging", MONEY),
    "shares_to_trade": ("Shares to trade now", ",.6g"),
    "gym_return": ("Mean return in qrl.gym", PLAIN),
    "training_value": ("Value in the training market", MONEY),
    "profit_before_costs": ("Profit before costs", MONEY),
    "profit_after_costs": ("Profit after costs", MONEY),
    "turnover": ("Turnover", MONEY),
    "fit_rms": ("The fit's error, in vol points", ".3f"),
    "fit_worst": ("  at its worst", ".3f"),
    "current_vol": ("Vol today", SHARE),
    "training_vol": ("Vol in the training part", SHARE),
    "held_out_vol": ("Vol in the held-out part", SHARE),
}
MOST_ENTRIES = 20  # of a metric that has one for each asset


def result_table(result: Result) -> Table:
    # A fit's parameters stand in the heading: its theta and rho are no Greeks.
    fit = {key: value for key, value in (result.data or {}).items() if key not in ("theta", "rho")}
    benchmark, figures = result.benchmark, result.metrics | fit
    theirs = benchmark.metrics if benchmark else {}
    rows: list[list[Cell]] = [
        [
            f"{result.config.get('label') or result.agent}: {result.caption}"
            if not _undecided(result)
            else result.caption,
            result.value,
            result.stderr,
            None,
        ]
    ]
    if result.upper is not None and not _undecided(result):
        rows.append(["Upper bound", result.upper, result.upper_stderr, None])
    if "lower" in figures:
        rows.append(["Lower bound", figures["lower"], figures.get("lower_stderr"), None])
    if result.interval:
        rows += [
            [f"95% interval, {end}", edge, None, None]
            for end, edge in zip(("from", "to"), result.interval, strict=True)
        ]
    if benchmark:
        name = BENCHMARKS.get(benchmark.name, benchmark.name.replace("_", " ").capitalize())
        rows.append([name, benchmark.value, benchmark.error, None])
    else:
        rows.append(["Benchmark", "none", None, None])
    beside = benchmark.name if benchmark else ""
    figures.pop(beside, None)  # that has its row already
    for key, (label, style) in METRICS.items():
        name = key.removeprefix(f"{result.env}.").removeprefix(f"{beside}.")
        if name in figures:
            error = figures.get(f"{name}_stderr")
            rows += _rows(label, style, figures.pop(name), error, theirs.get(name))

    rows += ending_rows(result)
    style = price_style(result.unit)
    columns = [
        Column("quantity"),
        *(Column(name, style) for name in ("value", "error", "benchmark")),
    ]
    return Table(
        describe(result), columns, rows, [_effort(result), *result.notes, *_legend(result)]
    ).without_empty_columns()


def _legend(result: Result) -> list[str]:
    """What the rows mean, for someone who has not read the docs."""
    said = []
    if result.upper is not None and not _undecided(result):
        said.append(
            "The first row is what the issuer's policy pays, and no policy can pay less than the "
            "lower bound."
            if result.minimise
            else "The first row is what the policy earns, and no policy can earn more than the "
            "upper bound."
        )
        said.append("So the true price lies between them.")
    elif result.hedges:
        said.append("The ask is the mean cost of the hedged position, plus a charge for its risk.")
    elif not _undecided(result):
        said.append(
            f"The first row is the policy's mean {'cost' if result.minimise else 'return'}."
        )
    said.append("The errors are standard errors.")
    if "shortfall" in result.metrics:
        said.append("The shortfall is what the policy loses against the best one.")
    if "shaping on" in result.caption and result.metrics.get("transitions"):
        said.append("Shaping takes noise out of the rewards, and leaves the best policy as it is.")
    return [" ".join(said)]


def _undecided(result: Result) -> bool:
    """Whether it is of a term sheet that gives nobody a right."""
    return "endings" in result.metrics and "right" not in result.metrics


def _rows(label: str, style: str, value: Any, error: Any, benchmark: Any) -> list[list[Cell]]:
    if isinstance(value, list):
        pairs = list(zip(value, error or [], strict=False))[:MOST_ENTRIES]
        return [
            row
            for n, pair in enumerate(pairs, 1)
            for row in _rows(f"{label}, asset {n}", style, *pair, None)
        ]
    styles = style, ".2g" if style == PLAIN else style, style
    cells = zip((value, error, benchmark), styles, strict=True)
    return [
        [label, *(Styled.of(x, own) if own and isinstance(x, float) else x for x, own in cells)]
    ]


def _effort(result: Result) -> str:
    seconds, transitions = result.seconds, result.metrics.get("transitions")
    origin = f"Trained on {spell_count(transitions)} transitions in {seconds.get('train', 0):.2f} s"
    if result.config.get("run") or not transitions:
        origin = (
            f"Policy from {result.config['run']}" if result.config.get("run") else "A fixed rule"
        )
    if result.agent == "outside":
        origin = "An outside policy"
    if _undecided(result):
        origin = "Nothing to learn"
    spent = seconds.get("evaluate", 0) + seconds.get("bound", 0)
    paths = "held-out" if result.same_paths else f"{spell_count(result.metrics.get('paths'))} fresh"
    return f"{origin}; valued on {paths} paths in {spent:.2f} s."


def spell_count(count: Any) -> str:
    return f"{count:,}" if isinstance(count, int) else "?"


def describe(result: Result) -> str:
    """The problem and its market in a line."""
    values = flatten(result.config)
    hidden = {"steps", "shaping", "days_a_year", "allow_jumps", "chain"}
    if values.get("env.features") != "raw":
        hidden.add("features")
    hidden |= {flat for key, flat in FLAT_KEYS.items() if values.get(f"simulator.{key}")}
    hidden |= {"legs", "sheet"} | (
        {"strike"} if values.get("book") or values.get("contract") else set()
    )
    if values.get("env.exercise") != ("dates" if result.env == "hedging" else "european"):
        hidden.add("exercise")
    if values.get("simulator.assets") == 1:
        hidden |= {"assets", "correlation"}
    if "env.objective" in values:
        hidden |= {"qlbs": {"level", "cost"}, "entropic": {"level", "hedge"}}.get(
            str(values["env.objective"]), {"risk_aversion", "hedge"}
        )

    def keys(group: str) -> str:
        return ", ".join(
            f"{name} {_brief(name, value)}"
            for key, value in values.items()
            if (name := key.removeprefix(f"{group}.")) != key
            and (group == "terms" or name not in hidden)
            and value is not None
        )

    parts = [f"{result.env}: {keys('env')}", f"{result.simulator}: {keys('simulator')}"]
    if book := values.get("book"):
        return "; ".join([str(book), *parts])
    if contract := values.get("contract"):
        parts = [f"{contract}: {keys('terms') or 'no terms'}", *parts[result.env != "hedging" :]]
    return "; ".join(parts)


def _brief(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    if name in FLAT_KEYS and isinstance(value, list):
        points = [f"[{time:.4g},{level:.4g}]" for time, level in value]
        return f"[{','.join(points if len(points) <= 3 else [points[0], '..', points[-1]])}]"
    if name == "dates" and isinstance(value, list):
        value = [round(time, 4) for time in value]
    return shortened(spell(value), 28)


def shortened(text: str, longest: int = 24) -> str:
    """A long list by its ends."""
    if len(text) <= longest or not text.startswith("[") or not text[-2].isdecimal():
        return text
    return f"{text.partition(',')[0]},..,{text.rpartition(',')[2]}"


def curve_table(curve: list[CurvePoint]) -> Table:
    columns = [
        Column("transitions", ",.0f"),
        Column("seconds", ".2f"),
        Column("loss", ".2e"),
        Column("value", "#.6g"),
        Column("stderr", ".1e"),
    ]
    return Table("Learning curve", columns, [list(astuple(point)) for point in curve])
