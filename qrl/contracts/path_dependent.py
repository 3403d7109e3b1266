"""A contract that is known by its cash flows alone. Its inputs and scales come from pilot paths."""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import Generic, Self, TypeVar

import torch
from torch import Generator, Tensor

from qrl.contracts.protocol import EXPLORING_SPREAD, Contract, ContractObservation, Dates
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

PILOT_NUMBERS, PILOT_PATHS = 2**23, 4096  # the most that the pilot paths hold, and of them
PAID = "(paid)"  # in the state: what the holder got over the last step, discounted to today
ENDED = "(ended)"  # in the state: 0 while the contract lives
NEGLIGIBLE = 1e-9  # the scale of an ended contract's values, beside a live one's
SMALLEST_SIZE = 1e-3  # of the values that learners fit, where the pilot paths see none
FEWEST_ALIVE = 32  # pilot paths, for the inputs' scales to be taken from the live ones alone
WIDEST_INPUT = 30  # deviations
MOST_TERMS = 7  # inputs that a regression multiplies its spline by; it takes their square in time


class PathDependent(Contract):
    """A subclass steps its memory and flows in `advance`, and calls `calibrate` when it is built.

    After the market's factors, its state holds the memory, and then PAID and ENDED.
    """

    path_dependent = True
    only_gains = False  # whether the side that decides never has to pay anything

    # Where a value depends on one price and a few parts of the state that are 0 or 1: those parts.
    flags: list[str] | None = None
    columns: dict[str, slice]  # where each part of the memory is in a state
    smooth = False  # whether nothing that it pays or remembers jumps with the prices
    paid_today = 0.0  # to the holder, before any decision

    @abstractmethod
    def inputs(self, obs: "PathObservation[Self]") -> list[Tensor]:
        """What a value may depend on, in any units. It bends most along the first."""

    @abstractmethod
    def on_exercise(self, obs: "PathObservation[Self]") -> tuple[Tensor, Tensor | None]:
        """What a live contract pays the holder on exercise, and where the terms allow that.

        On the last date it is paid in any case.
        """

    def calibrate(self, pilot: Tensor) -> None:
        """Sets the scales, given `pilot_paths`."""
        obs = self.observe(slice(0, self.steps + 1), pilot)
        alive = obs.alive.float()
        counted = alive.where(alive.sum(1, keepdim=True) >= FEWEST_ALIVE, 1)
        known = (counted > 0)[..., None]
        self.seen = pilot.where(known, torch.inf).amin(1), pilot.where(known, -torch.inf).amax(1)
        self.centre, deviation = (each.float() for each in moments(obs.inputs.double(), counted))
        least = deviation.amax(1, keepdim=True) / 10 + 1e-4 * self.centre.abs() + 1e-30
        self.spread = deviation.maximum(least)

        # What each path receives after each date, if the contract runs to its end.
        received = torch.cat([obs.flow[1:-1], obs.payoff[-1:], torch.zeros_like(obs.flow[:1])])
        later = received.flip(0).cumsum(0).flip(0).double()
        self.usual, noise = moments(later, alive)
        at_once = (obs.payoff - obs.flow).double().where(obs.exercisable, self.usual)
        miss = torch.hypot(*moments(at_once - self.usual, alive))
        size = torch.hypot(noise, miss) / 2
        self.size = size.maximum(size.max() / 10)
        self.noise_size = float(2 * self.size.max())
        self.typical_amount = float(torch.hypot(self.usual[0], 2 * self.size.max()))
        self.count_in(1.0)

    def count_in(self, unit: float) -> None:
        """From now on, counts amounts in this many of those that it has counted in so far."""
        self.unit *= unit
        self.usual, self.size = (self.usual / unit).float(), (self.size / unit).float()
        self.size, self.noise_size = self.size.clamp_min(SMALLEST_SIZE), self.noise_size / unit
        self.premium = self.size.amax(0)

    def pilot_paths(self) -> Tensor:
        """They are drawn on the host, so that a policy sees the same inputs on any device."""
        host, device = Generator("cpu").manual_seed(0), self.times.device
        paths = min(max(PILOT_NUMBERS // (self.steps * max(self.noises, 8)), 16), PILOT_PATHS)
        noise = torch.randn((self.steps, paths, self.noises), generator=host, device="cpu")
        shifts = torch.randn((paths, 1), generator=host, device="cpu").to(device)
        start = self.initial.shifted(EXPLORING_SPREAD * self.width * shifts).float()
        return self.path(0, start, noise.to(device)).packed

    def with_memory(self, market: State) -> State:
        own = self.initial.packed[0, market.packed.shape[-1] :].to(market.packed.dtype)
        parts = [market.packed, own.expand(*market.packed.shape[:-1], -1)]
        return self.initial.like(torch.cat(parts, -1))

    def exploring_starts(self, paths: int, rng: Generator) -> State:
        return self.with_memory(super().exploring_starts(paths, rng))

    def on(self, market: Simulator) -> Self:
        """Its terms, inputs and scales stay as they are, so a policy knows it again."""
        moved = copy(self)
        moved.market, moved.shaping, moved.initial = market, True, self.with_memory(market.initial)
        return moved

    def smooth_within(self, step: Tensor) -> Tensor:
        """A bump of today's log prices, at most `step`, over which the value is smooth."""
        return step

    def alive(self, state: State) -> Tensor:
        return state[ENDED] == 0

    def observe(self, t: Dates, state: Tensor) -> "PathObservation[Self]":
        return PathObservation(self, t, state)

    def today(self, state: State) -> tuple[Tensor, Tensor]:
        exercised = self.on_exercise(self.observe(0, state.packed))[0].double()
        control = torch.full_like(exercised, self.side * self.paid_today / self.unit)
        return control + self.side * exercised / self.unit, control


def moments(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean and deviation over the paths, which are the last axis. Both keep it."""
    weights = weights / weights.sum(-1, keepdim=True).clamp_min(1)
    mean = (values * weights).sum(-1, keepdim=True)
    return mean, ((values - mean).square() * weights).sum(-1, keepdim=True).sqrt()


AnyPathDependent = TypeVar("AnyPathDependent", bound=PathDependent, covariant=True)


class PathObservation(ContractObservation[AnyPathDependent], Generic[AnyPathDependent]):
    scratch: object = None  # for the contract to keep what several parts are made from

    @cached_property
    def alive(self) -> Tensor:
        return self.contract.alive(self.named)

    @cached_property
    def deflator(self) -> Tensor | float:
        """Learners fit values over this, so that past interest is none of their inputs."""
        return self.contract.market.deflator(self.contract.times[self.t], self.named)

    @cached_property
    def last(self) -> Tensor:
        return self.contract.is_last[self.t]

    @cached_property
    def flow(self) -> Tensor:
        return self[PAID] * (self.contract.side / self.contract.unit)

    @cached_property
    def floor(self) -> Tensor | float:
        return self.flow if self.contract.only_gains else -torch.inf

    @cached_property
    def right(self) -> tuple[Tensor, Tensor | None]:
        return self.contract.on_exercise(self)

    @cached_property
    def payoff(self) -> Tensor:
        worth = self.discount * (self.contract.side / self.contract.unit)
        return torch.addcmul(self.flow, self.right[0].where(self.alive, 0), worth)

    @cached_property
    def exercisable(self) -> Tensor:
        allowed = self.alive if self.right[1] is None else self.alive & self.right[1]
        return allowed | self.last

    @cached_property
    def base(self) -> Tensor:
        """The date's flow, and what a live contract usually goes on to pay."""
        usual = torch.addcmul(self.flow, self.contract.usual[self.t], self.alive * self.deflator)
        if isinstance(self.t, int) and self.t < self.contract.steps:
            return usual
        return self.payoff.where(self.last, usual)

    @cached_property
    def exit(self) -> Tensor:
        return (self.gain.clamp_min(self.floor) - self.base).where(self.exercisable, 0)

    @cached_property
    def scale(self) -> Tensor:
        return self.contract.size[self.t] * self.deflator * (self.alive + NEGLIGIBLE)

    @cached_property
    def inputs(self) -> Tensor:
        """(inputs, ..., paths). A formula may be NaN on the dates that do not use it."""
        columns = [column.expand_as(self.alive) for column in self.contract.inputs(self)]
        return torch.stack(columns).nan_to_num_(0, 0, 0)

    @cached_property
    def standardised(self) -> Tensor:
        """(..., paths, inputs)."""
        contract, inputs = self.contract, self.inputs.movedim(0, -1)
        centre, spread = (
            each.movedim(0, -1)[self.t] for each in (contract.centre, contract.spread)
        )
        return (inputs - centre).div_(spread).clamp_(-WIDEST_INPUT, WIDEST_INPUT)

    def engineered(self) -> Tensor:
        contract, clock = self.contract, self.contract.clock[self.t]
        dates = contract.timeline.exercisable
        own = [2 * clock - 1, 3 * clock.sqrt() - 2, 2.0 * self.alive - 1]
        own += [] if dates is None else [2.0 * dates[self.t] - 1]
        columns = [column.expand_as(self.alive)[None] for column in own]
        return torch.cat([*columns, self.standardised.movedim(-1, 0)]).movedim(0, -1)

    @cached_property
    def coordinate(self) -> Tensor:
        if self.contract.flags is not None:
            return self.named.log_prices[..., 0]
        return self.standardised[..., 0]

    @cached_property
    def position(self) -> Tensor:
        return self.standardised[..., 0] / 8 + 0.5

    @cached_property
    def terms(self) -> Tensor | None:
        if (flags := self.contract.flags) is not None:
            cases = [torch.ones_like(self.flow)]
            for flag in (self[name] for name in flags):
                cases = [case * side for case in cases for side in (flag, 1 - flag)]
            return torch.stack(cases, -1) if flags else None
        others = self.standardised[..., 1 : 1 + MOST_TERMS]
        return torch.cat(
            [
                torch.ones_like(self.standardised[..., :1]),
                others,
                others[..., :2] ** 2,
                others[..., :1] ** 3,
            ],
            -1,
        )
