"""What a learner sees of a term sheet's state. It all comes from the sheet's own expressions.

The candidates are its lets, its memory, what its rights pay, each reduction across the assets, and
how far each comparison, min and max is from changing sides. Pilot paths give their scales, and
show which of them repeat others.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from qrl.contracts.formula_values import Values
from qrl.contracts.path_dependent import moments
from qrl.contracts.protocol import Dates
from qrl.contracts.underlyings import Maximum
from qrl.simulators.gbm import Gbm
from qrl.simulators.protocol import Correlated, Simulator
from qrl.simulators.state import State
from qrl.term_sheets.formulas import COMPARISONS, REDUCTIONS, Formula
from qrl.term_sheets.sheet import TermSheet

# More inputs describe a large sheet better, and slow every call of a network.
MOST_FORMULAS, MOST_EDGES, MOST_REDUCTIONS, MOST_ASSETS = 24, 8, 4, 32
RIVALRY = 0.75  # how sharply the runners-up of a min or max are told apart, per deviation
SAME = 1 - 1e-5  # the correlation at which one input repeats another
SAMPLE_DATES, SAMPLE_PATHS = 16, 512  # of the pilot, to find such repeats on

Columns = Callable[[Values, State, Dates], list[Tensor]]


class Described(Protocol):
    sheet: TermSheet
    market: Simulator
    initial: State
    steps: int

    def values(self, t: Dates, state: Tensor) -> Values: ...


class SheetInputs:
    def __init__(self, contract: Described, pilot: Tensor) -> None:
        self.contract, self.sheet, market = contract, contract.sheet, contract.market
        self.parts = self.sheet.parts
        self.dates = slice(None, None, max(contract.steps // SAMPLE_DATES, 1))
        self.pilot = pilot[:, :SAMPLE_PATHS]
        self.values = contract.values(slice(None), self.pilot)

        reductions = [each for each in self.parts if each.operation in REDUCTIONS]
        margins = self._margins()
        lets = [each for each in self.sheet.lets.values() if each in self.parts]
        pays = [right.value.formula for right in self.sheet.rights]
        candidates = [*self.sheet.memory.values(), *lets, *reductions, *margins, *pays]
        if market.assets == 1:
            candidates.insert(0, self.sheet.log_prices)
        else:  # the value bends most along whatever the prices are reduced to
            candidates.sort(key=lambda each: not each.traits.continuous or bool(each.reads))
        self.formulas = self._distinct(candidates)[:MOST_FORMULAS]
        self.columns: list[Columns] = [partial(_plain, each) for each in self.formulas]
        self.columns.append(lambda values, state, t: [*market.context(state).unbind(-1)])
        if market.assets > 1:
            self.columns += [self._others(each) for each in reductions[:MOST_REDUCTIONS]]
            self.columns.append(self._each_asset())
        self.columns += [self._edge(each) for each in margins if each.traits.continuous][
            :MOST_EDGES
        ]
        del self.pilot, self.values

    def __call__(self, values: Values, state: State, t: Dates) -> list[Tensor]:
        return [column for columns in self.columns for column in columns(values, state, t)]

    def _margins(self) -> list[Formula]:
        """The values at whose zero something jumps or has a corner. Jumps come first."""
        algebra, margins = self.sheet.algebra, []
        for kinds in (COMPARISONS, ("minimum", "maximum", "abs")):
            for each in self.parts:
                if each.operation not in kinds or each.traits.width > 1:
                    continue
                if each.operation == "abs":
                    margins.append(each.arguments[0])
                elif not all(side.traits.boolean for side in each.arguments):
                    margins.append(algebra.apply("subtract", *each.arguments))
        return list(dict.fromkeys(margins))

    def _on_pilot(self, formula: Formula) -> Tensor:
        """(dates, paths, width)."""
        return self.values(formula).expand(*self.pilot.shape[:-1], -1).nan_to_num(0, 0, 0).double()

    def _distinct(self, formulas: list[Formula]) -> list[Formula]:
        """The single numbers among them, less any that is a linear function of an earlier one."""
        kept: dict[Formula, Tensor] = {}
        for formula in dict.fromkeys(formulas):
            if formula.table is not None or formula.traits.width > 1 or len(kept) > MOST_FORMULAS:
                continue
            sample = self._on_pilot(formula).flip(0)[self.dates, :, 0][:SAMPLE_DATES]
            mean, deviation = moments(sample, torch.ones_like(sample))
            scores = ((sample - mean) / deviation.maximum(1e-5 * mean.abs() + 1e-30)).flatten()
            scores = scores / scores.norm().clamp_min(1e-30)
            if all(abs(scores @ other) < SAME for other in kept.values()):
                kept[formula] = scores
        return list(kept)

    def _edge(self, margin: Formula) -> Columns:
        """The margin, levelled off beyond a step's move. Near a barrier, values bend so fast."""
        moves = self._on_pilot(margin)[..., 0].diff(dim=0).abs().quantile(0.75, 1, keepdim=True)
        reach = (
            2 * torch.cat([moves, moves[-1:]]).maximum(moves.max() / 10).clamp_min(1e-30).float()
        )

        def columns(values: Values, state: State, t: Dates) -> list[Tensor]:
            return [(values(margin)[..., 0] / reach[t]).tanh_()]

        return columns

    def _others(self, reduction: Formula) -> Columns:
        """What a reduction leaves out: how close the runners-up are, or how far apart the terms."""
        (each,), market = reduction.arguments, self.contract.market
        if reduction.operation == "sum" or not isinstance(market, Correlated):
            return lambda values, state, t: [values(each).std(-1)]
        deviation = float(self._on_pilot(each)[-1].std(0).mean().clamp_min(1e-30))
        sharpness = RIVALRY / deviation * (1 if reduction.operation == "max" else -1)
        rivals = Maximum(market)

        def columns(values: Values, state: State, t: Dates) -> list[Tensor]:
            return [*rivals.describe(State(values(each) * sharpness))[1].unbind(-1)]

        return columns

    def _each_asset(self) -> Columns:
        """The mean log price, and each asset's own price and memory unless they are all alike."""
        sheet, market = self.sheet, self.contract.market
        remembered = [each for each in sheet.memory.values() if each.traits.width > 1]
        alike = (
            isinstance(market, Gbm)
            and market.mixing is None
            and all(each.min() == each.max() for each in (market.vol, market.yields.level))
            and not any(
                isinstance(value, tuple) for name, value in sheet.terms.items() if name != "S0"
            )
            and not any(each.operation == "asset" for each in self.parts)
            and not remembered
        )
        listed = not alike and market.assets * (1 + len(remembered)) <= MOST_ASSETS

        def columns(values: Values, state: State, t: Dates) -> list[Tensor]:
            parts = [state.log_prices, *map(values, remembered)]
            each = [column for part in parts for column in part.unbind(-1)] if listed else []
            return [*(part.mean(-1) for part in parts), *each]

        return columns


def _plain(formula: Formula, values: Values, state: State, t: Dates) -> list[Tensor]:
    return [values(formula)[..., 0]]
