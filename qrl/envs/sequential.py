"""A problem that is played a step at a time, because each action changes the next state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self, runtime_checkable

import torch
from torch import Generator, Tensor

from qrl.config.job import Problem
from qrl.contracts.protocol import Dates
from qrl.envs.protocol import Actor, Behaviour, Episodes
from qrl.numerics.blocks import block_size, drawn_ahead

Decide = Callable[[int, Tensor], Tensor]  # the orders at a date, given the states


@dataclass(frozen=True)
class Rewards:
    """What some steps brought. `control_variate` is any part of it that has mean zero."""

    profit: Tensor  # before costs
    costs: Tensor | float = 0.0
    penalty: Tensor | float = 0.0  # for risk: part of the objective, but not money
    traded: Tensor | float = 0.0
    control_variate: Tensor | float = 0.0
    # Rewards with less noise, and the same mean over an episode. An env gives them in place of
    # `control_variate` where that can be so large that subtracting it would round the rest away.
    expected: Tensor | None = None

    @property
    def reward(self) -> Tensor:
        return self.profit - self.costs - self.penalty

    @property
    def expected_reward(self) -> Tensor:
        return self.reward - self.control_variate if self.expected is None else self.expected


class StatePart(NamedTuple):
    """The next numbers of a state, as qrl.load names them, and the range that is learned."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    needed: bool = False  # whether it is observed, and random even today
    width: int = 1


@runtime_checkable
class OrderRule(Protocol):
    """A policy that gives its orders in the market's units, and not as a learner's actions."""

    def orders(self, obs: "SequentialObservation") -> Tensor: ...


@dataclass(frozen=True)
class Rollout:
    """Whole episodes. Dates lie along the first axis, and paths along the second."""

    states: Tensor  # one date more than the others
    orders: Tensor
    rewards: Rewards


class Sequential(ABC):
    """A state is (..., paths, numbers). `t` indexes tables that are (steps + 1, 1), like `clock`.

    An action is in a learner's units: an index, or numbers that are mostly within 1 of zero. An
    order is what that comes to in the market. Everything but `draw` is a pure function.
    """

    actions: int
    continuous = False
    cells: int | None = None
    gamma = 1.0
    credit_horizon = 2.5
    min_batch = 64  # each step has a fixed cost, however few episodes take it
    effort = 1.0
    lr_scale = 1.0
    entropy_scale = 1.0
    holding = "position"  # what the first number of the state is
    jumps = False  # whether the state makes random jumps, which a sample may never meet
    negligible = 0.0  # an amount too small to tell from zero

    def __init__(self, problem: Problem, device: torch.device, steps: int = 0) -> None:
        self.problem, self.config, self.device = problem, problem.env, device
        self.steps: int = steps or problem.env.steps
        self.shaping: bool = problem.env.shaping
        self.left = torch.arange(self.steps, -1, -1, device=device).float()[:, None]
        self.clock = self.left / self.steps

    @classmethod
    def build(cls, problem: Problem, device: torch.device) -> Self:
        return cls(problem, device)

    @abstractmethod
    def draw(self, paths: int, rng: Generator, training: bool) -> tuple[Tensor, Tensor]:
        """The first states, and all the noise that is to come: (steps, paths, numbers)."""

    @abstractmethod
    def features(self, t: Dates, state: Tensor) -> list[Tensor]:
        """What the agent may see, each of about unit size."""

    @abstractmethod
    def scale(self, t: Dates, state: Tensor) -> Tensor:
        """About how large the rewards still to come are, the potential aside."""

    @abstractmethod
    def order(self, t: Dates, state: Tensor, action: Tensor) -> Tensor: ...

    @abstractmethod
    def advance(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> Tensor: ...

    @abstractmethod
    def rewards(
        self, t: Dates, state: Tensor, order: Tensor, after: Tensor, noise: Tensor
    ) -> Rewards: ...

    def potential(self, t: Dates, state: Tensor) -> Tensor:
        """A part of the value that shaping spares the learner. It is zero after the last step."""
        return torch.zeros_like(state[..., 0])

    def unavoidable(self, t: int, state: Tensor) -> Tensor | float:
        """Any costs still to come that the expected rewards leave out, as they cancel in a sum."""
        return 0.0

    def state_parts(self) -> list[StatePart]:
        return [StatePart("state", width=self.example().state.shape[-1])]

    def in_market_units(self, state: Tensor, order: Tensor) -> Tensor:
        """An order as a user of the policy is told it."""
        return order

    def position(self, t: Dates, state: Tensor) -> Tensor:
        """For a table: the middle of the state's cell, between 0 and 1."""
        raise NotImplementedError

    def alternatives(self, played: Rollout) -> list[tuple[Tensor, Tensor]]:
        """For shaping: all the states that each step could have led to, and their chances."""
        return []

    def likelihood(self, played: Rollout) -> Tensor | None:
        """Where training favours rare states: each step's true chance over that used."""
        return None

    def weighted_draw(self, paths: int, rng: Generator) -> tuple[Tensor, Tensor, Tensor | float]:
        """A draw to evaluate on. It may favour rare events, so each step's amounts get a weight."""
        return *self.draw(paths, rng, False), 1.0

    def over(self, state: Tensor) -> Tensor:
        """Where nothing more can happen, though steps remain."""
        return torch.zeros_like(state[..., 0], dtype=torch.bool)

    def recorded(self) -> list[tuple[Tensor, Tensor]]:
        """Where the market is a record: all its training episodes, and all its held-out ones."""
        return []

    def view(self, need: str) -> Self:
        return self

    def step_by_step(self, problem: Problem) -> Self:
        """The problem as Gymnasium plays it."""
        return self

    def observe(self, t: Dates, state: Tensor) -> "SequentialObservation":
        return SequentialObservation(self, t, state)

    def example(self) -> "SequentialObservation":
        return self.observe(0, self.draw(1, Generator(self.device), True)[0])

    def following(self, policy: "Actor[SequentialObservation] | OrderRule") -> Decide:
        """The orders that a policy places, as a function of the date and the states."""
        if isinstance(policy, OrderRule):
            return lambda t, state: policy.orders(self.observe(t, state))
        return lambda t, state: self.order(t, state, policy.act(self.observe(t, state)))

    def step(self, t: Dates, state: Tensor, order: Tensor, noise: Tensor) -> tuple[Tensor, Rewards]:
        after = self.advance(t, state, order, noise)
        return after, self.rewards(t, state, order, after, noise)

    def roll(self, decide: Decide, state: Tensor, noise: Tensor) -> Rollout:
        states, orders = [state], []
        for t, step_noise in enumerate(noise):
            orders.append(decide(t, states[-1]))
            states.append(self.advance(t, states[-1], orders[-1], step_noise))
        path, placed = torch.stack(states), torch.stack(orders)
        rewards = self.rewards(slice(0, self.steps), path[:-1], placed, path[1:], noise)
        return Rollout(path, placed, rewards)

    def training_reward(self, rewards: Rewards, before: Tensor, after: Tensor) -> Tensor:
        """The reward that a learner is paid, given the potentials around its step."""
        if not self.shaping:
            return rewards.reward
        return rewards.expected_reward + (self.gamma * after - before)

    def play(
        self, behaviour: Behaviour, paths: int, rounds: int, rng: Generator
    ) -> Iterator[Episodes]:
        actions: list[Tensor] = []

        def decide(t: int, state: Tensor) -> Tensor:
            actions.append(behaviour(self.observe(t, state)))
            return self.order(t, state, actions[-1])

        def draw(count: int) -> tuple[Tensor, Tensor]:
            return self.draw(count, rng, True)

        together = block_size(self.device) // (paths * self.steps)
        for start, noise in drawn_ahead(draw, paths, rounds, together):
            actions.clear()
            played = self.roll(decide, start, noise)
            obs = self.observe(slice(0, self.steps + 1), played.states)
            alternatives = self.alternatives(played) if self.shaping else []
            others = [
                (self.observe(slice(1, None), state), weight) for state, weight in alternatives
            ]
            episodes = Episodes(
                obs,
                torch.stack(actions),
                played.rewards.reward,
                others,
                self.likelihood(played),
            )
            potential = self.potential(obs.t, obs.state)
            after = episodes.expected(lambda of: self.potential(of.t, of.state), potential[1:])
            reward = self.training_reward(played.rewards, potential[:-1], after)
            if not self.shaping:
                reward = reward * episodes.own_weight  # it depends on which state came
            yield replace(episodes, reward=reward)


class SequentialObservation:
    """An observation of a sequential problem. There is no exit: an episode ends with its steps."""

    def __init__(self, env: Sequential, t: Dates, state: Tensor) -> None:
        self.env, self.t, self.state = env, t, state

    @cached_property
    def features(self) -> Tensor:
        shape = self.state.shape[:-1]
        columns = [column.expand(shape) for column in self.env.features(self.t, self.state)]
        return torch.stack(columns).movedim(0, -1)

    @cached_property
    def position(self) -> Tensor:
        return self.env.position(self.t, self.state)

    @cached_property
    def scale(self) -> Tensor:
        return self.env.scale(self.t, self.state)

    @cached_property
    def exit(self) -> Tensor:
        return self.state.new_zeros(self.state.shape[:-1])

    @cached_property
    def may_exit(self) -> Tensor:
        return self.exit.bool()
