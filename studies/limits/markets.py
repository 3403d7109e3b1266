"""Trading, execution and market making across the limits."""

import random
from collections.abc import Iterator

from studies.limits.checks import Check, Keys, Range, agrees, at_least, at_most, run, spread

# How each key changes when the currency is divided into a thousand.
POWERS = dict.fromkeys(["cost", "impact", "means", "vols", "vol", "half_spread"], 1)
POWERS |= dict.fromkeys(["permanent_impact", "temporary_impact"], 1)
POWERS |= {"inventory_penalty": 1, "terminal_penalty": 1, "fill_decay": -1}
TOLERANCE = 0.03  # of the optimum, beyond which a run must say that it falls short


def trading(draw: random.Random, folder: str) -> Keys:
    regimes, rows = range(draw.choice([1, 2, 2, 3])), []
    for regime in regimes:
        leaving = spread(draw, (0.05, 0.5), (1e-7, 1), 0) if len(regimes) > 1 else 0
        rows.append([1 - leaving if n == regime else leaving / (len(regimes) - 1) for n in regimes])
    return {
        "env": "trading",
        "simulator.transition": rows,
        "simulator.means": [
            draw.choice([-1, 1]) * spread(draw, (0.3, 6), (1e-3, 1e5), 0) for _ in regimes
        ],
        "simulator.vols": spread(draw, (1, 10), (1e-3, 1e4), 0),
        "env.max_position": draw.choice([1, 3, 3, 10, 25]),
        "env.cost": spread(draw, (0.01, 0.5), (1e-4, 1e4), 0),
        "env.impact": spread(draw, (0.05, 1.5), (1e-4, 1e4), 0),
        "env.impact_decay": draw.choice([0, 0, 0, 0, 0.5, 1]),
        "env.risk_aversion": spread(draw, (0.01, 0.2), (1e-4, 1e4), 0),
        "env.discount": draw.choice([0, 0.5, 0.9, 0.99, 1]),
        "env.steps": draw.choice([1, 2, 10, 25, 50]),
    }


def execution(draw: random.Random, folder: str) -> Keys:
    temporary = spread(draw, (1e-6, 1e-5), (1e-10, 1e2), 0)
    return {
        "env": "execution",
        "env.shares": spread(draw, (1e4, 1e7), (1e-6, 1e12)),
        "env.steps": draw.choice([1, 2, 5, 5, 20, 50]),
        "env.horizon": spread(draw, (0.5, 10), (1e-4, 1e4)),
        "env.half_spread": spread(draw, (0.01, 0.1), (1e-5, 1e3), 0),
        "env.temporary_impact": temporary,
        "env.permanent_impact": temporary * spread(draw, (0.01, 0.2), (1e-4, 2), 0),
        "env.impact_decay": draw.choice([0, 0, 0.3, 0.9, 1]),
        "env.risk_aversion": spread(draw, (1e-7, 1e-5), (1e-12, 1e6), 0),
        "simulator.vol": spread(draw, (0.3, 2), (1e-3, 1e3), 0),
    }


def market_making(draw: random.Random, folder: str) -> Keys:
    steps, horizon = draw.choice([1, 2, 10, 25, 50]), spread(draw, (0.5, 2), (1e-3, 1e3))
    return {
        "env": "market_making",
        "env.steps": steps,
        "env.horizon": horizon,
        "env.arrival_rate": spread(draw, (0.05, 0.5), (1e-4, 0.999999)) * steps / horizon,
        "env.fill_decay": spread(draw, (0.5, 3), (1e-4, 1e4)),
        "env.inventory_penalty": spread(draw, (0.01, 1), (1e-5, 1e5), 0),
        "env.terminal_penalty": spread(draw, (1e-3, 1), (1e-5, 1e6), 0),
        "env.max_inventory": draw.choice([1, 3, 20, 10_000]),
        "simulator.vol": spread(draw, (0.3, 2), (1e-3, 1e3), 0),
    }


def checks(keys: Keys, draw: random.Random) -> Iterator[Check]:
    result = run(keys)
    value, known = Range.of(result), result.benchmark
    rounding = 2e-6 * abs(result.value) + 1e-12
    if known:
        best = Range.around(known.value, known.error + rounding)
        yield (at_least if result.minimise else at_most)("the optimum", value, best)
        if "shortfall" in result.metrics:
            exact = known.value - result.metrics["shortfall"]
            yield agrees("the exact value", value, Range.around(exact, known.error + rounding))
        if not any("short of" in note for note in result.notes):
            near = Range.around(known.value, known.error + rounding + TOLERANCE * abs(known.value))
            yield agrees("a shortfall with no note", value, near)
    if result.env == "trading":
        yield at_least("the learner against its rule", value, Range.around(0, rounding))
    if result.env == "execution":
        rule = Range.of(run(keys | {"agent": "twap"}))
        yield at_most("the learner against its rule", value, rule.times(1.001))
    if draw.random() < 0.3:
        # The same seed learns nearly the same policy in any currency.
        other, slack = run(_in_other_currency(keys)), Range.around(0, TOLERANCE * abs(result.value))
        yield agrees("other units", value.less(slack).times(1000), Range.of(other))


def _in_other_currency(keys: Keys) -> Keys:
    powers = POWERS | {"risk_aversion": -1 if keys["env"] == "execution" else 1}
    scaled = dict(keys)
    for key, value in keys.items():
        if power := powers.get(key.partition(".")[2]):
            factor = 1000.0**power
            scaled[key] = [x * factor for x in value] if isinstance(value, list) else value * factor
    return scaled
