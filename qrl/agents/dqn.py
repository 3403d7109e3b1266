"""Deep Q-learning (Mnih et al., 2015) with double Q-learning (van Hasselt et al., 2016).

Each round plays episodes epsilon-greedily into the replay memory, draws episodes from it, works out
their targets with the target network, and fits the online network to them in minibatches.
"""

import math
import random
from collections import deque
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.playing import (
    EPSILON_DECAY,
    TrainingPlan,
    epochs,
    exploration,
    explore,
    greedy,
    lambda_returns,
    value_of,
)
from qrl.agents.protocol import InPlaceTensors, Tensors, TrainingMonitor
from qrl.config.agents import DqnConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.fitting import squared_error, squared_error_step
from qrl.numerics.network import Adam, Network

ROUND = 5000  # transitions played between two rounds of updates
BOOTSTRAPS = 50  # the most that a value passes through, on its way to the first step
UNDECIDED = 0.1  # added to the margin where there is no exit, so that replay favours it less


@dataclass(frozen=True)
class QPolicy:
    """Greedy in Q. The network gives each action's Q-value less the exit's, over the scale.

    Unless it is `relative`, the network gives the Q-value itself, over the scale.
    """

    network: Network
    relative: bool = True

    def origin(self, obs: Observation) -> Tensor:
        return obs.exit if self.relative else torch.zeros_like(obs.exit)

    def values(self, obs: Observation) -> Tensor:
        leads = self.network(obs.features)
        return leads.mul_(obs.scale[..., None]).add_(self.origin(obs)[..., None])

    def holding(self, obs: Observation) -> Tensor:
        return self.values(obs).amax(-1)

    def act(self, obs: Observation) -> Tensor:
        return greedy(self.values(obs), obs)

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


class ReplayBuffer:
    """The latest rounds of episodes."""

    def __init__(self, env: Env, rounds: int) -> None:
        self.env, self.rounds = env, deque[Episodes](maxlen=rounds)

    def snapshot(self) -> Tensors:
        if not self.rounds:
            return {}
        saved = {
            "states": torch.stack([past.obs.state for past in self.rounds]),
            "actions": torch.stack([past.action for past in self.rounds]),
            "rewards": torch.stack([past.reward for past in self.rounds]),
        }
        for index, others in enumerate(zip(*(past.others for past in self.rounds), strict=True)):
            saved[f"other {index}"] = torch.stack([obs.state for obs, _ in others])
            saved[f"weight {index}"] = torch.stack([weight for _, weight in others])
        if ratios := [past.likelihood for past in self.rounds if past.likelihood is not None]:
            saved["likelihoods"] = torch.stack(ratios)
        return saved

    def restore(self, saved: Tensors) -> None:
        env, count = self.env, sum(name.startswith("other") for name in saved)
        for at, states in enumerate(saved["states"]):
            others = [
                (
                    env.observe(slice(1, None), saved[f"other {index}"][at]),
                    saved[f"weight {index}"][at],
                )
                for index in range(count)
            ]
            obs = env.observe(slice(0, env.steps + 1), states)
            ratio = saved["likelihoods"][at] if "likelihoods" in saved else None
            self.rounds.append(
                Episodes(obs, saved["actions"][at], saved["rewards"][at], others, ratio)
            )


@dataclass(frozen=True)
class Dqn:
    config: DqnConfig

    def resolved(self, env: Env, effort: float) -> DqnConfig:
        horizon = min(env.steps, 1 / (1 - env.gamma + 1e-9))
        return self.config.filled(
            # Without shaping, the targets are too noisy for a larger rate.
            lr=0.01 * env.lr_scale if env.shaping else 0.01,
            transitions=math.ceil(400_000 * env.effort * effort),
            # Each bootstrap adds the network's error, so long episodes take longer returns.
            trace=max(1 - BOOTSTRAPS / horizon, 0.5),
        )

    @torch.no_grad()
    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> QPolicy:
        config, online = self.resolved(env, monitor.effort), self.untrained(env)
        assert config.lr and config.transitions and config.trace is not None
        online.network.randomise(rng)
        target = QPolicy(online.network.copy(), online.relative)
        plan = TrainingPlan.of(env, config.transitions, ROUND)
        updates = math.ceil(config.reuse * plan.per_round / config.batch)
        optimiser = Adam(
            online.network, config.lr, plan.rounds * updates, config.averaging is not False
        )
        memory = ReplayBuffer(env, math.ceil(config.replay / plan.per_round))

        def behaviour(obs: Observation, done: float) -> Tensor:
            epsilon = exploration(done, config.epsilon, config.epsilon_decay or EPSILON_DECAY)
            return explore(online.act(obs), env.actions, epsilon, rng)

        kept = optimiser, memory, InPlaceTensors(target.tensors())
        for epoch in monitor.epochs(epochs(plan.rounds), rng, *kept):
            recall = random.Random(rng.initial_seed() + epoch.start)
            for played, (_, fresh) in enumerate(plan.play(epoch, behaviour, rng), epoch.start + 1):
                memory.rounds.append(fresh)
                replayed = [
                    self._examples(past, online, target, env.gamma, config.trace)
                    for past in (fresh, recall.choice(memory.rounds))
                ]
                features, action, returns, priority = map(torch.cat, zip(*replayed, strict=True))
                rows = _sample(priority, updates * config.batch, rng)
                taken = action[rows, None] == torch.arange(env.actions, device=env.device)
                columns = features[rows], returns[rows, None], taken.float()
                # The loss is (Q(s, a) - return)^2, at the action that was taken.
                for minibatch in zip(*(x.split(config.batch) for x in columns), strict=True):
                    squared_error_step(optimiser, *minibatch)
                if played % (config.target_period or 1) == 0:
                    target.network.weights.lerp_(online.network.weights, config.target_rate)
            loss = squared_error(online.network, *minibatch) / config.batch
            monitor.report(plan.progress(epoch, loss, online))
        return online

    def _examples(
        self, past: Episodes, online: QPolicy, target: QPolicy, gamma: float, trace: float
    ) -> tuple[Tensor, ...]:
        """Each transition's features, action, lambda-return and priority for replay."""

        def appraise(obs: Observation) -> tuple[Tensor, Tensor, Tensor]:
            # Double Q-learning: the online network chooses, and the target network values.
            values = target.values(obs)
            best = greedy(values, obs) if self.config.double is False else online.act(obs)
            best[-1] = values.shape[-1]  # at the last date only the exit is left
            return best, values, value_of(best, values, obs)

        obs = past.obs
        best, values, following = appraise(obs)
        following = past.expected(lambda other: appraise(other)[2], following[1:])
        carried_on = past.action < values.shape[-1]
        taken = values[:-1].gather(-1, (past.action * carried_on)[..., None])[..., 0]
        # Watkins's rule: a trace runs through greedy actions only.
        carry = trace * gamma * (carried_on & (past.action == best[:-1]))
        scale = obs.scale[:-1]
        returns = (
            lambda_returns(past.reward, taken, gamma * following, carry, past.retrace)
            - online.origin(obs)[:-1]
        ) / scale
        # An error costs something only where it can change the decision.
        regret = values[:-1].amax(-1) - taken
        margin = torch.where(obs.may_exit[:-1], (taken - obs.exit[:-1]).abs(), regret) / scale
        margin += UNDECIDED * ~obs.may_exit[:-1]
        priority = carried_on / (1 + self.config.priority * margin)
        return tuple(x.flatten(0, 1) for x in (obs.features[:-1], past.action, returns, priority))

    def untrained(self, env: Env) -> QPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], env.actions)
        return QPolicy(
            Network.zeros(sizes, env.device, self.config.activation),
            self.config.relative is not False,
        )


def _sample(priority: Tensor, count: int, rng: Generator) -> Tensor:
    """Rows in random order, each about as often as its priority says."""
    total = priority.cumsum(0)
    places = torch.arange(count, device=rng.device) + torch.rand(
        (), generator=rng, device=rng.device
    )
    rows = torch.searchsorted(total, places * (total[-1] / count)).clamp_max_(len(total) - 1)
    return rows[torch.randperm(count, generator=rng, device=rng.device)]
