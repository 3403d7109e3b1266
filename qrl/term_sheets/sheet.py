"""A term sheet as qrl understands it: its dates, and the formulas of what happens on them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from qrl.config.curves import SAME_TIME
from qrl.config.fields import TermValue
from qrl.term_sheets.entries import Entry, unknown
from qrl.term_sheets.expressions import FUNCTIONS, Compiler
from qrl.term_sheets.formulas import Algebra, Formula, Table, Traits, parts_of
from qrl.term_sheets.schedules import MOST_DATES, Times
from qrl.term_sheets.source import SheetSource

SECTIONS = ("terms", "schedules", "let", "memory", "flows", "ends", "rights")
KEYS = {
    "memory": (("start", "when", "update"), ()),
    "flows": (("when", "pays"), ()),
    "ends": (("when", "pays"), ("if",)),
    "rights": (("who", "when", "pays"), ("if",)),
}
SIDES = {"holder": 1, "issuer": -1}
MOST_MEMORY = 2000  # numbers, counting one for each asset where it has that many


@dataclass(frozen=True)
class Expression:
    formula: Formula
    entry: Entry


@dataclass(frozen=True, eq=False)
class Event:
    """An entry of memory, flows, ends or rights."""

    name: str
    dates: NDArray[np.bool_]  # whether it applies on each of the sheet's dates
    value: Expression  # what it pays, or the memory's next value
    condition: Expression | None


@dataclass(frozen=True, eq=False)
class TermSheet:
    source: SheetSource
    terms: dict[str, TermValue]  # with any overrides, those of S0 and of the memory among them
    times: list[float]  # in years. The first is today, whether or not anything happens then.
    passed: int  # how many of its dates were left out, as they are before as_of
    price_unit: float  # that the log prices are counted in
    log_prices: Formula
    lets: dict[str, Formula]
    memory: dict[str, Formula]
    starts: dict[str, Table]  # of the memory, before today's own updates
    updates: list[Event]
    flows: list[Event]
    ends: list[Event]
    rights: list[Event]
    side: int  # 1 where the holder has the rights or nobody does, and -1 where the issuer does
    algebra: Algebra

    @cached_property
    def events(self) -> list[Event]:
        return [*self.updates, *self.flows, *self.ends, *self.rights]

    @cached_property
    def parts(self) -> list[Formula]:
        """Every formula that its events are made of, and that depends on the path."""
        used = (each for event in self.events for each in (event.value, event.condition) if each)
        return [each for each in parts_of(one.formula for one in used) if each.table is None]

    @cached_property
    def maturities(self) -> list[float]:
        """Of the bonds that it asks for, on the dates that it could."""
        tables = [each.arguments[0].table for each in self.parts if each.operation == "bonds"]
        return sorted(
            {time for table in tables if table is not None for time in table.ravel().tolist()}
        )

    @cached_property
    def decisions(self) -> NDArray[np.bool_]:
        """Whether some right applies on each date."""
        return np.any([np.zeros(len(self.times), bool), *(each.dates for each in self.rights)], 0)


@lru_cache(maxsize=8)
def read_sheet(source: SheetSource, spots: tuple[float, ...]) -> TermSheet:
    """The sheet on assets with these prices today or, with none, on a model of interest rates.

    Raises BadInput, with the line and the cause.
    """
    return _Reader(source, spots).sheet()


def term_names(source: SheetSource) -> list[str]:
    """What may be given as a term: the sheet's own, the initial levels, and the memory so far."""
    sections = Entry.root(source).keys((), SECTIONS)
    named = [sections[key].named() if key in sections else {} for key in ("terms", "memory")]
    return [*named[0], "S0", *named[1]]


class _Reader:
    def __init__(self, source: SheetSource, spots: tuple[float, ...]) -> None:
        self.source, self.spots, self.rates = source, spots or (1.0,), not spots
        self.assets = len(self.spots)
        self.root = Entry.root(source)
        sections = self.root.keys((), SECTIONS)
        named = {key: sections[key].named() if key in sections else {} for key in SECTIONS[:4]}
        self.lets, self.schedules = named["let"], named["schedules"]
        _refuse_clashes(named)
        listed = {key: sections[key].items() if key in sections else [] for key in SECTIONS[4:]}
        if not any(listed.values()):
            raise source.refusal("it pays nothing: a term sheet needs flows, ends or rights.")
        entries = {"memory": named["memory"]} | {
            key: {entry.label: entry for entry in items} for key, items in listed.items()
        }
        self.entries = {
            section: {name: entry.keys(*KEYS[section]) for name, entry in each.items()}
            for section, each in entries.items()
        }
        self.terms = self._terms(named["terms"])
        self.constants = {"S0": self.spots} | {
            name: value for name, value in self.terms.items() if name not in named["memory"]
        }

    def _terms(self, entries: dict[str, Entry]) -> dict[str, TermValue]:
        barred = dict.fromkeys(entries, "a term is a number. Work one out from others under let.")
        times, given = Times(self.root, Compiler(Algebra(0), 1, {}, {}, barred)), self.source.terms
        terms: dict[str, TermValue] = {}
        for name, entry in entries.items():
            if name in given:
                terms[name] = given[name]
            elif entry.is_list:
                terms[name] = tuple(map(times.number, entry.items(MOST_MEMORY)))
            else:
                terms[name] = times.number(entry)
        known = [*entries, "S0", *self.entries["memory"]]
        if strangers := [name for name in given if name not in known]:
            cause = unknown("term", strangers[0], known)
            raise self.source.refusal(cause, entry=f"terms.{strangers[0]}")
        terms |= given
        for name, value in terms.items():
            if isinstance(value, tuple) and len(value) != self.assets:
                cause = (
                    f"a list has one number for each asset, but this has {len(value)} and "
                    f"simulator.assets is {self.assets}."
                )
                if name in given:
                    raise self.source.refusal(cause, entry=f"terms.{name}")
                raise entries[name].refusal(cause)
        if np.min(terms.get("S0", 1)) <= 0:
            raise self.source.refusal("initial levels must be above 0.", entry="terms.S0")
        return terms

    def _compiler(self, algebra: Algebra, why: str = "", /, **names: Formula) -> Compiler:
        """`why` is said of any of S, t and the memory that is not among the names."""
        constants = {name: algebra.constant(value) for name, value in self.constants.items()}
        constants["S0"] = algebra.constant(np.broadcast_to(self.constants["S0"], self.assets))
        barred = {name: f"{name} {why}" for name in ("S", "t", *self.entries["memory"])}
        barred |= {
            name: f"{name} is a schedule, so it fits only `when`." for name in self.schedules
        }
        known = constants | names
        for name in ("S", "S0") if self.rates else ():
            known.pop(name, None)
            barred[name] = (
                f"{name} is a price, and this simulator is a model of interest rates. It gives "
                "bond(T), annuity(end, tenor) and swap_rate(end, tenor)."
            )
        compiler = Compiler(algebra, self.assets, known, self.lets, barred)
        compiler.rates = self.rates
        return compiler

    def sheet(self) -> TermSheet:
        reader = Times(
            self.root, self._compiler(Algebra(0), "varies, so no time can depend on it.")
        )
        whens = self._whens(reader)
        times = self._all_times(whens)
        starts, algebra, unit = self._starts(), Algebra(times[-1]), fmean(self.spots)
        log_prices = Formula("log_prices", Traits(self.assets, continuous=True))
        market = {
            "S": algebra.apply(
                "multiply", algebra.apply("exp", log_prices), algebra.constant(unit)
            ),
            "t": algebra.constant(times[:, None], timed=True),
        }
        compile, memory = self._with_memory(algebra, market, starts)

        def events(section: str) -> list[Event]:
            found = []
            for name, keys in self.entries[section].items():
                dates = np.zeros(len(times), bool)
                dates[
                    times.searchsorted(np.array(whens[keys["when"]]) + SAME_TIME, "right") - 1
                ] = 1
                if section == "memory":
                    value = Expression(compile(keys["update"]), keys["update"])
                else:
                    value = _one_number(compile, keys["pays"])
                condition = _one_number(compile, keys["if"]) if "if" in keys else None
                found.append(Event(name, dates, value, condition))
            return found

        return TermSheet(
            self.source,
            self.terms,
            times.tolist(),
            len(reader.passed),
            unit,
            log_prices,
            {name: compile.let(name) for name in self.lets},
            memory,
            starts,
            events("memory"),
            events("flows"),
            events("ends"),
            events("rights"),
            self._side(),
            algebra,
        )

    def _whens(self, reader: Times) -> dict[Entry, list[float]]:
        schedules = {name: reader.schedule(entry) for name, entry in self.schedules.items()}
        whens, numbers = {}, [*self.constants, *self.lets]
        for when in (keys["when"] for each in self.entries.values() for keys in each.values()):
            name = "" if when.is_list or when.is_mapping else when.text
            if name.isidentifier() and name not in (*schedules, *numbers, *reader.compile.barred):
                raise when.refusal(unknown("name", name, [*schedules, *numbers]))
            whens[when] = schedules[name] if name in schedules else reader.schedule(when)
        return whens

    def _all_times(self, whens: dict[Entry, list[float]]) -> NDArray[np.float64]:
        times = np.unique(np.concatenate([[0.0], *whens.values()]))
        times = times[np.diff(times, prepend=-1) > SAME_TIME]
        if len(times) == 1:
            raise self.source.refusal("it has no date after today.")
        if len(times) - 1 > MOST_DATES:
            raise self.source.refusal(
                f"it has {len(times) - 1:,} dates, and the limit is {MOST_DATES:,}."
            )
        return times

    def _starts(self) -> dict[str, Table]:
        algebra, starts = Algebra(0), dict[str, Table]()
        known = {"S": algebra.constant(self.spots), "t": algebra.constant(0, timed=True)}
        for name, keys in self.entries["memory"].items():
            compile = self._compiler(algebra, "has no value yet: put it above this one.", **known)
            start = compile(keys["start"])
            if name in self.terms:
                start = algebra.constant(self.terms[name])
            if start.table is None:
                raise keys["start"].refusal("it cannot depend on the rates: give a number.")
            if start.traits.risky:
                raise keys["start"].refusal("it is NaN or infinite.")
            known[name], starts[name] = start, start.table
        return starts

    def _with_memory(
        self, algebra: Algebra, market: dict[str, Formula], starts: dict[str, Table]
    ) -> tuple[Compiler, dict[str, Formula]]:
        """Memory has the traits of its start and of its update, which may read it in turn."""
        traits = {name: algebra.constant(start).traits for name, start in starts.items()}
        shared = dict(algebra.known)
        while True:
            memory = {
                name: Formula("memory", own, detail=name, reads=frozenset([name]))
                for name, own in traits.items()
            }
            algebra.known = dict(shared)
            compile = self._compiler(algebra, **market, **memory)
            compile.provisional = True
            wider = {
                name: replace(traits[name].either(compile(keys["update"]).traits), risky=False)
                for name, keys in self.entries["memory"].items()
            }
            if sum(each.width for each in wider.values()) > MOST_MEMORY:
                raise self.source.refusal(f"its memory holds over {MOST_MEMORY:,} numbers.")
            if wider == traits:
                return self._compiler(algebra, **market, **memory), memory
            traits = wider

    def _side(self) -> int:
        sides = set()
        for keys in self.entries["rights"].values():
            if (who := keys["who"].text.casefold()) not in SIDES:
                raise keys["who"].refusal(f"who must be holder or issuer, not {who[:40]}.")
            sides.add(SIDES[who])
            if len(sides) > 1:
                raise keys["who"].refusal(
                    "the holder and the issuer both have rights, and qrl prices those of one side."
                )
        return sides.pop() if sides else 1


def _one_number(compile: Compiler, entry: Entry) -> Expression:
    formula = compile(entry)
    if formula.traits.width > 1:
        raise entry.refusal(
            f"it is still one number for each of the {formula.traits.width} assets. Reduce it to "
            "one with min, max, mean or sum, or pick an asset as in S[0]."
        )
    return Expression(formula, entry)


def _refuse_clashes(named: dict[str, dict[str, Entry]]) -> None:
    taken = dict.fromkeys(("S", "S0", "t", *FUNCTIONS), "a name of the language's own")
    for section, entries in named.items():
        for name, entry in entries.items():
            if name in taken and (section, name) != ("terms", "S0"):
                raise entry.refusal(f"{name} is already {taken[name]}.")
            taken[name] = f"named under {section}"
