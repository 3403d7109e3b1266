"""A contract that a user writes in Python."""

from abc import abstractmethod
from typing import ClassVar, Self

import torch
from torch import Tensor

from qrl.config.options import OptionConfig
from qrl.contracts.path_dependent import ENDED, PAID, PathDependent, PathObservation
from qrl.contracts.protocol import Dates, Timeline, next_dates
from qrl.simulators.protocol import Simulator
from qrl.simulators.state import State


class CustomContract(PathDependent):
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
        today, start = market.initial, self.memory | {PAID: 0.0, ENDED: 0.0}
        self.initial = today.replace(
            None, **{k: today.packed.new_full((), v) for k, v in start.items()}
        )
        places = enumerate(self.memory, today.packed.shape[-1])
        self.columns = {name: slice(at, at + 1) for at, name in places}
        self.drivers, self.deviation = market.noises, self.widest.double().sqrt()
        self.calibrate(self.pilot_paths())

    def advance(self, t: Dates, state: State, noise: Tensor) -> State:
        time, alive = self.times[next_dates(t)], self.alive(state)
        state = self.remember(time.float(), super().advance(t, state, noise))
        ending, final = self.ends(time.float(), state)
        none = torch.zeros_like(state[ENDED])
        paid = (none + final).where(ending, 0) + self.flow(time.float(), state)
        paid = paid.where(alive, 0) * self.market.discount(time, state).float()
        return state.replace(None, **{PAID: paid, ENDED: (ending | ~alive).float()})

    def on_exercise(self, obs: PathObservation[Self]) -> tuple[Tensor, Tensor | None]:
        time, dates = self.times[obs.t].to(obs.state.dtype), self.timeline.exercisable
        return self.payoff(time, obs.named).to(time.dtype), None if dates is None else dates[obs.t]

    def inputs(self, obs: PathObservation[Self]) -> list[Tensor]:
        prices = obs.named.log_prices
        return [
            prices.mean(-1),
            obs.right[0],
            *(obs[name] for name in self.memory),
            *self.market.context(obs.named).unbind(-1),
            *(prices.unbind(-1) if self.market.assets > 1 else ()),
        ]
