"""Sheets on one asset with random parameters, each with its value on a grid."""

from pathlib import Path

from tests.term_sheets import grids

SHEETS = Path(__file__).with_name("sheets")
NAMES = ("knock_out_put", "callable_note", "autocall", "asian_call", "lookback_put")


def drawn(name, draw, most_steps=60):
    """The overrides, and the value."""

    def between(low, high):
        return round(draw.uniform(low, high), 3)

    market = grids.Market(between(92, 108), between(0, 0.08), between(0, 0.05), between(0.15, 0.4))
    dated = {
        "maturity": draw.choice([0.5, 1, 2]),
        "steps": draw.randint(most_steps // 4, most_steps),
    }
    terms = {
        "knock_out_put": dated | {"strike": between(95, 110), "barrier": between(112, 130)},
        "callable_note": {
            "maturity": dated["maturity"],
            "coupon": between(0.04, 0.12),
            "barrier": between(0.55, 0.85),
            "drop": draw.choice([0, 0.03]),
        },
        "autocall": {
            "maturity": draw.choice([1, 2, 3]),
            "coupon": between(1, 3),
            "trigger": between(0.7, 0.95),
            "barrier": between(0.5, 0.7),
        },
        "asian_call": dated | {"strike": between(92, 108), "average": between(90, 110)},
        "lookback_put": dated,
    }[name]
    contract = SHEETS / f"{name}.yaml" if (SHEETS / f"{name}.yaml").exists() else name
    words = [f"contract={contract}", *(f"simulator.{k}={v}" for k, v in vars(market).items())]
    words += [f"terms.{key}={value}" for key, value in terms.items()]
    return " ".join(words), getattr(grids, name)(market, **terms)
