"""The tables of a single run."""

from dataclasses import astuple

from qrl.config.fields import flatten, parse, spell
from qrl.config.job import JobConfig
from qrl.config.simulators import SabrConfig
from qrl.reports.table import Cell, Column, Table, price_style
from qrl.results.record import CurvePoint, Result

BENCHMARKS = {"binomial": "Binomial tree", "finite_differences": "QuantLib finite differences"}


def result_table(result: Result) -> Table:
    config, metrics = parse(JobConfig, result.config), result.metrics
    contract, benchmark = config.env, result.benchmark
    dates = f"{contract.steps} date{'s' * (contract.steps > 1)}"
    shaping = "on" if contract.shaping else "off"
    rows: list[list[Cell]] = [
        [f"Learned by {result.agent}, {dates}, shaping {shaping}", result.value, result.stderr]
    ]
    if result.interval:
        rows += [
            ["Upper bound", result.upper, result.upper_stderr],
            ["95% interval, from", result.interval[0], None],
            ["95% interval, to", result.interval[1], None],
        ]
    if benchmark:
        name = BENCHMARKS.get(benchmark.name, benchmark.name.capitalize())
        rows.append([f"{name}, {dates}", benchmark.value, benchmark.error])
    else:
        rows.append(["Benchmark", "none", None])
    tree = benchmark is not None and benchmark.name == "binomial"
    labels = {
        "shortfall": "Shortfall of the policy on that tree",
        "continuous_exercise": "Continuous exercise",
        "european": "European (Black-Scholes)" if tree else "European",
    }
    rows += [[label, metrics[key], None] for key, label in labels.items() if key in metrics]

    seconds, style = result.seconds, price_style(contract.strike)
    origin = (
        f"Policy from {config.run}"
        if config.run
        else f"Trained on {metrics['transitions']:,} transitions in {seconds['train']:.2f} s"
    )
    spent = seconds["evaluate"] + seconds["bound"]
    notes = [f"{origin}; valued on {metrics['paths']:,} fresh paths in {spent:.2f} s."]
    if isinstance(market := config.simulator, SabrConfig):
        future = " The dividend equals the rate: this is an option on a future."
        notes.append(
            f"Alpha amounts to a lognormal vol of {market.typical_vol(0):.1%}."
            + future * (market.dividend == market.rate)
        )
    columns = [Column("quantity"), Column("value", style), Column("error", style)]
    return Table(describe(result), columns, rows, notes + result.notes)


def describe(result: Result) -> str:
    """The contract and its market in a line."""
    values, contract = flatten(result.config), result.config["env"]
    hidden = {"drift"} | (
        {"assets", "correlation"} if values.get("simulator.assets") == 1 else set()
    )
    market = [
        f"{key.removeprefix('simulator.')} {shortened(spell(value))}"
        for key, value in values.items()
        if key.startswith("simulator.") and key.removeprefix("simulator.") not in hidden
    ]
    return (
        f"American {contract['payoff']}, strike {spell(contract['strike'])}, "
        f"maturity {spell(contract['maturity'])}; {result.simulator}: {', '.join(market)}"
    )


def shortened(text: str) -> str:
    """A long list by its ends."""
    if len(text) <= 18 or not text.startswith("["):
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
