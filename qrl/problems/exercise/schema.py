"""The keys of env=american."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

from qrl.config.curves import SAME_TIME, refuse_disorder
from qrl.config.envs import MOST_STEPS
from qrl.config.fields import Choice, Number, checked, choice, number
from qrl.config.job import Problem
from qrl.config.options import (
    LARGEST_MONEYNESS,
    PAYOFFS,
    OptionConfig,
    Schedule,
    refuse_past_limits,
)
from qrl.config.simulators import Market
from qrl.errors import BadInput
from qrl.problems.exercise.continuous_dates import sharp_turns, steps_for_drift
from qrl.term_sheets.sheet import TermSheet, read_sheet
from qrl.term_sheets.source import SHEET_AGENT, SheetSource, SourceKey
from qrl.term_sheets.steps import SheetDates

DEFAULT_MATURITY, LONGEST_MATURITY = 1.0, 100

Style = Literal["dates", "european", "continuous"]


class ExerciseDates:
    """Checks a rising list of times, of which the first may be today."""

    def read(self, key: str, value: object) -> tuple[float, ...]:
        listed = value if isinstance(value, list | tuple) else [value]
        times = [Number(0, LONGEST_MATURITY).read(f"each of {key}", time) for time in listed]
        refuse_disorder(key, times)
        later = [time for time in times if time > SAME_TIME]
        if not 0 < len(later) <= MOST_STEPS:
            raise BadInput(
                f"{key} must hold from 1 to {MOST_STEPS:,} dates after today, not {len(later):,}."
            )
        return tuple(later) if len(later) == len(times) else (0.0, *later)


@dataclass(frozen=True)
class ExerciseConfig(OptionConfig):
    extras = ("greeks", "book", "now", "contract")
    fixed = (*OptionConfig.fixed, "features")

    payoff: str = checked(Choice(PAYOFFS), optional=True)  # null under a term sheet
    maturity: float = number(0, LONGEST_MATURITY, optional=True)
    shaping: bool = choice(True, False)
    features: str | None = choice("engineered", "raw", optional=True)  # null is engineered
    exercise: Style = choice("dates", "continuous", "european")
    dates: tuple[float, ...] | None = checked(ExerciseDates(), optional=True)
    lockout: float | None = number(0, LONGEST_MATURITY, optional=True)
    sheet: SheetSource | None = checked(SourceKey(), optional=True)  # filled in from contract=

    def in_market(self, market: Market) -> "ExerciseConfig":
        if market.drift is not None:
            raise BadInput(
                "simulator.drift must be null with env=american: prices are risk-neutral, "
                "so they grow at simulator.rate less simulator.dividend."
            )
        if self.sheet:
            return SheetConfig(**vars(self)).on_sheet(market)
        Choice(PAYOFFS).read("env.payoff", self.payoff)
        if (assets := len(market.spots)) > 1 and not PAYOFFS[self.payoff].several:
            others = ", ".join(name for name, payoff in PAYOFFS.items() if payoff.several)
            raise BadInput(
                f"env.payoff={self.payoff} is on one asset. On {assets} it must be one of {others}."
            )
        if PAYOFFS[self.payoff].contract and (market.payouts or self.exercise == "continuous"):
            raise BadInput(
                f"env.payoff={self.payoff} is settled on its own dates, so it takes neither "
                "env.exercise=continuous nor simulator.cash_dividends."
            )
        contract = self._on_listed_dates(market, self.dates) if self.dates else self
        if contract.maturity is None:
            contract = replace(contract, maturity=DEFAULT_MATURITY)
        steps = max(50, math.ceil(round(50 * contract.maturity, 9)))
        contract = contract._filled(market, 1 if self.exercise == "european" else steps)
        if self.lockout:
            contract = replace(contract, lockout=market.nearest_date(self.lockout))
        if contract.locked_out(contract.maturity):
            raise BadInput(
                f"env.lockout={self.lockout:g} is past the maturity, {contract.maturity:g}, "
                "so the option could never be exercised."
            )
        if self.exercise == "continuous" and self.steps is None:
            needed = steps_for_drift(contract, market, contract.lockout or 0.0)
            needed = min(needed, contract._most_continuous_steps(market))
            contract = replace(contract, steps=max(contract.steps, needed))
        if market.even_dates:
            contract._refuse_uneven_dates(market)
        return contract

    def _on_listed_dates(self, market: Market, listed: tuple[float, ...]) -> Self:
        """With the maturity and the number of steps that env.dates implies."""
        if self.exercise != "dates":
            raise BadInput(
                f"env.dates lists when to exercise, so it cannot be given with "
                f"env.exercise={self.exercise}."
            )
        later = [time for time in listed if time]
        for start, end in pairwise([0.0, *later]):
            if market.nearest_date(start) == market.nearest_date(end):
                first = f"{start:g}" if start else "today"
                raise BadInput(
                    f"in env.dates, {first} and {end:g} fall on the same trading day, and "
                    f"simulator={market.name} has one price a day."
                )
        dates = tuple(map(market.nearest_date, listed))
        maturity = dates[-1] if self.maturity is None else market.nearest_date(self.maturity)
        if abs(maturity - dates[-1]) > SAME_TIME:
            raise BadInput(
                f"the last of env.dates, {listed[-1]:g}, is the maturity, but env.maturity is "
                f"{self.maturity:g}. Set env.maturity=null."
            )
        if self.steps not in (None, len(later)):
            raise BadInput(
                f"env.dates has {len(later)} dates after today, but env.steps is {self.steps}. "
                "Set env.steps=null."
            )
        return replace(self, dates=dates, maturity=dates[-1], steps=len(later))

    def _refuse_uneven_dates(self, market: Market) -> None:
        times, even = self.schedule(market).times, market.calendar(self.maturity, self.steps)
        if len(times) > len(even) or any(
            abs(time - due) > SAME_TIME for time, due in zip(times, even, strict=True)
        ):
            remedy = "Space env.dates evenly from today"
            if not self.dates:
                remedy = "Set env.exercise=dates"
            raise BadInput(
                f"simulator={market.name} needs evenly spaced dates, and these are not. "
                f"{remedy}, or use simulator=gbm."
            )

    def locked_out(self, time: float) -> bool:
        return time < (self.lockout or 0.0) - SAME_TIME

    def allows_exercise(self, time: float) -> bool:
        return self.exercise != "european" and not self.dates and not self.locked_out(time)

    def other_grids(self, market: Market) -> dict[str, "ExerciseConfig"]:
        """The contract with half and with twice the dates, if its price is extrapolated."""
        if self.exercise != "continuous":
            return {}
        most = self._most_continuous_steps(market)
        if not 4 <= self.steps <= most:
            raise BadInput(
                "env.exercise=continuous also prices with half and with twice the dates, so "
                f"env.steps must be from 4 to {most:,} here, not {self.steps}."
            )
        if self.steps < (needed := steps_for_drift(self, market, self.lockout or 0.0)):
            instead = f"env.steps={needed} or more" if needed <= most else "env.exercise=dates"
            raise BadInput(
                "the price drifts out of the money faster than one step can follow, so "
                f"env.exercise=continuous would miss most of the value. Use {instead}."
            )
        grids = {"coarse": self.steps // 2, "fine": 2 * self.steps}
        return {name: replace(self, steps=steps).in_market(market) for name, steps in grids.items()}

    def _most_continuous_steps(self, market: Market) -> int:
        """The finest of its three grids has twice as many."""
        return int(min(MOST_STEPS, market.most_steps(self.maturity)) // 2)

    def schedule(self, market: Market) -> Schedule:
        """An ex-date adds a date just before the drop.

        Continuous exercise adds one just after it too, and one at each sharp turn of a curve.
        """
        payouts = [(time, cash) for time, cash in market.payouts if time <= self.maturity]
        early = self.exercise != "european"
        if not (payouts or self.dates or self.lockout or self.exercise == "continuous"):
            even = market.calendar(self.maturity, self.steps)
            return Schedule(even, [0.0] * len(even), [early] * self.steps + [True])
        if self.dates:
            dated = [(time, 0.0, True) for time in self.dates]
            if self.dates[0]:
                dated.append((0.0, 0.0, False))
        else:
            dated = [(time, 0.0, early) for time in self._grid(market)]
        if self.exercise == "continuous":
            dated += [(time, 0.0, True) for time, _ in payouts]
            dated += [
                (turn, 0.0, True)
                for turn in sharp_turns(self, market)
                if all(abs(turn - time) > SAME_TIME for time, _, _ in dated)
            ]
        dated += [(time, cash, early and not self.dates) for time, cash in payouts]
        dated.sort(key=lambda date: (round(date[0], 12), -date[1]))
        exercisable = [allowed and not self.locked_out(time) for time, _, allowed in dated[:-1]]
        times, drops, _ = zip(*dated, strict=True)
        return Schedule(sorted(times), list(drops), [*exercisable, True])

    def _grid(self, market: Market) -> list[float]:
        """Even dates. Continuous exercise has all its steps after the lockout, and more before.

        Their spacing then halves exactly from one grid to the next, as extrapolation needs.
        """
        times, lockout = market.calendar(self.maturity, self.steps), self.lockout
        if self.exercise != "continuous" or not lockout or not self.locked_out(0):
            return times
        window = self.maturity - lockout
        after = {market.nearest_date(lockout + window * k / self.steps) for k in range(self.steps)}
        early = sorted(time for time in after if time < self.maturity - SAME_TIME)
        return [*filter(self.locked_out, times), *early, self.maturity]

    def default_agent(self, market: Market) -> str:
        return "fqi" if PAYOFFS[self.payoff].several or market.name == "rough_bergomi" else "dqn"

    def offers(self, market: Market) -> tuple[str, ...]:
        if market.one_factor and len(market.spots) == 1 and not PAYOFFS[self.payoff].contract:
            return ("stopping", "choices", "table")
        return ("stopping", "choices")


@dataclass(frozen=True)
class SheetConfig(ExerciseConfig):
    """The problem where a term sheet says what is owed, and when. It has no strike."""

    def on_sheet(self, market: Market) -> Self:
        sheet, dates = self.read(market)
        if dates.times[-1] <= 0:
            raise BadInput(f"simulator={market.name} has no price after today on any of its dates.")
        if max(market.spots) / min(market.spots) > LARGEST_MONEYNESS**2:
            raise BadInput(f"the spots must be within a factor of {LARGEST_MONEYNESS**2:g}.")
        refuse_past_limits(market, dates.times[-1], "the sheet's last time")
        self.simulated(market)
        source, steps = replace(sheet.source, terms=sheet.terms), len(dates.stops) - 1
        return replace(self, sheet=source, maturity=dates.times[-1], steps=steps)

    def read(self, market: Market) -> tuple[TermSheet, SheetDates]:
        assert self.sheet
        sheet = read_sheet(self.sheet, () if "rates" in market.gives else market.spots)
        return sheet, SheetDates.of(sheet, market, self.dates or ())

    def simulated(self, market: Market) -> Market:
        sheet, _ = self.read(market)
        return market.reaching([*sheet.times, *sheet.maturities])

    def price_unit(self, market: Market) -> float:
        return self.read(market)[0].price_unit

    def market_dates(self, market: Market) -> list[float]:
        return self.read(market)[1].times

    def schedule(self, market: Market) -> Schedule:
        sheet, dates = self.read(market)
        return dates.schedule(sheet)

    def allows_exercise(self, time: float) -> bool:
        return False

    def default_agent(self, market: Market) -> str:
        return SHEET_AGENT

    def offers(self, market: Market) -> tuple[str, ...]:
        return ("stopping", "choices")


ExerciseProblem = Problem[ExerciseConfig, Market]
