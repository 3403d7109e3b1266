"""What an env may ask of a contract, and what a contract shows of a state.

Amounts are in units of the strike. They are what the side that decides receives, so where that is
the issuer they are minus the holder's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Generator, Tensor

from qrl.config.options import OptionConfig, Schedule
from qrl.simulators.protocol import Simulator, double
from qrl.simulators.state import State

Dates = int | slice | Tensor  # which of a problem's dates: an index into its tables

EXPLORING_SPREAD = 0.5  # of training starts, as a share of the log price's deviation at expiry
SMALLEST_WIDTH = 0.02  # that inputs are scaled by, however low the vol
HEAVY_DEVIATION = 1.1  # of a log price: beyond it, a thousand paths miss part of a call's value


@dataclass(frozen=True)
class Timeline:
    """A contract's dates from today on. Each tensor is (steps + 1, *contracts, 1)."""

    times: Tensor  # in years
    exercisable: Tensor | None  # None where every date is
    cash: Tensor | None  # the dividend that the price drops by just after each date, if any

    @classmethod
    def of(
        cls, schedules: Sequence[Schedule], strikes: Sequence[float], device: torch.device
    ) -> "Timeline":
        """Several schedules lie along an axis of contracts. Shorter ones repeat today."""
        most = max(len(schedule.times) for schedule in schedules)
        rows = np.zeros((len(schedules), 3, most))
        for row, (dates, cash, allowed), strike in zip(rows, schedules, strikes, strict=True):
            row[1] = allowed[0]
            row[:, -len(dates) :] = dates, allowed, np.divide(cash, strike)
        table = double(rows, device).permute(1, 2, 0).contiguous()
        times, exercisable, drops = table[..., None] if len(rows) > 1 else table
        always = all(all(schedule.exercisable) for schedule in schedules)
        paying = any(any(schedule.cash) for schedule in schedules)
        return cls(times, None if always else exercisable > 0, drops if paying else None)


class Contract(ABC):
    """A contract on one market. With `shaping`, it uses the model to take noise out of its values.

    On each date its memory is updated, any flow is paid, and the side that decides may then end it
    for its payoff. At the last date the payoff is paid in any case.
    """

    side = 1  # 1 where the holder decides, and -1 where the issuer does
    floor: ClassVar[float] = -torch.inf  # the least that holding it can be worth

    lognormal = False  # whether Black-Scholes is exact for it
    controlled = False  # whether a closed-form martingale is taken out of its values
    has_potential = True  # whether an observation's `base` is other than zero
    path_independent = False  # whether a date's prices alone settle what it pays
    path_dependent = False  # whether it may have memory, flows, or ends of its own
    few_paths = False  # whether it is trained on too few paths to reach its tails by chance
    parts = 1  # the most dates that one step passes through
    price_unit = 1.0  # what it counts prices in, where that is not the strike
    unit = 1.0  # what it counts amounts in, beside the unit that its config gives
    heavy_tailed = False  # whether its value may lie in prices that plain paths do not reach
    deviation: Tensor  # of the log price that matters most, by the last date: (*contracts, 1)
    premium: Tensor  # about the most that the right to decide can add: (*contracts, 1)
    drivers: int  # how many of the noises matter much, once they are oriented

    def __init__(
        self, config: OptionConfig, market: Simulator, timeline: Timeline, shaping: bool
    ) -> None:
        self.config, self.market, self.timeline, self.shaping = config, market, timeline, shaping
        self.times = times = timeline.times
        self.raw_features = getattr(config, "features", None) == "raw"
        self.steps, self.dt, self.left = len(times) - 1, times.diff(dim=0), times[-1] - times
        self.clock = (self.left / times[-1].clamp_min(1e-12)).float()  # from 1 today to 0
        self.is_last = (
            torch.arange(len(times), device=times.device).view(-1, *[1] * (times.ndim - 1))
            == self.steps
        )
        self.initial = market.initial
        # The variance of the most volatile log price. Under a moving vol, it can be far exceeded.
        self.widest = market.variance(times[0], times[-1], market.initial).amax(-1).float()

    def on(self, market: Simulator) -> Self:
        """The same contract on another market, with shaping on."""
        return type(self)(self.config, market, self.timeline, True)

    @property
    def noises(self) -> int:
        """How many standard normals a step takes."""
        return self.market.noises

    @property
    def cost(self) -> int:
        """About how long one state takes to simulate and value, where a plain one takes 13."""
        factors = self.initial.packed.shape[-1]
        if self.market.many_noises:
            return 12 + factors + 4 * self.market.work
        return 12 + factors + 4 * max(self.noises - factors, 0)

    @cached_property
    def width(self) -> Tensor:
        """The deviation, as a unit to scale inputs by."""
        return self.deviation.clamp_min(SMALLEST_WIDTH).float()

    @abstractmethod
    def observe(self, t: Dates, state: Tensor) -> "ContractObservation[Contract]":
        """What the contract makes of these packed states."""

    @abstractmethod
    def today(self, state: State) -> tuple[Tensor, Tensor]:
        """The payoff and the control in this state today, in double precision."""

    def with_memory(self, market: State) -> State:
        """These states of the market, with the contract as it is today."""
        return market

    def exploring_starts(self, paths: int, rng: Generator) -> State:
        return self.market.exploring_starts(paths, EXPLORING_SPREAD * self.width, rng)

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        """The state at the next date."""
        return self.market.step(self.times[t], self.dt[t], state, noise)

    def path(self, first: int, state: State, noise: Tensor) -> State:
        """`state` at date `first`, and those after each step along the first axis of `noise`."""
        if self.path_independent:
            t = slice(first, first + len(noise))
            return self.market.path(self.times[t], self.dt[t], state, noise)
        states = [state]
        for date, step_noise in enumerate(noise, first):
            states.append(self.advance(date, states[-1], step_noise))
        return state.like(torch.stack([each.packed for each in states]))

    def payoff_slopes(self, t: Dates, state: Tensor) -> Tensor | None:
        """The slope of the discounted payoff in each log price, where there is a closed form."""
        return None

    def cost_of_waiting(self) -> Tensor | None:
        """At each date, about the most that putting exercise off to the next can lose, a year.

        It is 0 where waiting is surely as good, and infinite where no rate bounds the loss.
        """
        return None

    def most_beyond_control(self) -> Tensor:
        """About the most that a path can earn beyond the control, without a rare run of luck."""
        return self.deviation.clamp_max(1)

    def rounding(self) -> float:
        """About how much of the strike single precision may lose along a path."""
        market, today = self.market, self.times[0]
        exponents = market.rates.until(self.times), market.paid_out(today, self.times)
        return 2**-24 * (self.steps**0.5 + 2 * sum(float(each.abs().max()) for each in exponents))

    def orient(self, noise: Tensor) -> Tensor:
        """A rotation of the noise, after which its first dimensions move the payoff most."""
        return noise

    def with_tail(
        self, t: Dates, state: State, following: State, weights: Tensor
    ) -> tuple[State, Tensor]:
        """Weighted draws of the next state, and any more that stand for the tail they miss."""
        return following, weights


def next_dates(t: Dates) -> Dates:
    return slice(t.start + 1, t.stop + 1) if isinstance(t, slice) else t + 1


def date_by_date(
    step: Callable[[int, Tensor, Tensor], Tensor],
    t: Dates,
    state: Tensor,
    noise: Tensor,
    steps: int,
) -> Tensor:
    """The next states, where steps differ in what happens in them and so each is taken alone."""
    if isinstance(t, int):
        return step(t, state, noise)
    if isinstance(t, slice):
        dated = zip(range(steps)[t], state.unbind(-3), noise.unbind(-3), strict=True)
        after = [step(*each).movedim(-1, 0).unsqueeze(-2) for each in dated]
        return (after[0] if len(after) == 1 else torch.cat(after, -2)).movedim(0, -1)
    packed = torch.empty_like(state)
    for date in t.unique().tolist():
        packed[t == date] = step(date, state[t == date], noise[t == date])
    return packed


AnyContract = TypeVar("AnyContract", bound=Contract, covariant=True)


class ContractObservation(ABC, Generic[AnyContract]):
    """States at some dates. Each part is worked out when it is first asked for.

    Amounts are discounted to today. qrl.envs.protocol.StoppingObservation says what learners make
    of the parts. `obs[name]` is a factor of the market, or part of the contract's memory.
    """

    def __init__(self, contract: AnyContract, t: Dates, state: Tensor) -> None:
        self.contract, self.t, self.state = contract, t, state
        self.named = contract.initial.like(state)

    def __getitem__(self, name: str) -> Tensor:
        return self.named[name]

    def index(self, t: int) -> int:
        assert isinstance(self.t, slice)
        return t - self.t.start

    def at(self, t: int) -> Self:
        return OneDate(self, t)  # type: ignore[return-value]

    @cached_property
    def floor(self) -> Tensor | float:
        return self.contract.floor

    @cached_property
    def alive(self) -> Tensor | None:
        """Where the contract has not ended by itself. None stands for everywhere."""
        return None

    @cached_property
    def discount(self) -> Tensor:
        return self.contract.market.discount(self.contract.times[self.t], self.named).float()

    @cached_property
    @abstractmethod
    def payoff(self) -> Tensor:
        """All that is received if the contract is ended on this date, the date's flow included."""

    @cached_property
    def flow(self) -> Tensor | None:
        """What is received on this date if the contract goes on, where it has any flows."""
        return None

    @cached_property
    def gain(self) -> Tensor:
        return self.payoff

    @cached_property
    def base(self) -> Tensor:
        return torch.zeros_like(self.discount)

    @cached_property
    def limits(self) -> Tensor | None:
        return None

    @cached_property
    def exercisable(self) -> Tensor | None:
        """Where the terms allow a decision. None stands for everywhere."""
        dates = self.contract.timeline.exercisable
        return None if dates is None else dates[self.t]

    def allowed(self, exercises: Tensor) -> Tensor:
        """A policy's decisions, with those that the terms do not allow set to 0."""
        return exercises if self.exercisable is None else exercises.where(self.exercisable, 0)

    @cached_property
    def exercise_value(self) -> Tensor:
        if self.exercisable is None:
            return self.gain
        return self.gain.where(self.exercisable, -torch.inf)

    @cached_property
    def exit(self) -> Tensor:
        return self.gain.clamp_min(self.floor).sub_(self.base)

    @cached_property
    def may_exit(self) -> Tensor:
        return self.exercise_value > self.floor

    @cached_property
    @abstractmethod
    def scale(self) -> Tensor: ...

    @cached_property
    def features(self) -> Tensor:
        contract = self.contract
        if not contract.raw_features:
            return self.engineered()
        # Prices are only centred and scaled, as any network needs.
        prices = (self.named.log_prices - contract.initial.log_prices.float()).expm1()
        clock = (2 * contract.clock[self.t] - 1).expand(self.state.shape[:-1])
        rest = self.state[..., contract.market.initial.packed.shape[-1] :]
        context = contract.market.context(self.named)
        return torch.cat([prices / contract.width[..., None], clock[..., None], context, rest], -1)

    @abstractmethod
    def engineered(self) -> Tensor:
        """The features that suit the contract."""

    @cached_property
    @abstractmethod
    def position(self) -> Tensor: ...

    @cached_property
    @abstractmethod
    def coordinate(self) -> Tensor: ...

    @cached_property
    @abstractmethod
    def terms(self) -> Tensor | None: ...


class OneDate:
    """An observation's parts at one of its dates. Each is still worked out for all at once."""

    WITH_LAST_AXIS = ("features", "terms", "state", "limits")

    def __init__(self, whole: ContractObservation[Contract], t: int) -> None:
        self.whole, self.t = whole, t

    def __getattr__(self, name: str) -> object:
        part = getattr(self.whole, name)
        if not isinstance(part, Tensor):
            return part
        axis = -self.whole.contract.times.ndim - (name in self.WITH_LAST_AXIS)
        return part.select(axis, self.whole.index(self.t))
