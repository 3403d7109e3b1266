"""From the text of an expression to its formula. Python parses it, and nothing ever runs it."""

import ast
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from itertools import pairwise

from qrl.errors import BadInput
from qrl.term_sheets.entries import Entry, unknown
from qrl.term_sheets.formulas import Algebra, Formula
from qrl.term_sheets.rates import RATE_FUNCTIONS, of_rates

LONGEST = 5000  # characters of one expression
DEEPEST = 100  # operations inside one another, counted through any lets
MOST_OPERATIONS = 20_000  # in a whole sheet

ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
FUNCTIONS = ("abs", "exp", "log", "sqrt", "min", "max", "mean", "sum")
HINTS = {
    "^": "Write a power as **.",
    "%": "Write a percentage as a fraction, such as 0.7.",
    ",": "Write a number with a decimal point, and with no comma in it.",
    "&": "Write and, or and not as words.",
    "|": "Write and, or and not as words.",
}


class Compiler:
    """`names` are the formulas that an expression may name, and `lets` the entries that it may.

    `barred` says why each of the sheet's other names means nothing in this place.
    """

    def __init__(
        self,
        algebra: Algebra,
        assets: int,
        names: Mapping[str, Formula],
        lets: Mapping[str, Entry],
        barred: Mapping[str, str],
    ) -> None:
        self.algebra, self.assets, self.names = algebra, assets, dict(names)
        self.lets, self.barred = lets, barred
        self._open: list[str] = []  # the lets that are being compiled, the outermost first
        self._depth = 0
        self.rates = False  # whether the market is a model of interest rates
        self.provisional = False  # whether some memory may yet turn out to have a number an asset

    def __call__(self, entry: Entry) -> Formula:
        if len(text := entry.text) > LONGEST:
            raise entry.refusal(f"an expression has at most {LONGEST:,} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if not isinstance(error, SyntaxError) or "nested" in error.msg:
                raise _too_deep(entry) from None
            cause = error.msg.partition(". ")[0].rstrip("?")
            raise entry.refusal(f"bad syntax in '{text[:60]}': {cause}.{_hint(text)}") from None
        formula = self._formula(tree.body, entry)
        if formula.depth > 3 * DEEPEST:
            raise _too_deep(entry)
        return formula

    def let(self, name: str) -> Formula:
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise self.lets[name].refusal(f"these lets form a cycle: {cycle}.")
        if name not in self.names:
            self._open.append(name)
            self.names[name] = self(self.lets[name])
            self._open.pop()
        return self.names[name]

    def _formula(self, node: ast.expr, entry: Entry) -> Formula:
        self._depth += 1
        if self._depth > DEEPEST:
            raise _too_deep(entry)
        if len(self.algebra.known) > MOST_OPERATIONS:
            raise entry.refusal(f"a sheet has at most {MOST_OPERATIONS:,} operations.")
        formula = self._built(node, entry, lambda inner: self._formula(inner, entry))
        self._depth -= 1
        return formula

    def _built(self, node: ast.expr, entry: Entry, of: Callable[[ast.expr], Formula]) -> Formula:
        algebra = self.algebra
        match node:
            case ast.Constant(value=int() | float() as number):
                if not abs(number) < 1e38:
                    raise entry.refusal("a number must be less than 1e38.")
                return algebra.constant(float(number))
            case ast.Name(id=name):
                return self._named(name, entry)
            case ast.BinOp(op=operator) if type(operator) in ARITHMETIC:
                return algebra.apply(ARITHMETIC[type(operator)], of(node.left), of(node.right))
            case ast.UnaryOp(op=ast.UAdd()):
                return of(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return algebra.apply("multiply", of(node.operand), algebra.constant(-1))
            case ast.UnaryOp(op=ast.Not()):
                return algebra.negate(of(node.operand))
            case ast.BoolOp(op=operator):
                join = algebra.both if isinstance(operator, ast.And) else algebra.either
                return reduce(join, map(of, node.values))
            case ast.Compare(ops=operators) if all(type(each) in SYMBOLS for each in operators):
                sides = pairwise(map(of, [node.left, *node.comparators]))
                links = (
                    algebra.compare(SYMBOLS[type(operator)], *pair)
                    for operator, pair in zip(operators, sides, strict=True)
                )
                return reduce(algebra.both, links)
            case ast.IfExp():
                return algebra.choose(of(node.test), of(node.body), of(node.orelse))
            case ast.Subscript() if not isinstance(node.slice, ast.Slice | ast.Tuple):
                return self._one_asset(of(node.value), of(node.slice), node, entry)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name in RATE_FUNCTIONS and self.rates and "t" in self.names:
                    return of_rates(
                        self.algebra, name, self.names["t"], [*map(of, node.args)], entry
                    )
                _refuse_unknown_function(name, entry, self.rates)
                return self._called(name, [*map(of, node.args)], entry)
        written = ast.get_source_segment(entry.text, node) or ""
        raise entry.refusal(
            f"'{written[:60]}' is not allowed.{_hint(written)} An expression has numbers, names, "
            f"+ - * / **, comparisons, and, or, not, if and else, and {', '.join(FUNCTIONS)}."
        )

    def _named(self, name: str, entry: Entry) -> Formula:
        if name in self.lets:
            return self.let(name)
        if name in self.names:
            return self.names[name]
        if name in ("true", "false"):
            return self.algebra.constant(name == "true")
        known: Collection[str] = dict.fromkeys([*self.names, *self.lets])
        raise entry.refusal(self.barred.get(name) or unknown("name", name, known))

    def _one_asset(self, values: Formula, index: Formula, node: ast.expr, entry: Entry) -> Formula:
        written = ast.unparse(node)[:60]
        if values.traits.width < self.assets:
            if self.provisional:
                return values
            raise entry.refusal(f"{written} picks an asset from what is already one number.")
        if index.table is None or index.table.size > 1:
            raise entry.refusal(f"the index in {written} must be a fixed whole number.")
        if (asset := index.table.item()) not in range(self.assets):
            raise entry.refusal(
                f"{written} is out of range: there {_count(self.assets)}, so an index is a whole "
                f"number from 0 to {self.assets - 1}. simulator.assets sets how many there are."
            )
        return self.algebra.apply("asset", values, asset=int(asset))

    def _called(self, name: str, arguments: list[Formula], entry: Entry) -> Formula:
        algebra, several = self.algebra, name in ("min", "max")
        if several and len(arguments) > 1:
            pair = "minimum" if name == "min" else "maximum"
            return reduce(lambda a, b: algebra.apply(pair, a, b), arguments)
        if len(arguments) != 1:
            takes = "one argument or more" if several else "one argument"
            raise entry.refusal(f"{name} takes {takes}, not {len(arguments)}.")
        (value,) = arguments
        if name in ("abs", "exp", "log", "sqrt"):
            return algebra.apply(name, value)
        if value.traits.width == 1:
            if name == "sum" and self.assets > 1 and not self.provisional:
                raise entry.refusal("sum adds across the assets, but was given one number.")
            return value
        if name == "mean":
            total = algebra.apply("sum", value)
            return algebra.apply("divide", total, algebra.constant(self.assets))
        return algebra.apply(name, value)


def _refuse_unknown_function(name: str, entry: Entry, rates: bool) -> None:
    if name in RATE_FUNCTIONS and rates:
        raise entry.refusal(f"{name} varies, so it cannot be used here.")
    if name in RATE_FUNCTIONS:
        raise entry.refusal(
            f"{name} needs a model of interest rates: simulator=hull_white or simulator=lmm."
        )
    if name not in FUNCTIONS:
        raise entry.refusal(unknown("function", name, FUNCTIONS + RATE_FUNCTIONS * rates))


def _count(assets: int) -> str:
    return "is one asset" if assets == 1 else f"are {assets} assets"


def _hint(text: str) -> str:
    found = [
        hint for mark, hint in HINTS.items() if mark in text and (mark != "," or "(" not in text)
    ]
    return f" {found[0]}" if found else ""


def _too_deep(entry: Entry) -> BadInput:
    return entry.refusal(f"it is nested more than {DEEPEST} deep, which is the limit.")
