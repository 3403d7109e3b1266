"""The keys of env=hedging."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

from qrl.config.curves import SAME_TIME
from qrl.config.envs import MOST_STEPS
from qrl.config.fields import Choice, checked, choice, number, parse
from qrl.config.job import Problem
from qrl.config.options import OptionConfig, Schedule
from qrl.config.simulators import LARGEST_PRICE, SMALLEST_PRICE, Market
from qrl.errors import BadInput
from qrl.problems.exercise.schema import DEFAULT_MATURITY, ExerciseConfig, ExerciseProblem
from qrl.term_sheets.source import SheetSource, SourceKey

SMALLEST_VOL = 1e-3
DEFAULT_STEPS = 24
ENOUGH_DATES = 12  # a term sheet with so many is hedged on its own dates by default
MOST_LEGS = 200  # distinct contracts in a hedged book

Style = Literal["dates", "european"]


@dataclass(frozen=True)
class LegConfig:
    """A put, a call or a term sheet, and how many of it are held: fewer than none if it is sold."""

    units: float = number(-1e15, 1e15)
    payoff: str | None = choice("put", "call", optional=True)
    strike: float | None = number(SMALLEST_PRICE, LARGEST_PRICE, optional=True)
    maturity: float | None = number(1e-6, 100, optional=True)
    exercise: Style = choice("dates", "european")
    sheet: SheetSource | None = checked(SourceKey(), optional=True)

    def problem(self, market: Market, times: list[float] | None = None) -> ExerciseProblem:
        """With risk-neutral prices, and a date at each of the `times` up to its maturity."""
        keys = {"name": "american", "shaping": True, "exercise": "dates"}
        contract = replace(
            parse(ExerciseConfig, keys),
            **{key: getattr(self, key) for key in ("payoff", "strike", "maturity", "sheet")},
        )
        found = Problem(contract, replace(market, drift=None))
        if times is None:
            return found
        last = found.env.maturity
        own = tuple(time for time in times if time <= last + SAME_TIME)
        lockout = last if self.exercise == "european" else None
        contract = replace(contract, maturity=None, dates=own, lockout=lockout)  # type: ignore[arg-type]
        return Problem(contract, found.simulator)


class Legs:
    def read(self, key: str, value: object) -> tuple[LegConfig, ...]:
        if not isinstance(value, list | tuple):
            raise BadInput(f"{key} is filled in from book=, so give that and not {key}.")
        if len(value) > MOST_LEGS:
            raise BadInput(
                f"a hedged book has {MOST_LEGS} distinct contracts at most, not {len(value):,}."
            )
        return tuple(parse(LegConfig, each, key) for each in value)


@dataclass(frozen=True)
class HedgingConfig(OptionConfig):
    """Under a term sheet or a book, `strike` is only the unit that prices are counted in."""

    minimise = True
    extras = ("now", "contract", "book")
    fixed = (*OptionConfig.fixed, "side", "legs")

    payoff: str = choice("put", "call", optional=True)
    maturity: float = number(1e-6, 100, optional=True)
    objective: str = choice("qlbs", "entropic", "cvar")
    risk_aversion: float = number(0, 1e9)
    level: float = number(0.01, 0.999)
    cost: float = number(0, 0.2)
    hedge: str = choice("risk", "drift")
    exercise: str | None = choice("european", "dates", optional=True)
    side: str | None = choice("sold", "bought", optional=True)
    # These are filled in from contract= and from book=.
    sheet: SheetSource | None = checked(SourceKey(), optional=True)
    legs: tuple[LegConfig, ...] | None = checked(Legs(), optional=True)
    shares: float | None = number(-1e15, 1e15, optional=True)

    @property
    def sold_european(self) -> bool:
        """Whether that is all that is hedged. Anything else needs a learned value."""
        alone = self.sheet is None and self.legs is None and not self.shares
        return alone and self.exercise != "dates" and self.side != "bought"

    @property
    def holdings(self) -> tuple[LegConfig, ...]:
        if self.legs is not None:
            return self.legs
        units = 1.0 if self.side == "bought" else -1.0
        if self.sheet:
            return (LegConfig(units, None, None, None, "dates", self.sheet),)
        style: Style = "dates" if self.exercise == "dates" else "european"
        return (LegConfig(units, self.payoff, self.strike, self.maturity, style, None),)

    def leg_problems(self, market: Market) -> list[tuple[ExerciseProblem, float]]:
        """Each holding on the hedge's dates, and its units."""
        times = self.schedule(market).times
        return [(leg.problem(market, times), leg.units) for leg in self.holdings]

    def schedule(self, market: Market) -> Schedule:
        """Every expiry and every date of a sheet, with more between them.

        Each holding then has at least the `steps` that it would have alone.
        """
        if self.sheet is None and self.legs is None:
            return super().schedule(market)
        ends, own = [self.maturity], set[float]()
        for problem in (leg.problem(market) for leg in self.holdings):
            ends.append(problem.env.maturity)
            own.update(problem.env.market_dates(problem.simulator) if problem.env.sheet else ())
        times = [0.0]
        for time in sorted({*ends, *own}):
            start, horizon = times[-1], min(end for end in ends if end >= time - SAME_TIME)
            parts = math.ceil(round((time - start) / horizon * self.steps, 6))
            for part in range(parts - 1, -1, -1):
                date = market.nearest_date(time - (time - start) * part / parts)
                times += [date] * (date > times[-1] + SAME_TIME)
        return Schedule(times, [0.0] * len(times), [True] * len(times))

    def in_market(self, market: Market) -> Self:
        if self.maturity is None:
            return replace(self, maturity=DEFAULT_MATURITY).in_market(market)
        if len(market.spots) > 1 or market.payouts:
            raise BadInput(
                "env=hedging is on one asset with a yield: simulator.assets must be 1, "
                "and simulator.cash_dividends null."
            )
        if market.typical_vol(self.maturity) < SMALLEST_VOL:
            raise BadInput(
                "env=hedging needs a risk to hedge: the simulator's vol must be "
                f"{SMALLEST_VOL:g} or more."
            )
        if self.objective == "qlbs" and self.cost:
            raise BadInput(
                "env.objective=qlbs has no costs, so env.cost must be 0. "
                "The objectives that take one are entropic and cvar."
            )
        if self.hedge == "drift" and (self.objective != "qlbs" or not self.risk_aversion):
            raise BadInput(
                "env.hedge=drift needs env.objective=qlbs and env.risk_aversion above 0."
            )
        if self.objective == "entropic" and not self.risk_aversion:
            raise BadInput("env.objective=entropic needs env.risk_aversion above 0.")
        contract = self._with_holdings(market)
        if "term_vols" in market.curves:
            contract._refuse_riskless_steps(market)
        return contract

    def _with_holdings(self, market: Market) -> Self:
        contract, steps = self, DEFAULT_STEPS
        if self.sheet:
            own = self.holdings[0].problem(market)
            contract = replace(self, maturity=own.env.maturity, sheet=own.env.sheet)
            if (dates := len(own.env.market_dates(own.simulator)) - 1) >= ENOUGH_DATES:
                steps = min(dates, steps)
        elif self.legs is None:
            Choice(("put", "call")).read("env.payoff", self.payoff)
        contract = contract._filled(market, steps)
        if not self.sold_european:
            contract._refuse_unfit(market)
        return contract

    def _refuse_unfit(self, market: Market) -> None:
        if market.even_dates or self.hedge == "drift":
            cause = "env.hedge=drift" if self.hedge == "drift" else f"simulator={market.name}"
            raise BadInput(f"{cause} hedges one European option that is sold, and nothing else.")
        times = self.schedule(market).times
        if len(times) > MOST_STEPS + 1:
            raise BadInput(
                f"the hedge would have {len(times) - 1:,} dates, and the limit is {MOST_STEPS:,}."
            )
        for problem, _ in self.leg_problems(market):
            dates = problem.env.market_dates(problem.simulator)
            if (
                len(dates) > len(times)
                or max(abs(a - b) for a, b in zip(dates, times, strict=False)) > 2 * SAME_TIME
            ):
                raise BadInput(
                    f"simulator={market.name} has one price a day, and some of the term sheet's "
                    "dates fall on the same one."
                )

    def _refuse_riskless_steps(self, market: Market) -> None:
        for start, end in pairwise(self.schedule(market).times):
            if market.integrated_variance(start, end) < SMALLEST_VOL**2 * (end - start) / 2:
                raise BadInput(
                    "env=hedging needs a risk to hedge at every step, but simulator.term_vols "
                    f"has a forward vol below {SMALLEST_VOL:g} from {start:g} to {end:g} years."
                )

    def default_agent(self, market: Market) -> str:
        return "qlbs_dp" if self.objective == "qlbs" and self.sold_european else "deep_hedging"

    def offers(self, market: Market) -> tuple[str, ...]:
        quadratic, local = self.objective == "qlbs" and self.sold_european, self.hedge == "risk"
        offered = {
            "delta": True,
            "quadratic": quadratic,
            "log": quadratic and (local or market.one_factor),
            "paths": local,
            "amounts": local and self.objective != "cvar",
            "table": quadratic and local and market.one_factor,
        }
        return tuple(view for view, fits in offered.items() if fits)


HedgingProblem = Problem[HedgingConfig, Market]
