"""Hedges across the limits."""

import math
import random
from collections.abc import Iterator

from studies.limits import exercise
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


def hedging(draw: random.Random, folder: str) -> Keys:
    keys = {"env": "hedging"} | exercise.contract(draw)
    keys["env.steps"] = draw.choice([1, 2, 6, 12, 24])
    model = draw.choice(
        ["gbm"] * 6 + ["markov_chain", "heston", "heston", "sabr", "sabr", "history"]
    )
    if model == "history":
        keys |= exercise.history_market(draw, folder)
    elif model in ("heston", "sabr"):
        keys |= getattr(exercise, f"{model}_market")(draw, keys)
    else:
        keys |= {"simulator": model, "simulator.vol": exercise.vol(draw, keys)}
    objective = draw.choice(["qlbs", "qlbs", "entropic", "entropic", "cvar"])
    aversion = spread(draw, (0.1, 20), (1e-3, 1e4), 0) / keys["env.strike"]
    keys |= {"env.objective": objective, "env.risk_aversion": aversion}
    if objective != "qlbs":
        keys["env.cost"] = spread(draw, (5e-4, 0.01), (1e-5, 0.2), 0, 0, 0)
    if objective == "cvar":
        keys["env.level"] = spread(draw, (0.8, 0.99), (0.01, 0.999))
    if draw.random() < 0.3:
        keys["simulator.drift"] = spread(draw, (-0.05, 0.15), (-1, 1))
    return keys | {"eval.paths": draw.choice([None, 20_000, 20_000])}


def checks(keys: Keys, draw: random.Random) -> Iterator[Check]:
    keys = affordable(keys)
    result = run(keys)
    ask, known, metrics = Range.of(result), result.benchmark, result.metrics
    if known and keys["env.objective"] == "entropic":
        yield at_least("the optimum", ask, Range.around(known.value, known.error))
    if result.simulator == "gbm" and "simulator.drift" not in keys:
        # Shares then gain nothing on average, so any hedge costs the option's price and its trades.
        rounding = 1e-6 * max(keys["env.strike"], metrics["black_scholes"])
        cost = Range.around(metrics["mean_cost"], rounding, metrics["mean_cost_stderr"])
        trades = Range.around(
            metrics.get("trading_costs", 0), 0, metrics.get("trading_costs_stderr", 0)
        )
        yield agrees("mean cost", cost.less(trades), Range.around(metrics["black_scholes"]))

    fixed = keys | {"agent": "delta", "seed": keys["seed"] + 10**6}
    fixed |= {"effort": keys.get("effort", 1) / 5, "eval.paths": keys["eval.paths"] or 20_000}
    rule = Range.of(run(fixed))
    # A small difference from the rule can be missed by the quick comparison after training.
    yield at_most(
        "the learner against its rule", ask, rule.less(Range.around(0, 0.01 * abs(rule.high)))
    )
    if known and keys["env.objective"] == "qlbs" and "simulator.drift" not in keys:
        yield at_least(
            "delta against the least variance", rule, Range.around(known.value, known.error)
        )
    fixed["seed"] += 1
    twin = draw.choice(["units", "seed", "parity"])
    if twin == "units":
        scaled = exercise.in_other_currency(fixed, 1000)
        scaled["env.risk_aversion"] /= 1000
        yield agrees("other units", rule.times(1000), Range.of(run(scaled)))
    elif twin == "parity" and not keys.get("env.cost") and result.simulator != "history":
        # Delta hedges a forward exactly, so a call and a put leave the same risk.
        is_call, years = keys["env.payoff"] == "call", keys["env.maturity"]
        other = Range.of(run(fixed | {"env.payoff": "put" if is_call else "call"}))
        forward = keys["simulator.spot"] * math.exp(-keys["simulator.dividend"] * years)
        forward -= keys["env.strike"] * math.exp(-keys["simulator.rate"] * years)
        yield agrees(
            "parity", rule.less(other) if is_call else other.less(rule), Range.around(forward)
        )
    else:
        yield agrees("another seed", rule, Range.of(run(fixed)))
