"""Puts a book on one underlying into the keys of env=hedging, so that a run folder holds it."""

from collections import defaultdict
from dataclasses import replace

from qrl.config.fields import parse, plain, spell
from qrl.config.job import JobConfig
from qrl.config.simulators import Market
from qrl.data.book_rows import BookRow
from qrl.data.books import Book
from qrl.errors import BadInput
from qrl.problems.exercise.books.rows import in_columns_terms, problem_of
from qrl.problems.hedging.schema import HedgingConfig, LegConfig, Style


def hedged_book(config: JobConfig, book: Book) -> JobConfig:
    """Rows of the same contract are netted. Shares are what the hedge starts from."""
    assert isinstance(config.env, HedgingConfig)
    if config.env.side:
        raise BadInput("env.side is for one contract. A book's rows have their own sides.")
    names = {
        entry.underlying.casefold(): entry.underlying for entry in book.entries if entry.underlying
    }
    if len(names) > 1:
        raise BadInput(
            f"env=hedging takes a book on one underlying, and {config.book} has "
            f"{', '.join([*names.values()][:10])}. Make a file for each."
        )
    env = {"name": "american", "shaping": True, "exercise": config.env.exercise or "dates"}
    units, markets, shares, maturity = defaultdict[LegConfig, float](float), [], 0.0, 0.0
    for entry in book.entries:
        if entry.shares:
            shares += entry.units
            continue
        try:
            problem = problem_of(
                _at_typed_vol(config, entry), book, env, plain(config.simulator) | {"drift": None}
            ).problem
            if not problem.env.maturity:
                raise BadInput("it expires today, so there is nothing to hedge.")
        except BadInput as why:
            raise BadInput(
                f"{config.book}, row {entry.row}: {in_columns_terms(str(why))}"
            ) from None
        own = problem.env
        style: Style = "european" if own.exercise == "european" else "dates"
        units[LegConfig(1.0, own.payoff, own.strike, own.maturity, style, own.sheet)] += entry.units
        markets.append((entry.row, problem.simulator))
        maturity = max(maturity, problem.env.maturity)
    if not markets:
        raise BadInput(f"{config.book} has shares alone, so there is nothing to hedge.")
    legs = [plain(replace(leg, units=total)) for leg, total in units.items() if abs(total) > 1e-9]
    keys = {"payoff": None, "strike": None, "maturity": maturity, "legs": legs, "shares": shares}
    steps = config.env.steps if "steps" in config.typed else None
    contract = parse(HedgingConfig, plain(config.env) | keys | {"steps": steps}, "env")
    market = replace(_shared(config, markets), drift=config.simulator.drift)  # type: ignore[attr-defined]
    return replace(config, env=contract, simulator=market, contracts=book)


def _at_typed_vol(config: JobConfig, entry: BookRow) -> BookRow:
    """The paths have one vol, so one that is typed stands for every row's."""
    if "vol" not in config.typed:
        return replace(entry, prices=entry.prices if entry.market.get("vol", 0) is None else {})
    market = {key: value for key, value in entry.market.items() if key != "vol"}
    return replace(entry, market=market, prices={})


def _shared(config: JobConfig, markets: list[tuple[int, Market]]) -> Market:
    (first_row, first), *others = markets
    for row, market in others:
        for key, value in plain(market).items():
            if value != (theirs := plain(first)[key]):
                remedy = f"Give it as simulator.{key}=VALUE"
                if key != "vol":
                    remedy += ", and leave that column out with files.ignore=HEADING"
                raise BadInput(
                    f"{config.book}: a hedge is simulated in one market, but the {key} is "
                    f"{spell(theirs)} in row {first_row} and {spell(value)} in row {row}. {remedy}."
                )
    return first
