"""American options across the limits."""

import math
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from qrl import Result
from studies.limits.checks import (
    Check,
    Keys,
    Range,
    affordable,
    agrees,
    at_least,
    at_most,
    run,
    spread,
)

GREEKS = ("delta", "gamma", "vega", "theta", "rho")
CURVES = {
    "simulator.rate": "simulator.zero_rates",
    "simulator.dividend": "simulator.dividend_yields",
    "simulator.vol": "simulator.term_vols",
}
AGENTS = [None] * 5 + ["lsm"] * 10 + ["fqi", "reinforce", "ppo"]  # None is the default


def contract(draw: random.Random) -> Keys:
    spot = spread(draw, (10, 1000), (1e-4, 1e7))
    maturity = spread(draw, (0.05, 5), (1e-4, 100))
    most = min(1, 10 / maturity)
    return {
        "env.payoff": draw.choice(["put", "call"]),
        "env.strike": float(f"{spot * spread(draw, (0.75, 1.33), (0.1, 10), 1, 1, 1e-3, 1e3):.5g}"),
        "env.maturity": maturity,
        "env.steps": draw.choice([1, 2, 4, 4, 7, 12, 12, 25, 50]),
        "simulator.spot": spot,
        "simulator.rate": spread(draw, (-0.01, 0.1), (-most, most), 0, 0),
        "simulator.dividend": spread(draw, (0, 0.08), (-most, most), 0, 0, 0),
    }


def vol(draw: random.Random, keys: Keys, *edges: float) -> float:
    return spread(draw, (0.08, 0.8), (1e-3, min(5, 4.999 / keys["env.maturity"] ** 0.5)), *edges)


def _asked(draw: random.Random, agents: list = AGENTS) -> Keys:
    return {
        "agent": draw.choice(agents),
        "greeks": draw.random() < 0.25 or None,
        "env.exercise": "continuous" if draw.random() < 0.12 else None,
    }


def lognormal(draw: random.Random, folder: str) -> Keys:
    keys = contract(draw) | _asked(draw, [*AGENTS, "q_learning", "sarsa"])
    return keys | {"simulator.vol": vol(draw, keys, 0)}


def schedules_and_curves(draw: random.Random, folder: str) -> Keys:
    keys = lognormal(draw, folder)
    maturity = keys["env.maturity"]

    def times() -> list[float]:
        return sorted({maturity * spread(draw, (0.1, 0.9), (1e-3, 1)) for _ in range(3)})

    style = draw.choice(["env.dates", "env.lockout", "european", "plain"])
    if style == "env.dates":
        dates = sorted({*times(), draw.choice([0, maturity]), maturity})
        keys |= {"env.dates": dates, "env.maturity": None, "env.steps": None, "env.exercise": None}
    elif style == "env.lockout":
        keys["env.lockout"] = times()[0]
    elif style == "european":
        keys["env.exercise"] = "european"
    for flat, curve in CURVES.items():
        if draw.random() < 0.5:
            level = keys.pop(flat)
            keys[curve] = [[time, level * draw.uniform(0.7, 1.3)] for time in times()]
    return keys


def cash_dividends(draw: random.Random, folder: str) -> Keys:
    keys = lognormal(draw, folder)
    dividends = [
        [
            keys["env.maturity"] * spread(draw, (0.05, 0.95), (0, 1), 0.5),
            keys["simulator.spot"] * spread(draw, (0.005, 0.05), (1e-4, 1.5)),
        ]
        for _ in range(draw.choice([1, 1, 2, 4]))
    ]
    return keys | {"simulator.cash_dividends": dividends}


def chain(draw: random.Random, folder: str) -> Keys:
    states = draw.choice([3, 11, 101, 501])
    return {"simulator": "markov_chain"} | lognormal(draw, folder) | {"simulator.states": states}


def several_assets(draw: random.Random, folder: str) -> Keys:
    keys, assets = contract(draw) | _asked(draw, [None, "lsm", "lsm"]), draw.choice([2, 2, 2, 3, 8])
    keys |= {
        "env.payoff": draw.choice(["max_call", "max_call", "basket_put", "geometric_put"]),
        "env.steps": draw.choice([1, 2, 4, 9]),
        "simulator.vol": [vol(draw, keys, 0) for _ in range(assets)],
        "simulator.correlation": spread(draw, (0, 0.9), (-1 / (assets - 1), 1), 0),
    }
    if draw.random() < 0.5:  # never exercised early, so the value is the European's
        keys |= {"simulator.dividend": 0, "simulator.rate": abs(keys["simulator.rate"])}
    return keys


def heston_market(draw: random.Random, keys: Keys) -> Keys:
    return {
        "simulator": "heston",
        "simulator.v0": vol(draw, keys, 0) ** 2,
        "simulator.theta": vol(draw, keys, 0) ** 2,
        "simulator.kappa": spread(draw, (0.3, 6), (0.01, 100), 0),
        "simulator.xi": spread(draw, (0.1, 1), (0.01, 5), 0),
        "simulator.rho": spread(draw, (-0.9, 0.3), (-1, 1), 0),
    }


def sabr_market(draw: random.Random, keys: Keys) -> Keys:
    beta = spread(draw, (0, 1), (0, 1), 0, 1)
    return {
        "simulator": "sabr",
        "simulator.alpha": vol(draw, keys, 0) * keys["simulator.spot"] ** (1 - beta),
        "simulator.beta": beta,
        "simulator.nu": spread(draw, (0.1, 1), (0.01, 5), 0),
        "simulator.rho": spread(draw, (-0.9, 0.5), (-1, 1), 0),
        "simulator.dividend": keys["simulator.rate"] if draw.random() < 0.8 else 0,
    }


def history_market(draw: random.Random, folder: str) -> Keys:
    """The S&P 500 that comes with arch."""
    from arch.data import sp500

    sp500.load().to_csv(Path(folder, "sp500.csv"))
    return {
        "simulator": "history",
        "simulator.file": f"{folder}/sp500.csv",
        "simulator.vol": spread(draw, (0.08, 0.6), (1e-3, 5)),
        "env.maturity": draw.choice([0.004, 0.02, 0.1, 0.25]),
    }


def heston(draw: random.Random, folder: str) -> Keys:
    keys = contract(draw) | _asked(draw, [None, "lsm", "lsm"])
    return keys | heston_market(draw, keys)


def sabr(draw: random.Random, folder: str) -> Keys:
    keys = contract(draw) | _asked(draw, [None, "lsm", "lsm"])
    return keys | sabr_market(draw, keys)


def history(draw: random.Random, folder: str) -> Keys:
    return contract(draw) | _asked(draw, [None, "lsm", "lsm"]) | history_market(draw, folder)


def checks(keys: Keys, draw: random.Random) -> Iterator[Check]:
    keys = affordable(keys)
    result = run(keys)
    price, known = Range.of(result), result.benchmark
    yield from _limits(result, price)
    if known:
        yield agrees("benchmark", price, Range.around(known.value, known.error))
        yield from _greeks(result)
    elif (european := _european_on_two(result)) is not None:
        yield at_least("European on two assets", price, Range.around(european, 1e-7 * european))
        if keys["simulator.dividend"] <= 0 <= keys["simulator.rate"]:
            yield at_most("European on two assets", price, Range.around(european, 1e-7 * european))
    if known and draw.random() < 0.5:
        return
    again = keys | {"seed": keys["seed"] + 10**6, "greeks": None, "agent": "lsm", "eval.paths": 256}
    again["effort"] = keys.get("effort", 1) / 4
    twins = [_other_units, _other_seed]
    if keys["env.payoff"] in ("put", "call") and _flat(result):
        twins += [] if "simulator.cash_dividends" in keys else [_parity, _symmetry]
    yield from draw.choice(twins)(again, price, result)


def _flat(result: Result) -> bool:
    """Whether the price grows at one constant rate. A chain's does not quite."""
    market = result.config["simulator"]
    curved = market["zero_rates"] or market["dividend_yields"]
    return result.simulator != "markov_chain" and not curved


def _limits(result: Result, price: Range) -> Iterator[Check]:
    contract, market = result.config["env"], result.config["simulator"]
    if _flat(result):
        cap = contract["strike"] * _discounts(market["rate"], contract["maturity"])[1]
        if "call" in contract["payoff"]:
            shares = market["spot"] * market.get("assets", 1)
            cap = shares * _discounts(market["dividend"], contract["maturity"])[1]
        yield at_most("the cap", price, Range.around(cap))
    if (european := result.metrics.get("european")) is not None:
        held = Range.around(european, result.benchmark.error if result.benchmark else 0)
        yield at_least("the European", price, held)
        if result.agent == "dqn":  # the default learner must not fall behind holding to expiry
            value = Range.around(
                result.value, 1e-4 * max(contract["strike"], european), price.stderr
            )
            yield at_least("the learner against its rule", value, held)


def _discounts(rate: float, maturity: float) -> list[float]:
    """The least and the greatest."""
    return sorted([1, math.exp(-rate * maturity)])


def _greeks(result: Result) -> Iterator[Check]:
    """The benchmark's are differences on a grid, so they are allowed 1% and a floor."""
    contract, market = result.config["env"], result.config["simulator"]
    size, years = max(contract["strike"], result.value), contract["maturity"]
    floors = {"delta": size / market["spot"], "vega": size * years**0.5, "rho": size * years}
    floors |= {"gamma": 10 * size / market["spot"] ** 2, "theta": size}
    for name in set(GREEKS) & result.benchmark.metrics.keys():
        theirs = result.benchmark.metrics[name]
        ours = Range.around(result.metrics[name], stderr=result.metrics[f"{name}_stderr"])
        yield agrees(name, ours, Range.around(theirs, 0.01 * abs(theirs) + 2e-4 * floors[name]))


def _european_on_two(result: Result) -> float | None:
    """A call on the larger of two prices, as an integral over the first one's noise."""
    contract, market = result.config["env"], result.config["simulator"]
    if contract["payoff"] != "max_call" or market["assets"] != 2:
        return None
    years, rho = contract["maturity"], market["correlation"]
    one, two = (each * years**0.5 for each in market["vol"])
    noise = np.linspace(-14, 14, 400_001)
    forward = market["spot"] * math.exp((market["rate"] - market["dividend"]) * years)
    hurdle = np.maximum(forward * np.exp(one * noise - one**2 / 2), contract["strike"])
    second = forward * np.exp(two * rho * noise - (two * rho) ** 2 / 2)
    left = max(two * math.sqrt(1 - rho**2), 1e-12)
    d1 = np.log(second / hurdle) / left + left / 2
    payoff = hurdle - contract["strike"] + second * ndtr(d1) - hurdle * ndtr(d1 - left)
    mean = np.average(payoff, weights=np.exp(-(noise**2) / 2))
    return float(mean) * math.exp(-market["rate"] * years)


def in_other_currency(keys: Keys, factor: float) -> Keys:
    scaled = {key: keys[key] * factor for key in ("env.strike", "simulator.spot")}
    if "simulator.alpha" in keys:
        scaled["simulator.alpha"] = keys["simulator.alpha"] * factor ** (1 - keys["simulator.beta"])
    if dividends := keys.get("simulator.cash_dividends"):
        scaled["simulator.cash_dividends"] = [[time, cash * factor] for time, cash in dividends]
    return keys | scaled


def _other_units(keys: Keys, price: Range, result: Result) -> Iterator[Check]:
    yield agrees("other units", price.times(1000), Range.of(run(in_other_currency(keys, 1000))))


def _other_seed(keys: Keys, price: Range, result: Result) -> Iterator[Check]:
    yield agrees("another seed", price, Range.of(run(keys)))


def _parity(keys: Keys, price: Range, result: Result) -> Iterator[Check]:
    """A call less a put lies between the least and the most that a forward can be worth."""
    is_call, years = keys["env.payoff"] == "call", result.config["env"]["maturity"]
    other = Range.of(run(keys | {"env.payoff": "put" if is_call else "call"}))
    shares, cash = (
        Range(*_discounts(keys[rate], years)).times(keys[amount])
        for rate, amount in (
            ("simulator.dividend", "simulator.spot"),
            ("simulator.rate", "env.strike"),
        )
    )
    yield agrees("parity", price.less(other) if is_call else other.less(price), shares.less(cash))


def _symmetry(keys: Keys, price: Range, result: Result) -> Iterator[Check]:
    """A call is a put on the strike, in a market where the share is the currency."""
    mirrored = keys | {
        "env.payoff": "put" if keys["env.payoff"] == "call" else "call",
        "env.strike": keys["simulator.spot"],
        "simulator.spot": keys["env.strike"],
        "simulator.rate": keys["simulator.dividend"],
        "simulator.dividend": keys["simulator.rate"],
    }
    if result.simulator == "heston":
        kappa = keys["simulator.kappa"] - keys["simulator.rho"] * keys["simulator.xi"]
        mirrored |= {
            "simulator.kappa": kappa,
            "simulator.theta": keys["simulator.kappa"]
            * keys["simulator.theta"]
            / (kappa or 1e-300),
            "simulator.rho": -keys["simulator.rho"],
        }
    if result.simulator in ("gbm", "heston"):
        yield agrees("symmetry", price, Range.of(run(mirrored)))
    else:
        yield from _parity(keys, price, result)
