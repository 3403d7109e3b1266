"""The contract that a term sheet describes."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from qrl.config.options import OptionConfig
from qrl.contracts.cash_dividends import ex_dividend
from qrl.contracts.formula_values import Tables, Values
from qrl.contracts.path_dependent import ENDED, PAID, PathDependent, PathObservation
from qrl.contracts.protocol import Dates, Timeline, date_by_date
from qrl.contracts.sheet_inputs import SheetInputs
from qrl.numerics.bridge import cosine_basis
from qrl.simulators.protocol import RateSimulator, Simulator, double
from qrl.simulators.state import State
from qrl.term_sheets.formulas import COMPARISONS
from qrl.term_sheets.sheet import Event, TermSheet
from qrl.term_sheets.steps import SheetDates

MOST_FLAGS = 2  # that get a spline for each of their cases; with more, the rare cases starve


@dataclass
class Ledger:
    """A contract's own state on some paths. Each part has a last axis, as a formula's value has."""

    memory: dict[str, Tensor]
    paid: Tensor  # to the holder since the step began, discounted to today
    ended: Tensor  # 0, or one more than the place of its ending in `SheetContract.endings`
    journal: list[tuple[Event, Tensor]] | None = None  # the payments of one path, if wanted
    alive: Tensor = field(init=False)  # 1 or 0

    def __post_init__(self) -> None:
        self.alive = (self.ended == 0).to(self.paid.dtype)


class SheetContract(PathDependent):
    """It works in currency, and shows amounts in a `unit` of about the size of its cash flows."""

    def __init__(
        self,
        config: OptionConfig,
        market: Simulator,
        sheet: TermSheet,
        dates: SheetDates,
        shaping: bool,
    ) -> None:
        device = market.initial.packed.device
        super().__init__(config, market, Timeline.of([dates.schedule(sheet)], [1], device), shaping)
        self.sheet, self.dates, self.tables = sheet, dates, Tables(sheet, device)
        self.price_unit = sheet.price_unit
        self.side, self.deviation = sheet.side, self.widest.double().sqrt()
        paid = [event.value.formula for event in (*sheet.flows, *sheet.ends, *sheet.rights)]
        self.only_gains = sheet.side > 0 and all(each.traits.nonnegative for each in paid)

        # A step's first noises set its whole move, and later ones ever finer detail of its path.
        self.all_times = double(dates.times, device)[:, None]
        self.all_dt = self.all_times.diff(dim=0)
        self.bases = [cosine_basis(self.all_dt[a:b, 0]).float() for a, b in pairwise(dates.stops)]
        self.parts, self.drivers = max(map(len, self.bases)), market.noises
        self.first_noises = market.noises  # a finer scheme's come after all of these
        if market.assets == 1:
            self.drivers = min(market.noises * self.parts, 2)

        own = [dates.own[stop] for stop in dates.stops]
        self.date_at = torch.tensor([date or 0 for date in own], device=device)[:, None]
        self.rights = [
            (right, torch.tensor([at is not None and right.dates[at] for at in own], device=device))
            for right in sheet.rights
        ]
        # Each date and entry by which the contract can end by itself.
        self.endings = [(int(at), end) for end in sheet.ends for at in end.dates.nonzero()[0]]
        self.codes = {(at, end.name): code for code, (at, end) in enumerate(self.endings, 1)}

        self.jumps = [each for each in sheet.parts if each.operation in COMPARISONS]
        self.smooth = not any(
            side.traits.continuous for each in self.jumps for side in each.arguments
        )

        self.careful = True  # the pilot paths check every formula, and later ones the risky alone
        self._lay_out_state()
        pilot = self.pilot_paths()
        self.described = SheetInputs(self, pilot)
        only_flags = all(each.traits.boolean for each in sheet.memory.values())
        if (
            (self.factors == 1 or market.one_factor)
            and only_flags
            and len(sheet.memory) <= MOST_FLAGS
        ):
            self.flags = list(self.initial.names[self.factors - 1 : -2])
        self.calibrate(pilot)
        self.count_in(self.typical_amount or 1.0)
        self.careful = False

    def _lay_out_state(self) -> None:
        """Sets today's state, which is after today's memory, flows and ends."""
        today = self.market.initial
        self.factors, self.columns, names = today.packed.shape[-1], dict[str, slice](), list[str]()
        for name, formula in self.sheet.memory.items():
            first, width = self.factors + len(names), formula.traits.width
            self.columns[name] = slice(first, first + width)
            names += [f"(memory) {name}[{asset}]" for asset in range(width)]
        ledger = self.begin()
        self.paid_today, ledger.paid = float(ledger.paid), torch.zeros_like(ledger.paid)
        self.initial = State(self._packed(today, ledger), (*today.names, *names, PAID, ENDED))

    def begin(self, journal: list[tuple[Event, Tensor]] | None = None) -> Ledger:
        """The ledger after today's memory, flows and ends, in double precision."""
        zero = self.all_times.new_zeros(1, 1)
        starts = {name: double(start, zero.device) for name, start in self.sheet.starts.items()}
        self.settle(0, zero[0], self.market.initial, ledger := Ledger(starts, zero, zero, journal))
        return ledger

    @property
    def noises(self) -> int:
        return self.market.noises * self.parts

    @property
    def cost(self) -> int:
        dates = (len(self.all_times) - 1) / self.steps
        each = self.market.work
        return round((24 if self.flags is None else 8) + dates * (2 + each))

    def _memory(self, state: Tensor) -> dict[str, Tensor]:
        return {name: state[..., columns] for name, columns in self.columns.items()}

    def values(self, t: Dates, state: Tensor) -> Values:
        prices = state[..., : self.market.assets]
        return Values(
            self.tables,
            self.date_at[t],
            prices,
            self._memory(state),
            self._bonds(self.initial.like(state)),
        )

    def values_on(self, date: int, market: State, ledger: Ledger) -> Values:
        """On one of the sheet's own dates. Memory that it updates is updated in the ledger."""
        return Values(self.tables, date, market.log_prices, ledger.memory, self._bonds(market))

    def _bonds(self, state: State) -> Callable[[Tensor, Tensor], Tensor] | None:
        market = self.market
        return partial(market.bonds, state=state) if isinstance(market, RateSimulator) else None

    def _packed(self, market: State, ledger: Ledger) -> Tensor:
        """Each part lies together in memory, which is what sums over a few assets need."""
        shape = market.packed.shape[:-1]
        packed = market.packed.new_empty(self.factors + self._own_columns, *shape).movedim(0, -1)
        packed[..., : self.factors] = market.packed
        for name, columns in self.columns.items():
            packed[..., columns] = ledger.memory[name]
        packed[..., -2:-1], packed[..., -1:] = ledger.paid, ledger.ended
        return packed

    @property
    def _own_columns(self) -> int:
        return sum(each.traits.width for each in self.sheet.memory.values()) + 2

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        return state.like(date_by_date(self._step, t, state.packed, noise, self.steps))

    def arrive(self, t: int, before: Tensor, moved: Tensor) -> Tensor:
        """The state at date t, where a step is one date and the market is that of `moved`."""
        market, ledger = self.market.initial.like(moved[..., : self.factors]), self._ledger(before)
        if (date := self.dates.own[t]) is not None:
            self.settle(date, self.all_times[t], market, ledger)
        return self._packed(market, ledger)

    def _ledger(self, state: Tensor) -> Ledger:
        return Ledger(self._memory(state), torch.zeros_like(state[..., -1:]), state[..., -1:])

    def _step(self, t: int, state: Tensor, noise: Tensor) -> Tensor:
        ledger = self._ledger(state)
        ((_, market),) = deque(self.through(t, state, noise, ledger), maxlen=1)
        return self._packed(market, ledger)

    def through(
        self, t: int, state: Tensor, noise: Tensor, ledger: Ledger
    ) -> Iterator[tuple[int, State]]:
        """Takes the ledger through step t. Yields each date's place, and the market on it."""
        factors = state[..., : self.factors].movedim(-1, 0).contiguous().movedim(0, -1)
        market, dates = self.market.initial.like(factors), self.dates
        for at, shocks in enumerate(self._dated_noise(t, noise), dates.stops[t]):
            if dates.cash[at]:
                market = ex_dividend(market, dates.cash[at] / self.sheet.price_unit)
            market = self.market.step(self.all_times[at], self.all_dt[at], market, shocks)
            if (date := dates.own[at + 1]) is not None:
                self.settle(date, self.all_times[at + 1], market, ledger)
            yield at + 1, market

    def _dated_noise(self, t: int, noise: Tensor) -> Tensor:
        """From a step's noise to the market's on each of its dates, along a new first axis."""
        if self.parts == 1:
            return noise[None]
        basis, shape, rows = self.bases[t], noise.shape[:-1], noise.movedim(-1, 0)
        first = self.parts * self.first_noises
        by_date = rows[:first].unflatten(0, (self.parts, -1))
        if len(rows) > first:
            by_date = torch.cat([by_date, rows[first:].unflatten(0, (self.parts, -1))], 1)
        dated = basis @ by_date[: len(basis)].reshape(len(basis), -1)
        return dated.view(len(basis), -1, *shape).movedim(1, -1)

    def settle(self, date: int, time: Tensor, market: State, ledger: Ledger) -> None:
        """What happens on one of the sheet's dates before any decision: memory, flows and ends."""
        sheet, careful = self.sheet, self.careful
        values = self.values_on(date, market, ledger)

        def pay(event: Event, paths: Tensor) -> None:
            amount = values.where(event.value, paths, careful) * paths
            discount = self.market.discount(time, market).to(amount.dtype)[..., None]
            ledger.paid = torch.addcmul(ledger.paid, amount, discount)
            if ledger.journal is not None and paths.any():
                ledger.journal.append((event, amount))

        for event in sheet.updates:
            if event.dates[date]:
                values.remember(event.name, values.where(event.value, ledger.alive, careful))
        for event in sheet.flows:
            if event.dates[date]:
                pay(event, ledger.alive)
        for event in sheet.ends:
            if event.dates[date]:
                ending = ledger.alive
                if event.condition:
                    holds = values.where(event.condition, ending, careful)
                    ending = ending * (
                        holds if event.condition.formula.traits.boolean else holds != 0
                    )
                pay(event, ending)
                ledger.ended = torch.add(ledger.ended, ending, alpha=self.codes[date, event.name])
                ledger.alive = ledger.alive - ending

    def on_exercise(self, obs: PathObservation[Self]) -> tuple[Tensor, Tensor | None]:
        """The best of the rights that apply. On the last date, one is used only for a gain."""
        values, best = self.values_of(obs), None
        for right, dates in self.rights:
            allowed = (dates[:, None][obs.t] & obs.alive)[..., None]
            if right.condition:
                allowed = allowed & (values.where(right.condition, allowed, self.careful) != 0)
            pays = values.where(right.value, allowed, self.careful)
            gain = torch.where(allowed, pays if self.side > 0 else -pays, -torch.inf)[..., 0]
            best = gain if best is None else best.maximum(gain)
        if best is None:
            return torch.zeros_like(obs[PAID]), torch.zeros_like(obs.alive)
        allowed = best > -torch.inf
        best = best.nan_to_num_(neginf=0).maximum(torch.where(obs.last, 0, -torch.inf))
        return best if self.side > 0 else best.neg_(), allowed

    def values_of(self, obs: PathObservation[Self]) -> Values:
        """The formulas' values at these states, which their parts share."""
        if obs.scratch is None:
            obs.scratch = self.values(obs.t, obs.state)
        assert isinstance(obs.scratch, Values)
        return obs.scratch

    def inputs(self, obs: PathObservation[Self]) -> list[Tensor]:
        return self.described(self.values_of(obs), obs.named, obs.t)

    def smooth_within(self, step: Tensor) -> Tensor:
        """Near a barrier, the value bends over the move to the first date, not the first step."""
        least = step * (self.all_dt[0] / self.dt[0].clamp_min(1e-12)).sqrt().clamp(0.05, 1)
        while step > least:
            values = self.values(1, self.initial.shifted(4 * torch.stack([-step, step])).packed)
            if all((values(test) == values(test)[:1]).all() for test in self.jumps):
                break
            step = step / 1.5
        return step.maximum(least)
