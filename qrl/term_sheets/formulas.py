"""Expressions as a graph of a few operations, with what is known of each value beforehand.

Every value has a last axis, of length one or with an entry for each asset. Whatever depends only
on the terms and the time is worked out here, in double precision, for all the dates at once.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qrl.config.curves import SAME_TIME

Table = NDArray[np.float64]  # (dates or 1, assets or 1)


def _as_number(holds: Any, like: Any) -> Any:
    return holds.astype(like.dtype) if isinstance(holds, np.ndarray) else holds.to(like.dtype)


# Each takes the array library, numpy or torch, and then its arguments.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda xp, a, b: a + b,
    "subtract": lambda xp, a, b: a - b,
    "multiply": lambda xp, a, b: a * b,
    "divide": lambda xp, a, b: a / b,
    "power": lambda xp, a, b: a**b,
    "abs": lambda xp, a: abs(a),
    "exp": lambda xp, a: xp.exp(a),
    "log": lambda xp, a: xp.log(a),
    "sqrt": lambda xp, a: xp.sqrt(a),
    "minimum": lambda xp, a, b: xp.minimum(a, b),
    "maximum": lambda xp, a, b: xp.maximum(a, b),
    "min": lambda xp, a: xp.amin(a, -1)[..., None],
    "max": lambda xp, a: xp.amax(a, -1)[..., None],
    "sum": lambda xp, a: xp.sum(a, -1)[..., None],
    "less": lambda xp, a, b: _as_number(a < b, a),
    "at_most": lambda xp, a, b: _as_number(a <= b, a),
    "where": lambda xp, condition, a, b: xp.where(condition != 0, a, b),
}
REDUCTIONS, COMPARISONS = ("min", "max", "sum"), ("less", "at_most")
# Paths are in single precision, so two values on a path count as equal if they are this close,
# as a share of their size. Otherwise rounding would decide whether ten coupons reach a target.
SINGLE_TIE = 5e-7


@dataclass(frozen=True)
class Traits:
    """What holds of a value on every path."""

    width: int = 1  # of its last axis
    timed: bool = False  # whether it depends on t
    continuous: bool = False  # whether it moves with the prices, other than in jumps
    boolean: bool = False  # whether it is always 0 or 1
    nonnegative: bool = False
    risky: bool = False  # whether it could be NaN or infinite

    def either(self, other: "Traits") -> "Traits":
        """Those of a value that is sometimes the one, and sometimes the other."""
        return Traits(
            max(self.width, other.width),
            self.timed or other.timed,
            self.continuous or other.continuous,
            self.boolean and other.boolean,
            self.nonnegative and other.nonnegative,
            self.risky or other.risky,
        )


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation on other formulas, or else a `table`, the `log_prices`, or some `memory`."""

    operation: str  # a key of OPERATIONS, one of those three, `bonds`, or `asset`
    traits: Traits
    arguments: tuple["Formula", ...] = ()
    detail: str | int | None = None  # the memory's name, or the asset's index
    table: Table | None = None
    reads: frozenset[str] = frozenset()  # the memory that it depends on
    depth: int = 0

    def of(self, xp: object, *values: Any) -> Any:
        """Its value, given those of its arguments."""
        if isinstance(self.detail, int):
            return values[0][..., self.detail : self.detail + 1]
        return OPERATIONS[self.operation](xp, *values)


def parts_of(formulas: Iterable[Formula]) -> list[Formula]:
    """These formulas and all that they are made of, each once, with arguments first."""
    found: dict[Formula, None] = {}

    def visit(formula: Formula) -> None:
        if formula not in found:
            for argument in formula.arguments:
                visit(argument)
            found[formula] = None

    for formula in formulas:
        visit(formula)
    return list(found)


class Algebra:
    """Builds formulas. The same operation on the same arguments gives the same object."""

    def __init__(self, horizon: float) -> None:
        self.horizon, self.known = horizon, dict[tuple[object, ...], Formula]()

    def constant(self, values: object, timed: bool = False) -> Formula:
        table = np.atleast_2d(np.asarray(values, np.float64))
        traits = Traits(
            table.shape[1],
            timed,
            boolean=bool(((table == 0) | (table == 1)).all()),
            nonnegative=bool((table >= 0).all()),
            risky=not np.isfinite(table).all(),
        )
        key = (table.shape, timed, hash(table.tobytes()))
        return self.known.setdefault(key, Formula("table", traits, table=table))

    def apply(self, operation: str, *arguments: Formula, asset: int | None = None) -> Formula:
        key = (operation, asset, *arguments)
        if key not in self.known:
            self.known[key] = self._new(operation, arguments, asset)
        return self.known[key]

    def _new(self, operation: str, arguments: tuple[Formula, ...], asset: int | None) -> Formula:
        reads = frozenset[str]().union(*(each.reads for each in arguments))
        depth = 1 + max(each.depth for each in arguments)
        if operation == "bonds":  # their prices, given a table of their maturities
            traits = Traits(arguments[0].traits.width, continuous=True, nonnegative=True)
            return Formula(operation, traits, arguments, depth=depth)
        traits = _traits(operation, arguments)
        formula = Formula(operation, traits, arguments, asset, reads=reads, depth=depth)
        if all(each.table is not None for each in arguments):
            with np.errstate(all="ignore"):
                table = formula.of(np, *(each.table for each in arguments))
            return self.constant(table, traits.timed)
        return self._quicker(operation, *arguments) or formula

    def _quicker(self, operation: str, first: Formula, *others: Formula) -> Formula | None:
        """An equal formula that takes fewer passes over the assets, if one is known."""
        factor = others[0] if others and _is_fixed(others[0]) else None
        if operation == "divide" and factor and _is_positive(factor):
            return self.apply("multiply", first, self.apply("divide", self.constant(1), factor))
        if operation == "multiply" and _is_fixed(first) and others[0].table is None:
            return self.apply("multiply", others[0], first)
        if first.operation != "multiply" or not _is_fixed(scale := first.arguments[1]):
            return None
        inner = first.arguments[0]
        if operation == "multiply" and factor:
            return self.apply("multiply", inner, self.apply("multiply", scale, factor))
        if operation in ("min", "max") and inner.operation == "exp" and _is_positive(scale):
            largest = self.apply("max", scale)
            shifts, logs = (
                self.apply("log", self.apply("divide", scale, largest)),
                inner.arguments[0],
            )
            if shifts.table is not None and shifts.table.any():
                logs = self.apply("add", logs, shifts)
            return self.apply("multiply", self.apply("exp", self.apply(operation, logs)), largest)
        return None

    def compare(self, symbol: str, left: Formula, right: Formula) -> Formula:
        """1 where `left symbol right` holds, and 0 elsewhere. It is NaN if either side is."""
        flipped = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
        if left.table is not None and right.table is None:
            symbol, left, right = flipped.get(symbol, symbol), right, left
        both, slack = left.traits.either(right.traits), self.constant(0)
        if left.table is None:
            slack = self.apply("multiply", self.apply("abs", right), self.constant(SINGLE_TIE))
        if both.timed and not both.continuous:
            tie = SAME_TIME if left.table is not None else SINGLE_TIE * self.horizon
            slack = self.apply("add", slack, self.constant(tie))
        low, high = (self.apply(move, right, slack) for move in ("subtract", "add"))
        if symbol in ("==", "!="):
            sides = self.apply("at_most", low, left), self.apply("at_most", left, high)
            holds = self.apply("multiply", *sides)
            holds = holds if symbol == "==" else self.negate(holds)
        else:
            edge = low if symbol in ("<", ">=") else high
            order = (left, edge) if symbol.startswith("<") else (edge, left)
            holds = self.apply("at_most" if symbol.endswith("=") else "less", *order)
        return self._failing_with(self._failing_with(holds, left), right)

    def choose(self, condition: Formula, then: Formula, otherwise: Formula) -> Formula:
        return self._failing_with(self.apply("where", condition, then, otherwise), condition)

    def negate(self, value: Formula) -> Formula:
        return self.choose(value, self.constant(0), self.constant(1))

    def both(self, first: Formula, second: Formula) -> Formula:
        """Python's `and`."""
        if first.traits.boolean and second.traits.boolean:
            return self.apply("multiply", first, second)
        return self.choose(first, second, first)

    def either(self, first: Formula, second: Formula) -> Formula:
        """Python's `or`."""
        if first.traits.boolean and second.traits.boolean:
            return self.apply("maximum", first, second)
        return self.choose(first, first, second)

    def _failing_with(self, value: Formula, other: Formula) -> Formula:
        """The value, or NaN where the other is not finite: a condition must not hide that."""
        if not other.traits.risky:
            return value
        return self.apply("add", value, self.apply("subtract", other, other))


def _is_fixed(formula: Formula) -> bool:
    """Whether it is the same on every path, and of a size that single precision holds well."""
    return formula.table is not None and bool((abs(formula.table) < 1e15).all())


def _is_positive(formula: Formula) -> bool:
    return formula.table is not None and bool((formula.table > 1e-15).all())


def _traits(operation: str, arguments: tuple[Formula, ...]) -> Traits:
    each = [argument.traits for argument in arguments]
    traits = each[0].either(each[-1])
    if operation == "where":
        return replace(each[1].either(each[2]), width=max(one.width for one in each))
    if operation in COMPARISONS:
        return Traits(traits.width, boolean=True, nonnegative=True)
    if operation in (*REDUCTIONS, "asset"):
        traits = replace(traits, width=1)
    if operation == "maximum":
        traits = replace(traits, nonnegative=each[0].nonnegative or each[1].nonnegative)
    if operation in ("multiply", "minimum", "maximum", "min", "max", "asset"):
        return traits
    price = operation == "exp" and not arguments[0].reads and _is_log_price(arguments[0])
    return replace(
        traits,
        boolean=False,
        nonnegative=operation in ("abs", "exp", "sqrt")
        or (traits.nonnegative and operation not in ("subtract", "log")),
        risky=traits.risky
        or (operation in ("divide", "power", "exp", "log", "sqrt") and not price),
    )


def _is_log_price(formula: Formula) -> bool:
    """Whether it is one that `Algebra` made from the prices, whose exponential is safe."""
    if formula.operation in ("min", "max", "add"):
        return _is_log_price(formula.arguments[0])
    return formula.operation == "log_prices"
