"""A contract that is given by its cash flows alone. Its inputs and scales come from pilot paths."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import torch
from torch import Generator, Tensor

from qrl.config.options import OptionConfig
from qrl.contracts.protocol import (
    EXPLORING_SPREAD,
    HEAVY_DEVIATION,
    Contract,
    ContractObservation,
    Dates,
    Timeline,
    next_dates,
)
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State

PILOT_NUMBERS, PILOT_PATHS = 2**24, 4096  # the most that the pilot paths hold, and of them
ENDED = "ended"  # in the state: 0 while the contract lives, 1 on the date it ends, and then 2
NEGLIGIBLE = 1e-9  # the scale of an ended contract's values, beside a live one's


class CustomContract(Contract):
    """A subclass gives `payoff`, and any of `memory` with `remember`, `flow` and `ends`.

    Each is given the time in years and the state. It returns amounts that the holder receives, in
    that date's money, with prices and amounts in units of the strike. Nothing happens today but
    the decision.
    """

    memory: ClassVar[dict[str, float]] = {}  # its parts by name, with their values today

    @abstractmethod
    def payoff(self, time: Tensor, state: State) -> Tensor:
        """What is paid on exercise, or on the last date."""

    def remember(self, time: Tensor, state: State) -> State:
        """The state with its memory brought up to this date."""
        return state

    def flow(self, time: Tensor, state: State) -> Tensor | float:
        """What is paid on this date while the contract lives."""
        return 0.0

    def ends(self, time: Tensor, state: State) -> tuple[Tensor, Tensor | float]:
        """Where the contract ends by itself on this date, and what it then pays."""
        return torch.zeros_like(state[ENDED], dtype=torch.bool), 0.0

    def __init__(
        self, config: OptionConfig, market: Simulator, timeline: Timeline, shaping: bool
    ) -> None:
        super().__init__(config, market, timeline, shaping)
        self.initial, self.drivers = self._with_memory(market.initial), market.noises
        self.deviation = self.widest.double().sqrt()
        self.heavy_tailed = float(self.widest) > HEAVY_DEVIATION**2

        pilot = self.observe(slice(0, self.steps + 1), self._pilot_paths())
        deviation, self.centre = torch.std_mean(pilot.inputs, 1, keepdim=True)
        self.spread = deviation.maximum(deviation.amax(0) / 10).clamp_min(1e-6)
        # What each pilot path receives after each date, if the contract runs to its end.
        received = torch.cat(
            [pilot.flow[1:-1], pilot.payoff[-1:], torch.zeros_like(pilot.flow[:1])]
        )
        later, alive = received.flip(0).cumsum(0).flip(0), pilot.alive.float()
        count = alive.sum(1, keepdim=True).clamp_min(1)
        self.usual = (later * alive).sum(1, keepdim=True) / count
        squares = (later - self.usual) ** 2 + (pilot.payoff - pilot.flow - self.usual) ** 2
        size = ((squares * alive).sum(1, keepdim=True) / count).sqrt() / 2
        self.size = size.maximum(size.max() / 10).clamp_min(1e-6)
        self.premium = self.size.amax(0)

    def _with_memory(self, state: State) -> State:
        start = self.memory | {ENDED: 0.0}
        return state.replace(None, **{k: state.packed.new_full((), v) for k, v in start.items()})

    def _pilot_paths(self) -> Tensor:
        """They are drawn on the host, so that a policy sees the same inputs on any device."""
        market, host = self.market, Generator("cpu").manual_seed(0)
        paths = min(max(PILOT_NUMBERS // (self.steps * market.noises), 64), PILOT_PATHS)
        noise = torch.randn((self.steps + 1, paths, market.noises), generator=host, device="cpu")
        noise = noise.to(self.times.device)
        start = self.initial.shifted(EXPLORING_SPREAD * self.width * noise[0, :, :1]).float()
        return self.path(0, start, noise[1:]).packed

    def observe(self, t: Dates, state: Tensor) -> "CustomObservation":
        return CustomObservation(self, t, state)

    def today(self, state: State) -> tuple[Tensor, Tensor]:
        exercised = self.side * self.payoff(self.times[0], state).double()
        return exercised, torch.zeros_like(exercised)

    def exploring_starts(self, paths: int, rng: Generator) -> State:
        return self._with_memory(super().exploring_starts(paths, rng))

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        time = self.times[next_dates(t)].float()
        state = self.remember(time, super().advance(t, state, noise))
        ended = torch.where(state[ENDED] > 0, 2.0, self.ends(time, state)[0].float())
        return state.replace(None, **{ENDED: ended})


class CustomObservation(ContractObservation[CustomContract]):
    @cached_property
    def time(self) -> Tensor:
        return self.contract.times[self.t].float()

    @cached_property
    def alive(self) -> Tensor:
        return self[ENDED] == 0

    @cached_property
    def flow(self) -> Tensor:
        contract, ended, none = self.contract, self[ENDED], torch.zeros_like(self[ENDED])
        paid = (none + contract.flow(self.time, self.named)).where((ended < 2) & (self.time > 0), 0)
        final = (none + contract.ends(self.time, self.named)[1]).where(ended == 1, 0)
        return contract.side * (paid + final) * self.discount

    @cached_property
    def on_exercise(self) -> Tensor:
        """In that date's money."""
        return torch.where(self.alive, self.contract.payoff(self.time, self.named), 0).float()

    @cached_property
    def payoff(self) -> Tensor:
        return self.flow + self.contract.side * self.on_exercise * self.discount

    @cached_property
    def exercisable(self) -> Tensor:
        dates, last = self.contract.timeline.exercisable, self.contract.clock[self.t] == 0
        return (self.alive if dates is None else self.alive & dates[self.t]) | last

    @cached_property
    def base(self) -> Tensor:
        """The date's flow, and what a live contract usually goes on to pay."""
        usual = self.flow + self.contract.usual[self.t].where(self.alive, 0)
        return self.payoff.where(self.contract.clock[self.t] == 0, usual)

    @cached_property
    def scale(self) -> Tensor:
        size = self.contract.size[self.t]
        return size.where(self.alive, NEGLIGIBLE * size)

    @cached_property
    def inputs(self) -> Tensor:
        """The mean log price, the payoff, and each part of the state."""
        contract, prices = self.contract, self.named.log_prices
        own = [prices.mean(-1), self.on_exercise, *(self[name] for name in contract.memory)]
        parts = [torch.stack(own, -1), contract.market.context(self.named)]
        return torch.cat([*parts, prices] if contract.market.assets > 1 else parts, -1)

    @cached_property
    def standardised(self) -> Tensor:
        contract = self.contract
        return ((self.inputs - contract.centre[self.t]) / contract.spread[self.t]).clamp_(-6, 6)

    @cached_property
    def features(self) -> Tensor:
        clock = self.contract.clock[self.t].expand_as(self.alive)
        columns = [
            2 * clock - 1,
            3 * clock.sqrt() - 2,
            2.0 * self.alive - 1,
            2.0 * self.may_exit - 1,
        ]
        return torch.cat([torch.stack(columns, -1), self.standardised], -1)

    @cached_property
    def coordinate(self) -> Tensor:
        return self.standardised[..., 0]

    @cached_property
    def position(self) -> Tensor:
        return self.coordinate / 8 + 0.5

    @cached_property
    def terms(self) -> Tensor:
        others = self.standardised[..., 1:]
        terms = torch.cat([torch.ones_like(others[..., :1]), others, others[..., :3] ** 2], -1)
        return terms.where(self.alive[..., None], 0)
