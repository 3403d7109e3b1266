"""Deep Q-learning (Mnih et al., 2015) with double Q-learning (van Hasselt et al., 2016).

Each round plays episodes epsilon-greedily into the replay memory, draws episodes from it, works out
their targets with the target network, and fits the online network to them in minibatches.
"""

import math
import random
from collections import deque
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from qrl.agents.playing import exploration, explore, greedy, lambda_returns, plan, value_of
from qrl.agents.protocol import Progress, Report
from qrl.config.agents import DqnConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import Adam, Network, check_loss

ROUND = 5000  # transitions played between two moves of the target network
UNDECIDED = 0.1  # how close a call it counts as, for replay, where there is no exit


@dataclass(frozen=True)
class QPolicy:
    """The network gives each action's lead over the exit, which is what a decision turns on."""

    network: Network

    def values(self, seen: Observation) -> Tensor:
        leads = self.network(seen.features)
        return leads.mul_(seen.scale[..., None]).add_(seen.exit[..., None])

    def holding(self, seen: Observation) -> Tensor:
        return self.values(seen).amax(-1)

    def act(self, seen: Observation) -> Tensor:
        return greedy(self.values(seen), seen)

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


@dataclass(frozen=True)
class Dqn:
    needs: ClassVar[type] = Env

    config: DqnConfig

    def train(self, env: Env, rng: Generator, report: Report) -> QPolicy:
        config = self.config
        online = self.untrained(env)
        online.network.randomise(rng)
        target = QPolicy(online.network.copy())
        budget = config.transitions or round(400_000 * env.effort)
        episodes, rounds = plan(budget, ROUND, env.steps)
        played = episodes * env.steps
        updates = math.ceil(config.reuse * played / config.batch)
        optimiser = Adam(online.network, config.lr, rounds * updates)
        memory: deque[Episodes] = deque(maxlen=math.ceil(config.replay / played))
        recall = random.Random(rng.initial_seed())
        epsilon = 1.0

        def behaviour(seen: Observation) -> Tensor:
            return explore(online.act(seen), env.actions, epsilon, rng)

        for index, fresh in enumerate(env.play(behaviour, episodes, rounds, rng), 1):
            memory.append(fresh)
            replayed = [
                self._examples(past, online, target) for past in (fresh, recall.choice(memory))
            ]
            features, action, wanted, priority = map(torch.cat, zip(*replayed, strict=True))
            rows = _sample(priority, updates * config.batch, rng)
            taken = action[rows, None] == torch.arange(env.actions, device=env.device)
            minibatches = (
                column.split(config.batch)
                for column in (features[rows], wanted[rows, None], taken.float())
            )
            for inputs, goal, mask in zip(*minibatches, strict=True):
                values, tape = online.network.forward(inputs)
                error = values.sub_(goal).mul_(mask)
                optimiser.step(tape, error)
            target.network.weights.lerp_(online.network.weights, config.target_rate)
            epsilon = exploration(index / rounds, config.epsilon)
            if index % math.ceil(rounds / 25) == 0 or index == rounds:
                loss = check_loss(float(error.square().sum(1).mean()))
                report(Progress(index / rounds, index * played, loss, online))
        return online

    def _examples(self, past: Episodes, online: QPolicy, target: QPolicy) -> tuple[Tensor, ...]:
        """Each transition's features, action, target and priority."""

        def appraise(seen: Observation) -> tuple[Tensor, Tensor, Tensor]:
            # Double Q-learning: the online network chooses, and the target network values.
            best, values = online.act(seen), target.values(seen)
            best[-1] = values.shape[-1]  # at the last date only the exit is left
            return best, values, value_of(best, values, seen)

        seen = past.seen
        best, values, following = appraise(seen)
        following = following[1:]
        if past.twin:
            following = following.lerp(appraise(past.twin)[2], 0.5)
        carried_on = past.action < values.shape[-1]
        taken = values[:-1].gather(-1, (past.action * carried_on)[..., None])[..., 0]
        # Watkins's rule: a trace runs through greedy actions only.
        trace = self.config.trace * (carried_on & (past.action == best[:-1]))
        scale = seen.scale[:-1]
        wanted = (lambda_returns(past.reward, taken, following, trace) - seen.exit[:-1]) / scale
        # An error costs something only where it can change the decision.
        margin = torch.where(seen.may_exit[:-1], (taken - seen.exit[:-1]).abs() / scale, UNDECIDED)
        priority = carried_on / (1 + self.config.priority * margin)
        return tuple(x.flatten(0, 1) for x in (seen.features[:-1], past.action, wanted, priority))

    def untrained(self, env: Env) -> QPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], env.actions)
        return QPolicy(Network.zeros(sizes, env.device))


def _sample(priority: Tensor, count: int, rng: Generator) -> Tensor:
    """Rows in random order, each about as often as its priority says."""
    total = priority.cumsum(0)
    places = torch.arange(count, device=rng.device) + torch.rand(
        (), generator=rng, device=rng.device
    )
    rows = torch.searchsorted(total, places * (total[-1] / count)).clamp_max_(len(total) - 1)
    return rows[torch.randperm(count, generator=rng, device=rng.device)]
