"""A term sheet's functions of interest rates, each made from the prices of some bonds.

A swap starts at t and pays at its end, and at each tenor before that. So any short period is first.
"""

import numpy as np

from qrl.config.curves import LATEST_POINT, SAME_TIME
from qrl.term_sheets.entries import Entry
from qrl.term_sheets.formulas import Algebra, Formula, Table

RATE_FUNCTIONS = ("bond", "annuity", "swap_rate")
MOST_PAYMENTS = 1000


def of_rates(
    algebra: Algebra, name: str, t: Formula, arguments: list[Formula], entry: Entry
) -> Formula:
    if len(arguments) != (wanted := 1 if name == "bond" else 2):
        takes = "one argument, its maturity" if wanted == 1 else "two arguments, an end and a tenor"
        raise entry.refusal(f"{name} takes {takes}, not {len(arguments)}.")
    tables = [each.table for each in arguments if each.table is not None]
    if len(tables) < wanted or not all(
        np.isfinite(x).all() and x.max() <= LATEST_POINT for x in tables
    ):
        raise entry.refusal(
            f"the times in {name} are years up to {LATEST_POINT}, from the terms and t alone."
        )
    assert t.table is not None
    now, end = np.broadcast_arrays(t.table, tables[0])

    def bonds(maturities: Table) -> Formula:
        return algebra.apply("bonds", algebra.constant(np.maximum(maturities, now), timed=True))

    if name == "bond":
        if not (past := end < now - SAME_TIME).any():
            return bonds(end)
        return algebra.apply(
            "multiply", bonds(end), algebra.constant(np.where(past, np.nan, 1), timed=True)
        )
    tenor = tables[1]
    if (
        tenor.min() <= 0
        or (count := int(np.ceil(((end - now) / tenor).max() - 1e-6))) > MOST_PAYMENTS
    ):
        raise entry.refusal(
            f"the tenor in {name} must be above 0, and give {MOST_PAYMENTS:,} payments at most."
        )
    paid = end - tenor * np.arange(max(count, 1))
    accruals = np.clip(paid - now, 0, tenor) * (paid > now + 1e-6)
    annuity = algebra.apply(
        "sum", algebra.apply("multiply", bonds(paid), algebra.constant(accruals, timed=True))
    )
    if name == "annuity":
        return annuity
    return algebra.apply(
        "divide", algebra.apply("subtract", algebra.constant(1), bonds(end)), annuity
    )
