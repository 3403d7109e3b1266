"""What qrl understood of a term sheet: its dates, and its cash flows along two paths."""

from typing import cast

import torch
from torch import Tensor

from qrl.config.fields import spell
from qrl.config.job import JobConfig
from qrl.contracts.term_sheet import Ledger, SheetContract
from qrl.problems.exercise.env import ExerciseEnv
from qrl.problems.exercise.schema import ExerciseProblem
from qrl.reports.table import Cell, Column, Table
from qrl.runs.build import stream
from qrl.simulators.protocol import RateSimulator
from qrl.simulators.state import State
from qrl.term_sheets.sheet import Event, TermSheet

PATHS, NUMBERS = 50, 2**22  # that the two are picked from, and the most that those may hold
MOST_ROWS = 40  # of a path's table, on which nothing is paid and no flag changes
MOST_TIMES, MOST_COLUMNS = 13, 4


@torch.inference_mode()
def preview(config: JobConfig) -> list[Table]:
    env = ExerciseEnv.build(cast(ExerciseProblem, config.problem), device := torch.device("cpu"))
    contract = env.contract
    assert isinstance(contract, SheetContract)
    paths = max(min(PATHS, NUMBERS // (env.steps * env.noises)), 2)
    states, noise = env.walk(0, env.steps, env.start(paths), stream(config.seed, "preview", device))
    order = env.named(states[1:]).log_prices.mean((0, 2)).argsort().tolist()
    picked = {"falling": order[paths // 25], "rising": order[-1 - paths // 5]}
    return [
        _entries(contract.sheet),
        *(_path(contract, kind, noise[:, at, None]) for kind, at in picked.items()),
    ]


def _entries(sheet: TermSheet) -> Table:
    rows: list[list[Cell]] = []
    for event in sheet.events:
        times = [f"{sheet.times[date]:.4g}" for date in event.dates.nonzero()[0]]
        listed = times if len(times) <= MOST_TIMES else [*times[:3], "...", *times[-2:]]
        says = event.value.entry.text
        says = f"{event.name} = {says}" if event in sheet.updates else f"pays {says}"
        if event.condition:
            says = f"if {event.condition.entry.text}: {says}"
        rows.append([_label(sheet, event), len(times), ", ".join(listed), says])
    terms = ", ".join(f"{name}={spell(value)}" for name, value in sheet.terms.items())
    starts = ", ".join(
        f"{name}={spell(_numbers(start[0].tolist()))}" for name, start in sheet.starts.items()
    )
    notes = [
        f"Terms: {terms or 'none'}.",
        *[f"Memory starts at {starts}."] * bool(starts),
        *[f"{sheet.passed} of its dates are before as_of, and left out."] * bool(sheet.passed),
        "On each date the order is memory, flows, ends, rights. The holder receives every payment.",
    ]
    columns = [Column("entry"), Column("dates", ",.0f"), Column("in years"), Column("what it does")]
    title = f"{sheet.source.contract}: what happens up to t = {sheet.times[-1]:.4g}"
    return Table(title, columns, rows, notes)


def _label(sheet: TermSheet, event: Event) -> str:
    if event in sheet.rights:
        return f"{event.name}, {'holder' if sheet.side > 0 else 'issuer'}"
    return f"memory.{event.name}" if event in sheet.updates else event.name


def _numbers(values: list[float]) -> float | list[float]:
    rounded = [float(f"{value:.5g}") for value in values]
    return rounded if len(rounded) > 1 else rounded[0]


def _path(contract: SheetContract, kind: str, noise: Tensor) -> Table:
    """No right is used, so that the path shows all that could follow."""
    sheet = contract.sheet
    lets = {
        name: each
        for name, each in sheet.lets.items()
        if each.table is None and each.traits.width == 1
    }
    shown = dict(list(lets.items())[:MOST_COLUMNS]) | dict(
        list(sheet.memory.items())[:MOST_COLUMNS]
    )
    flags = [name for name, each in shown.items() if each.traits.boolean]
    rows: list[tuple[bool, list[Cell]]] = []  # each with whether something happened in it
    before: dict[str, Cell] = {}

    def note(date: int, market: State, ledger: Ledger) -> None:
        values = contract.values_on(date, market, ledger)
        prices = (market.log_prices[0].exp() * sheet.price_unit).tolist()
        if isinstance(model := contract.market, RateSimulator):
            prices = model.short_rate(contract.tables.times[date], market).tolist()
        cells = {name: _cell(values(each).flatten().tolist()) for name, each in shown.items()}
        paid = [(event, float(amount)) for event, amount in ledger.journal or ()]
        offers = [
            float(values(right.value.formula))
            for right in sheet.rights
            if right.dates[date]
            and ledger.alive
            and (not right.condition or values(right.condition.formula))
        ]
        offer = (max if sheet.side > 0 else min)(offers, default=None)
        total = sum(amount for _, amount in paid) if paid else None
        by = ", ".join(event.name for event, _ in paid) or None
        turned = any(before.get(name) != cells[name] for name in flags)
        if paid or turned or offers or date in (0, len(sheet.times) - 1) or not sheet.rights:
            row = [sheet.times[date], _cell(prices), *cells.values(), total, by, offer]
            rows.append((bool(paid or turned), row))
        before.update(cells)
        ledger.journal = []

    market, ledger = contract.market.initial, contract.begin(journal=[])
    note(0, market, ledger)
    for t, step_noise in enumerate(noise):
        for at, market in contract.through(t, market.packed.float(), step_noise, ledger):  # noqa: B020
            if (date := contract.dates.own[at]) is not None and (ledger.alive or ledger.journal):
                note(date, market, ledger)
    every = -(-len(rows) // MOST_ROWS)
    kept = [
        row
        for at, (eventful, row) in enumerate(rows, 1)
        if eventful or at % every == 1 % every or at == len(rows)
    ]
    level = "short rate" if isinstance(contract.market, RateSimulator) else "S"
    columns = [Column("t", ".4g"), *(Column(name, ".5g") for name in (level, *shown))]
    columns += [Column("paid", ",.6g"), Column("by"), Column("the right would pay", ",.6g")]
    notes = [f"Of the dates on which nothing is paid, one in {every} is shown."] * (every > 1)
    title = f"A {kind} path" + ", on which the right is never used" * bool(sheet.rights)
    return Table(title, columns, kept, notes).without_empty_columns()


def _cell(values: list[float]) -> Cell:
    if len(values) == 1:
        return values[0]
    return " ".join(f"{value:.5g}" for value in values[:MOST_COLUMNS]) + " ..." * (
        len(values) > MOST_COLUMNS
    )
