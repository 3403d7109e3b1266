"""What the agents that learn by playing episodes share."""

import math

import torch
from torch import Generator, Tensor

from qrl.envs.protocol import Observation
from qrl.numerics.recurrence import backward_sum

FEWEST_EPISODES = 4


def plan(transitions: int, per_round: int, steps: int) -> tuple[int, int]:
    """The episodes in a round, and the number of rounds, that spend a budget of transitions."""
    episodes = max(min(per_round, transitions) // steps, FEWEST_EPISODES)
    return episodes, max(round(transitions / (episodes * steps)), 1)


def exploration(done: float, final: float) -> float:
    """Epsilon, which falls geometrically from 1 to its final value in a fifth of the training."""
    return math.pow(final, min(5 * done, 1))


def greedy(values: Tensor, seen: Observation) -> Tensor:
    """The best action, given the values (..., actions) of those that carry on."""
    actions = values.shape[-1]
    if actions == 1:
        return (seen.may_exit & (seen.exit > values[..., 0])).long()
    best, action = values.max(-1)
    return action.masked_fill_(seen.may_exit & (seen.exit > best), actions)


def explore(action: Tensor, actions: int, epsilon: float, rng: Generator) -> Tensor:
    """With chance epsilon, a random action instead. Never the exit, whose reward is known."""
    draw = torch.rand(action.shape, generator=rng, device=rng.device)
    return torch.where(draw < epsilon, (draw * (actions / (epsilon or 1))).long(), action)


def value_of(action: Tensor, values: Tensor, seen: Observation) -> Tensor:
    """The value of each chosen action, be it the exit or one of those that carry on."""
    actions = values.shape[-1]
    going = values.gather(-1, action.clamp_max(actions - 1)[..., None])[..., 0]
    return going.lerp(seen.exit, (action == actions).float())


def lambda_returns(reward: Tensor, taken: Tensor, following: Tensor, trace: Tensor) -> Tensor:
    """The return on each action that carries an episode on. All are (steps, paths).

    `taken` is the estimated value of that action, and `following` that of the next state. Each
    later step's error is added in as far as its `trace` carries it back: 0 gives the one-step
    target, and 1 the whole realised return.
    """
    return taken + backward_sum(reward + following - taken, trace.roll(-1, 0))
