"""The values of a sheet's formulas on a batch of states."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from qrl.term_sheets.formulas import Formula
from qrl.term_sheets.sheet import Expression, TermSheet


class Tables:
    """The values that are the same on every path, on a device. Each is moved there once."""

    def __init__(self, sheet: TermSheet, device: torch.device) -> None:
        self.sheet, self.device = sheet, device
        self.times = torch.tensor(sheet.times, dtype=torch.float64, device=device)
        self.of = cache(self._moved)

    def _moved(self, formula: Formula, dtype: torch.dtype) -> Tensor:
        return torch.tensor(formula.table, dtype=dtype, device=self.device)


class Values:
    """Each formula is worked out once, and again only if some memory that it reads has changed.

    `date` indexes the sheet's dates. A tensor of them broadcasts against (..., paths).
    """

    def __init__(
        self,
        tables: Tables,
        date: int | Tensor,
        log_prices: Tensor,
        memory: dict[str, Tensor],
        bonds: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        """`bonds` gives their prices in these states, from the time and their maturities."""
        self.bonds = bonds
        self.tables, self.sheet, self.date = tables, tables.sheet, date
        self.memory, self.dtype = memory, log_prices.dtype
        self.known = {self.sheet.log_prices: log_prices}

    def __call__(self, formula: Formula) -> Tensor:
        """(..., paths, assets or 1), or something that broadcasts to that."""
        if (value := self.known.get(formula)) is not None:
            return value
        if formula.table is not None:
            table = self.tables.of(formula, self.dtype)
            value = table[self.date if len(table) > 1 else 0]
        elif formula.operation == "bonds":
            assert self.bonds
            maturities = self.tables.of(formula.arguments[0], torch.float64)
            value = self.bonds(self.tables.times[self.date], maturities[self.date])
        elif isinstance(formula.detail, str):
            return self.memory[formula.detail]
        else:
            value = formula.of(torch, *map(self, formula.arguments))
        self.known[formula] = value
        return value

    def remember(self, name: str, value: Tensor) -> None:
        self.memory[name] = value
        self.known = {each: known for each, known in self.known.items() if name not in each.reads}

    def where(self, expression: Expression, used: Tensor, careful: bool = False) -> Tensor:
        """Its value, which must be finite wherever `used` is not 0, and is so everywhere.

        Unless `careful`, only a formula that could fail short of overflow is checked.
        """
        value = self(expression.formula)
        if not (careful or expression.formula.traits.risky) or value.isfinite().all():
            return value
        value = value.where(used != 0, 0)
        if not value.isfinite().all():
            raise expression.entry.refusal(self._cause(expression.formula, ~value.isfinite()))
        return value

    def _cause(self, formula: Formula, wrong: Tensor) -> str:
        """Follows the first value that is not finite down to the operation that made it so."""
        wrong = wrong.any(-1, keepdim=True)
        shape = torch.broadcast_shapes(wrong.shape[:-1], self(self.sheet.log_prices).shape[:-1])
        path = tuple(wrong.expand(*shape, 1).nonzero()[0][:-1])

        def there(part: Formula) -> Tensor:
            return self(part).expand(*shape, -1)[path]

        result = "NaN" if there(formula).isnan().any() else "infinite"
        while broken := [
            each for each in _taken(formula, there) if not there(each).isfinite().all()
        ]:
            formula = broken[0]
        date = self.date if isinstance(self.date, int) else int(self.date.expand(shape)[path])
        prices = (there(self.sheet.log_prices).exp() * self.sheet.price_unit).tolist()
        where = (
            f" with S = {', '.join(f'{x:.5g}' for x in prices[:5])}{', ...' * (len(prices) > 5)}"
        )
        where = "" if self.bonds else where
        return (
            f"it is {result} on a live path, at t = {self.sheet.times[date]:.4g}{where}. "
            f"The cause is {CAUSES.get(formula.operation, CAUSES['multiply'])}."
        )


def _taken(formula: Formula, there: Callable[[Formula], Tensor]) -> tuple[Formula, ...]:
    """The arguments that its value on one path rests on."""
    if formula.operation != "where" or formula.arguments[0].traits.width > 1:
        return formula.arguments
    return (formula.arguments[1 if there(formula.arguments[0]) else 2],)


CAUSES = {
    "table": "a division by 0, or a log, root or power, of the terms or the time, or a past bond",
    "divide": "a division by 0",
    "log": "the log of a number that is not above 0",
    "sqrt": "the root of a negative number",
    "power": "a power that overflows, or one of a number that is not above 0",
    "multiply": "a number beyond 3e38, which single precision cannot hold",
}
