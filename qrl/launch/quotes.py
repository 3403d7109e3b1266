"""Fits the model of a job to the option chain that `simulator.quotes` names."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from statistics import fmean
from typing import Any

from qrl.calibration import models
from qrl.calibration.black import Quote
from qrl.calibration.screening import screened
from qrl.calibration.surface import surface_of
from qrl.config.catalogue import SIMULATORS
from qrl.config.fields import Number, parse, plain
from qrl.config.job import JobConfig
from qrl.config.price_models import GbmConfig
from qrl.config.quotes import LEFT_OUT, Chain
from qrl.data.book_rows import BookRow
from qrl.data.books import Book, read_book
from qrl.errors import BadInput, RunFailed
from qrl.problems.exercise.books.rows import problem_of

FEWEST_QUOTES = 8
MOST_EXPIRIES, MOST_STRIKES = 16, 25  # that are fitted; more add time, and little else
NEAREST = 2 / 365  # years: a nearer expiry's vols are mostly noise
TOLERANCE = 1.5  # vol points, in the root mean square
FORWARD_KEYS = ("spot", "rate", "dividend", "zero_rates", "dividend_yields")
ENV = {"name": "american", "payoff": "put", "shaping": True, "exercise": "dates"}


def fitted(values: dict[str, Any]) -> dict[str, Any]:
    """The simulator's keys, with those that are null filled in. Raises BadInput or RunFailed."""
    market = dict(values["simulator"])
    name, schema = market["name"], SIMULATORS[market["name"]].schema
    book, base = _read(values, market)
    left_out = Counter[str]()
    rows = _chosen(book, base, left_out)
    market |= _forwards(rows, market)
    quotes = screened([*_implied(rows, book, base, market.get("quote_style"), left_out)], left_out)
    if len(quotes) < FEWEST_QUOTES:
        counts = ", ".join(f"{count:,} {why}" for why, count in left_out.items() if count)
        faults = [f" Row {row.row}: {row.error}" for row in book.entries if row.error]
        raise BadInput(
            f"{market['quotes']} has too few usable quotes: {len(quotes)}, where {FEWEST_QUOTES} "
            f"are needed.{f' Left out: {counts}.' * bool(counts)}{''.join(faults[:1])}"
        )
    given = {
        key: Number(-1e12, 1e12).read(f"simulator.{key}, beside simulator.quotes,", market[key])
        for key in schema.parameters
        if market.get(key) is not None
    }
    found, vols = _fit(name, quotes, given, market, base)
    points = tuple((*quote, round(vol, 8)) for quote, vol in zip(quotes, vols, strict=True))
    chain = Chain(points, tuple(left_out[why] for why in LEFT_OUT))
    tolerance = TOLERANCE if market.get("fit_tolerance") is None else market["fit_tolerance"]
    if name != "gbm" and not (miss := 100 * chain.errors[0]) <= Number(0, 1e3).read(
        "simulator.fit_tolerance", tolerance
    ):
        remedy = "a cleaner chain" if name == "local_vol" else "simulator=local_vol"
        raise RunFailed(
            f"simulator={name} fits {market['quotes']} too poorly to price with: it misses by "
            f"{miss:.3g} vol points, and simulator.fit_tolerance is {tolerance:g}. Try "
            f"{remedy}{', or fix fewer parameters' * bool(given)}."
        )
    return market | found | {"chain": plain(chain)}


def _fit(
    name: str, quotes: list[Quote], given: dict[str, float], market: dict[str, Any], base: GbmConfig
) -> models.Fit:
    if name == "local_vol":
        return {}, surface_of(quotes).implied(quotes)
    if name == "sabr":
        own = parse(GbmConfig, plain(base) | {key: market.get(key) for key in FORWARD_KEYS})
        return models.sabr(quotes, given, own.spots[0], lambda time: own.integrated_growth(0, time))
    return models.heston(quotes, given) if name == "heston" else models.flat(quotes, given)


def _read(values: dict[str, Any], market: dict[str, Any]) -> tuple[Book, GbmConfig]:
    """The chain as a book under gbm, in which only typed keys stand in for columns."""
    typed = [key for key in FORWARD_KEYS[:3] if market.get(key) is not None]
    if any(isinstance(market[key], list) for key in typed):
        raise BadInput("simulator.quotes is a chain on one underlying, so give one spot and yield.")
    keys = {"name": "gbm", "spot": 100, "rate": 0, "dividend": 0, "vol": 0.2, "correlation": 0}
    keys |= {key: market[key] for key in FORWARD_KEYS if market.get(key) is not None}
    path = market["quotes"]
    if path == "example":
        path = str(files("qrl.calibration").joinpath("example_chain.csv"))
    unused = dict.fromkeys(
        ("contract", "terms", "preview", "run", "trained_on", "dividends", "tolerance")
    )
    job = values | unused | {"env": ENV, "simulator": keys, "agent": {"name": "lsm"}, "now": {}}
    job["eval"] = {"upper": True}
    config = parse(JobConfig, job | {"book": path, "given": typed, "greeks": False})
    assert isinstance(config.simulator, GbmConfig)
    try:
        return read_book(config, lambda name: None, chain=True), config.simulator
    except BadInput as why:
        if "no payoff column" not in str(why):
            raise
        # An implied vol is the same for a put and a call.
        book = read_book(replace(config, given=(*typed, "payoff")), lambda name: None, chain=True)
        if any(row.market.get("vol") is None and not row.error for row in book.entries):
            raise
        return book, config.simulator


def _moneyness(row: BookRow, base: GbmConfig) -> float:
    own: Any = {key: value for key, value in row.market.items() if key in FORWARD_KEYS}
    market, (strike, expiry) = replace(base, **own), _terms(row)
    return math.log(strike / market.spots[0]) - market.integrated_growth(0, expiry)


def _terms(row: BookRow) -> tuple[float, float]:
    env: Any = row.env
    return env["strike"], env["maturity"]


def _chosen(book: Book, base: GbmConfig, left_out: Counter[str]) -> list[BookRow]:
    """One row for each strike and expiry, out of the money if there is one, and not too many."""
    if len(names := {row.underlying.casefold() for row in book.entries} - {""}) > 1:
        raise BadInput(f"simulator.quotes is a chain on one underlying, not {len(names)}.")
    smiles = defaultdict[int, dict[float, BookRow]](dict)
    for row in (row for row in book.entries if not row.shares):
        spot = row.market.get("spot")
        if row.flaw or row.error or not isinstance(spot, float) or min(spot, _terms(row)[0]) <= 0:
            left_out[row.flaw or "unreadable"] += 1
        elif (expiry := _terms(row)[1]) < NEAREST:
            left_out["far"] += 1
        else:
            smile, strike = smiles[round(365 * expiry)], _terms(row)[0]
            left_out["repeated"] += strike in smile
            if strike not in smile or (row.env["payoff"] == "call") == (_moneyness(row, base) > 0):
                smile[strike] = row
    rows = [
        smiles[day][strike]
        for day in _spread(sorted(smiles), MOST_EXPIRIES)
        for strike in _spread(
            sorted(smiles[day]), 2 * MOST_STRIKES if len(smiles) < 5 else MOST_STRIKES
        )
    ]
    left_out["thinned"] += sum(map(len, smiles.values())) - len(rows)
    return rows


def _spread(items: list[Any], most: int) -> list[Any]:
    if len(items) <= most:
        return items
    return [items[round(index * (len(items) - 1) / (most - 1))] for index in range(most)]


def _implied(
    rows: list[BookRow], book: Book, base: GbmConfig, style: object, left_out: Counter[str]
) -> Iterable[Quote]:
    """A row's own vol, or else that of its price. An American one's is by continuous exercise."""
    env, expiries = (
        ENV | {"exercise": "european" if style == "european" else "dates"},
        dict[int, float](),
    )
    for row in rows:
        if not isinstance(vol := row.market.get("vol"), float):
            try:
                vol = problem_of(row, book, env, plain(base)).metrics["implied_vol"]
            except BadInput:  # no vol gives its price
                left_out["arbitraged"] += 1
                continue
        expiry = expiries.setdefault(round(365 * _terms(row)[1]), _terms(row)[1])
        yield Quote(expiry, round(_moneyness(row, base), 10), round(vol, 8))


def _forwards(rows: list[BookRow], market: dict[str, Any]) -> dict[str, Any]:
    """The spot, the rate and the yield that were not typed: the chain's, as curves if they vary."""
    found: dict[str, Any] = {}
    for key, curve in (("spot", ""), ("rate", "zero_rates"), ("dividend", "dividend_yields")):
        by_expiry = defaultdict[float, list[Any]](list)
        for row in rows:
            by_expiry[_terms(row)[1]] += [row.market[key]] if key in row.market else []
        means = {time: fmean(own) for time, own in sorted(by_expiry.items()) if own}
        if market.get(key) is None:
            found[key] = float(f"{fmean(means.values()):.12g}") if means else 0.0
            if (
                curve
                and not market.get(curve)
                and means
                and max(means.values()) - min(means.values()) > 1e-9
            ):
                found[curve] = [[time, mean] for time, mean in means.items()]
    return found
