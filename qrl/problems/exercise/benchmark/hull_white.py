"""A term sheet with no memory under Hull and White's model, by QuantLib's finite differences.

QuantLib's model has a curve of zero here. Today's curve only multiplies each of its bonds.
"""

import math
from functools import cache

import numpy as np
import QuantLib as ql

from qrl.benchmarks.binomial import Array
from qrl.calibration.black import no_rates, pinned_date
from qrl.config.rate_models import HullWhiteConfig
from qrl.problems.exercise.benchmark.quantlib import second_order
from qrl.results.reference import Reference
from qrl.term_sheets.formulas import Formula
from qrl.term_sheets.sheet import Event, TermSheet

CELLS, STEPS, DEVIATIONS = 200, 60, 7  # at size 1, and the grid's reach
CELL_POINTS = 4  # that a cell's payments are averaged over, so that a corner makes a smooth error
MOST_DATES = 500
USEFUL = 3e-3  # the largest error, as a share of the value


def reference(sheet: TermSheet, market: HullWhiteConfig) -> Reference:
    if sheet.memory or len(sheet.times) > MOST_DATES or market.reversion <= 0 or market.vol < 1e-6:
        return Reference(
            why=f"the grid needs no memory, {MOST_DATES} dates at most, a reversion and a vol"
        )
    with pinned_date(), np.errstate(all="ignore"):
        values = [_value(sheet, market, size) for size in (1, 2, 4)]
    value, error = second_order(values)
    if not error <= USEFUL * abs(value):
        return Reference(why="the finite-difference grids do not settle on this contract")
    return Reference("finite_differences", value, error + 1e-6 * abs(value))


def _value(sheet: TermSheet, market: HullWhiteConfig, size: int) -> float:
    years, reversion, vol = sheet.times[-1], market.reversion, market.vol
    model = ql.HullWhite(no_rates(), reversion, vol)
    deviation = vol * math.sqrt(-math.expm1(-2 * reversion * years) / (2 * reversion))
    # The rate less its mean. Discounting moves the value towards low rates, by up to this much.
    reach = DEVIATIONS * deviation + deviation**2 * min(years, 1 / reversion)
    nodes = np.linspace(-reach, reach, CELLS * size + 1)
    within = (nodes[1] - nodes[0]) * ((np.arange(CELL_POINTS) + 0.5) / CELL_POINTS - 0.5)
    mesher = ql.FdmMesherComposite(ql.Predefined1dMesher(nodes.tolist()))
    scheme = ql.HundsdorferScheme(1 - math.sqrt(0.5), 0.5, ql.FdmHullWhiteOp(mesher, model, 0))
    held = np.zeros_like(nodes)
    for date in range(len(sheet.times) - 1, 0, -1):
        start, end = sheet.times[date - 1 : date + 1]
        points = (nodes[:, None] + within).ravel()
        values = _on_date(sheet, date, market, model, points, np.interp(points, nodes, held))
        values = ql.Array(values.reshape(len(nodes), -1).mean(1).tolist())
        count = size * max(math.ceil(STEPS * (end - start) / years), 2)
        scheme.setStep((end - start) / count * (1 - 1e-12))
        for step in range(count):
            scheme.step(values, end - (end - start) * step / count)
        held = np.fromiter(values, float) * math.exp(-market.integrated_rate(start, end))
    middle = slice(len(nodes) // 2, len(nodes) // 2 + 1)
    return float(_on_date(sheet, 0, market, model, nodes[middle], held[middle])[0])


def _on_date(
    sheet: TermSheet, date: int, market: HullWhiteConfig, model: ql.HullWhite, x: Array, held: Array
) -> Array:
    """The holder's value before the date's flows, given that after its decision."""
    now, speed = sheet.times[date], market.reversion
    rates = x + (market.vol * math.expm1(-speed * now) / speed) ** 2 / 2

    @cache
    def of(formula: Formula) -> Array:
        if formula.table is not None:
            return formula.table[date if len(formula.table) > 1 else 0]
        if formula.operation != "bonds":
            return formula.of(np, *map(of, formula.arguments))
        ends = of(formula.arguments[0]).tolist()
        level, raised = np.log(
            [[model.discountBond(now, end, r) for end in ends] for r in (0, 0.01)]
        )
        level, slope = (
            level - [market.integrated_rate(now, end) for end in ends],
            100 * (raised - level),
        )
        return np.exp(level + slope * rates[:, None])

    def applies(event: Event) -> np.ndarray:
        return np.ones(len(x), bool) & (
            of(event.condition.formula)[..., 0] != 0 if event.condition else True
        )

    def pays(event: Event) -> Array:
        return of(event.value.formula)[..., 0]

    best = np.maximum if sheet.side > 0 else np.minimum
    for right in (each for each in sheet.rights if each.dates[date]):
        held = np.where(applies(right), best(held, pays(right)), held)
    for end in (each for each in reversed(sheet.ends) if each.dates[date]):
        held = np.where(applies(end), pays(end), held)
    return held + sum(pays(flow) for flow in sheet.flows if flow.dates[date])
