"""The two general ways in which an agent may see a problem: by playing it, or date by date.

Amounts are counted in the env's own unit. Paths lie along the last axis; where there are several
dates they lie along the first.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar, runtime_checkable

import torch
from torch import Generator, Tensor

from qrl.contracts.protocol import Dates
from qrl.numerics.quadrature import Quadrature


class Observation(Hashable, Protocol):
    """What an agent sees of some states.

    Beside the actions that carry an episode on, there may be an exit: an action that ends it for
    a known reward. Its index is `Env.actions`.
    """

    @property
    def t(self) -> Dates: ...

    @property
    def state(self) -> Tensor:
        """Only for storing, and handing back to `Env.observe`."""

    @property
    def features(self) -> Tensor:
        """A network's inputs, of about unit size: (..., features)."""

    @property
    def position(self) -> Tensor:
        """A table's input, between 0 and 1 on nearly all paths."""

    @property
    def scale(self) -> Tensor:
        """About how large the rewards still to come are. Learners fit values divided by it."""

    @property
    def exit(self) -> Tensor:
        """The reward for leaving now; at the last date, all that is left to earn."""

    @property
    def may_exit(self) -> Tensor: ...


@dataclass(frozen=True)
class Episodes:
    """Whole episodes. An exit does not move the market, so a new episode goes on from each one."""

    obs: Observation  # (steps + 1, paths)
    action: Tensor  # (steps, paths), with a last axis where actions are continuous
    reward: Tensor  # (steps, paths), for an action that carries on
    # With shaping: states (steps, paths) that might have come next instead, and their weights.
    others: Sequence[tuple[Observation, Tensor]] = ()
    # Where exploration favours rare states: each step's true chance, over that which it was given.
    likelihood: Tensor | None = None

    @cached_property
    def own_weight(self) -> Tensor | float:
        """The weight of the state that came, in a mean. Mere rounding leaves it none."""
        if not self.others:
            return 1.0 if self.likelihood is None else self.likelihood
        rest = 1 - torch.stack([weight for _, weight in self.others]).sum(0)
        return rest.masked_fill_(rest.abs() < 1e-5, 0)

    @property
    def retrace(self) -> Tensor | float:
        """What a trace is multiplied by at each step: the likelihood, cut at 1 (as in Retrace)."""
        return 1.0 if self.likelihood is None else self.likelihood.clamp_max(1)

    def expected(self, value: Callable[[Observation], Tensor], came: Tensor) -> Tensor:
        """The next value with less noise, given that of the states that `came`."""
        mean = came * self.own_weight
        for obs, weight in self.others:
            mean.addcmul_(value(obs), weight)
        return mean


Behaviour = Callable[[Observation], Tensor]
Obs = TypeVar("Obs", contravariant=True)


@runtime_checkable
class Actor(Protocol[Obs]):
    """Anything that chooses actions from observations."""

    def act(self, obs: Obs) -> Tensor:
        """The action at each state: an index, or numbers along a last axis if it is continuous."""


class Env(Protocol):
    """A problem that is learned by playing it."""

    steps: int
    actions: int  # how many there are to choose from, or how many numbers make one up
    continuous: bool
    gamma: float  # the discount on each later step, beyond any that its reward already holds
    credit_horizon: float  # about how many steps' rewards it pays to credit an action with
    min_batch: int  # the fewest episodes that it pays to play at once
    lr_scale: float  # multiplies default learning rates: above 1 where large steps are safe
    entropy_scale: float  # multiplies default entropy bonuses: below 1 where exploring is easy
    cells: int | None  # how many positions a table should tell apart; None leaves that to it
    shaping: bool
    device: torch.device

    @property
    def effort(self) -> float:
        """What learners' default budgets are multiplied by. It is 1 on an everyday problem."""

    def example(self) -> Observation:
        """An observation, to take shapes from."""

    def observe(self, t: Dates, state: Tensor) -> Observation: ...

    def play(
        self, behaviour: Behaviour, paths: int, rounds: int, rng: Generator
    ) -> Iterator[Episodes]:
        """Batches of episodes from exploring starts, each played only when it is asked for."""


class StoppingObservation(Observation, Protocol):
    """An observation of a stopping problem, with the parts that its value is made of.

    The value of holding, with the date's flow, is `control + excess`. The control is a martingale
    that is known in closed form, or zero. A learner estimates the excess, as `base` plus `scale`
    times its own function.
    """

    @property
    def gain(self) -> Tensor:
        """The payoff less the control."""

    @property
    def exercise_value(self) -> Tensor:
        """The gain where the terms allow exercise, and minus infinity elsewhere."""

    @property
    def floor(self) -> Tensor | float:
        """The least that the excess can be. Exercise can be right only for a gain above it."""

    @property
    def alive(self) -> Tensor | None:
        """Where the contract has not ended by itself, if it can. Elsewhere the excess is `base`."""

    @property
    def flow(self) -> Tensor | None:
        """What holding earns on this date itself, if the contract has flows."""

    @property
    def base(self) -> Tensor:
        """A potential that is no martingale, or zero."""

    @property
    def limits(self) -> Tensor | None:
        """Where an estimate could run away: the least and the most excess there can be (..., 2)."""

    @property
    def coordinate(self) -> Tensor:
        """The direction in which values bend most, for a spline to follow."""

    @property
    def terms(self) -> Tensor | None:
        """The functions of the rest of the state that a regression multiplies the spline by."""

    def index(self, t: int) -> int:
        """Where a date lies among these."""

    def at(self, t: int) -> "StoppingObservation":
        """One of these dates. Each part is still worked out for all of them at once."""


class Stopping(Protocol):
    """A problem of when to stop, which can also be solved backwards from its last date."""

    steps: int
    factors: int
    noises: int
    contracts: int  # how many problems lie along the leading axis
    block: int  # how many states to work on at once
    shaping: bool
    device: torch.device

    @property
    def draws(self) -> int:
        """How many successors of a state give a close estimate of a mean over them."""

    @property
    def one_factor(self) -> bool:
        """Whether values depend on the coordinate alone, in each of a few cases of the terms."""

    def example(self) -> StoppingObservation: ...

    def observe(self, t: Dates, state: Tensor) -> StoppingObservation: ...

    def exploring_starts(self, paths: int, rng: Generator) -> Tensor:
        """States at the first date, spread around today's so that training covers more of them."""

    def walk(self, first: int, steps: int, state: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """`state` at date `first` and the states that follow it, and the noise that led to them."""

    def explore(
        self, first: int, steps: int, state: Tensor, rng: Generator, widely: bool = False
    ) -> Tensor:
        """Such states, to train on. A path that has ended goes on as a copy of a live one.

        With `widely`, the steps need not be the model's, so that they may reach further out.
        """

    def quadrature(self, draws: int) -> Quadrature: ...

    def successors(
        self, t: slice, state: Tensor, rule: Quadrature, rng: Generator
    ) -> Iterator[tuple[StoppingObservation, Tensor]]:
        """Draws of each state's next one, along a new first axis, and their weights.

        They come a block of paths at a time. A weighted sum over them is an unbiased mean.
        """


def mean_over(
    successors: Iterable[tuple[StoppingObservation, Tensor]],
    value: Callable[[StoppingObservation], Tensor],
) -> Tensor:
    return torch.cat([(value(obs) * weights).sum(0) for obs, weights in successors], -1)
