"""What the agents that learn by playing episodes share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor

from qrl.agents.protocol import CURVE_BEND, CURVE_VALUES, Progress, Saveable
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import check_loss
from qrl.numerics.recurrence import backward_sum

EPSILON_DECAY = 0.2


def epochs(rounds: int) -> list[range]:
    """Group the rounds into epochs. After each, a learner reports and may be checkpointed.

    The first are the shortest, since a learning curve bends most there.
    """
    count = max(rounds // 200, CURVE_VALUES)
    ends = sorted({math.ceil(rounds * (n / count) ** CURVE_BEND) for n in range(count + 1)})
    return [range(*pair) for pair in pairwise(ends)]


@dataclass(frozen=True)
class TrainingPlan:
    """How a budget of transitions is spent."""

    env: Env
    episodes: int  # in each round
    rounds: int

    @classmethod
    def of(cls, env: Env, transitions: float, per_round: float) -> "TrainingPlan":
        episodes = max(int(min(per_round, transitions)) // env.steps, env.min_batch)
        return cls(env, episodes, max(round(transitions / (episodes * env.steps)), 1))

    @property
    def per_round(self) -> int:
        return self.episodes * self.env.steps

    @torch.no_grad()
    def play(
        self, epoch: range, behaviour: Callable[[Observation, float], Tensor], rng: Generator
    ) -> Iterator[tuple[float, Episodes]]:
        """Each round's episodes and the share of training done, which `behaviour` is told too."""
        done = epoch.start / self.rounds
        played = self.env.play(lambda obs: behaviour(obs, done), self.episodes, len(epoch), rng)
        for index, episodes in zip(epoch, played, strict=True):
            yield done, episodes
            done = (index + 1) / self.rounds

    def progress(self, epoch: range, loss: Tensor, policy: Saveable) -> Progress:
        done, transitions = epoch.stop / self.rounds, epoch.stop * self.per_round
        return Progress(done, transitions, check_loss(float(loss.detach())), policy)


def exploration(done: float, final: float, decay: float = EPSILON_DECAY) -> float:
    """Epsilon, which falls geometrically from 1 to its final value in that share of training."""
    return math.pow(final, min(done / decay, 1))


def greedy(values: Tensor, obs: Observation) -> Tensor:
    """The best action, given the values (..., actions) of those that carry on."""
    actions = values.shape[-1]
    if actions == 1:
        return (obs.may_exit & (obs.exit > values[..., 0])).long()
    best, action = values.max(-1)
    return action.masked_fill_(obs.may_exit & (obs.exit > best), actions)


def likeliest(logits: Tensor, obs: Observation) -> Tensor:
    """The action with the largest logit. The exit's is zero."""
    return greedy(logits + obs.exit[..., None], obs)


def log_probabilities(logits: Tensor, may_exit: Tensor) -> Tensor:
    """From logits (..., actions) to (actions + 1, ...). The exit is last, and its logit is zero.

    Actions lie along the first axis because a softmax over a short last one is slow.
    """
    exit_logit = (may_exit.float() - 1).mul_(1e9)
    return torch.cat([logits.movedim(-1, 0), exit_logit[None]]).log_softmax(0)


def draw_action(log_probs: Tensor, rng: Generator) -> Tensor:
    draw = torch.rand(log_probs.shape[1:], generator=rng, device=rng.device)
    below = probabilities(log_probs).cumsum(0)
    return (below[:-1] < draw.mul_(below[-1])).sum(0)


def entropy_of(log_probs: Tensor) -> Tensor:
    return -(probabilities(log_probs) * log_probs).sum(0)


def probabilities(log_probs: Tensor) -> Tensor:
    # Unlike exp, softmax stays fast where its result underflows, as a barred exit's does.
    return log_probs.softmax(0)


def explore(action: Tensor, actions: int, epsilon: float, rng: Generator) -> Tensor:
    """With chance epsilon, a random action instead. Never the exit, whose reward is known."""
    draw = torch.rand(action.shape, generator=rng, device=rng.device)
    # A draw just below epsilon can round up to one action too many.
    other = (draw * (actions / (epsilon or 1))).long().clamp_max_(actions - 1)
    return torch.where(draw < epsilon, other, action)


def value_of(action: Tensor, values: Tensor, obs: Observation) -> Tensor:
    """The value of each chosen action, be it the exit or one of those that carry on."""
    actions = values.shape[-1]
    going = values.gather(-1, action.clamp_max(actions - 1)[..., None])[..., 0]
    return going.lerp(obs.exit, (action == actions).float())


def lambda_returns(
    reward: Tensor, taken: Tensor, following: Tensor, trace: Tensor, retrace: Tensor | float = 1.0
) -> Tensor:
    """The return on each action that carries an episode on. All are (steps, paths).

    `taken` is the estimated value of that action, and `following` that of the next state. Each
    later step's error is added in as far as its `trace` carries it back: 0 gives the one-step
    target, and 1 the whole realised return. `retrace` is that of the episodes.
    """
    return taken + backward_sum(reward + following - taken, trace.roll(-1, 0) * retrace)
