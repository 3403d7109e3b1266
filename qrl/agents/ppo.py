"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantages (2016).

Each round plays the stochastic policy, and then takes a few passes of minibatch steps on the
clipped objective. The actor and the critic are separate networks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Generator, Tensor
from torch.nn.functional import mse_loss

from qrl.agents.playing import (
    TrainingPlan,
    draw_action,
    entropy_of,
    epochs,
    likeliest,
    log_probabilities,
)
from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import PpoConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import Adam, Network
from qrl.numerics.recurrence import backward_sum

SHARPNESS = 3.0  # what the logits are multiplied by
# The least lambda in the critic's targets. More is noisier; less takes more rounds to carry a value
# back to the first step.
CRITIC_TRACE = 0.95
SHORT_TRAINING = 400_000  # transitions
LARGEST_LOG_RATIO = 5.0  # keeps one very unlikely action from swamping a minibatch
FINAL_NOISE = 0.4  # as a share of the first


class Head(Protocol):
    """The distribution of the action, given the actor's outputs. `done` is a share of training."""

    def mode(self, outputs: Tensor, obs: Observation) -> Tensor: ...

    def draw(self, outputs: Tensor, obs: Observation, done: float, rng: Generator) -> Tensor: ...

    def log_prob_and_entropy(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor | None]:
        """The actions' log probabilities up to a constant, and the entropy if it is learned."""

    def carried_on(self, action: Tensor) -> Tensor:
        """1 where the action is not the exit."""


@dataclass(frozen=True)
class Categorical:
    actions: int

    def mode(self, outputs: Tensor, obs: Observation) -> Tensor:
        return likeliest(outputs, obs)

    def draw(self, outputs: Tensor, obs: Observation, done: float, rng: Generator) -> Tensor:
        return draw_action(log_probabilities(SHARPNESS * outputs, obs.may_exit), rng)

    def log_prob_and_entropy(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor | None]:
        log_probs = log_probabilities(SHARPNESS * outputs, may_exit)
        return log_probs.gather(0, action[None])[0], entropy_of(log_probs)

    def carried_on(self, action: Tensor) -> Tensor:
        return (action < self.actions).float()


@dataclass(frozen=True)
class Gaussian:
    noise: float

    def deviation(self, done: float) -> float:
        return self.noise * FINAL_NOISE**done

    def mode(self, outputs: Tensor, obs: Observation) -> Tensor:
        return outputs

    def draw(self, outputs: Tensor, obs: Observation, done: float, rng: Generator) -> Tensor:
        noise = torch.randn(outputs.shape, generator=rng, device=rng.device)
        return outputs.add_(noise, alpha=self.deviation(done))

    def log_prob_and_entropy(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor | None]:
        squares = mse_loss(outputs, action, reduction="none")
        return squares.sum(-1) / (-2 * self.deviation(done) ** 2), None

    def carried_on(self, action: Tensor) -> Tensor:
        return torch.ones_like(action[..., 0])


@dataclass(frozen=True)
class ActorCritic:
    """Takes the likeliest action. The critic gives the state's value less the exit's."""

    actor: Network
    critic: Network
    head: Head

    def act(self, obs: Observation) -> Tensor:
        return self.head.mode(self.actor(obs.features), obs)

    def holding(self, obs: Observation) -> Tensor:
        """The critic's estimate, whichever action is taken. It plays no part in acting."""
        return torch.addcmul(obs.exit, self.critic(obs.features)[..., 0], obs.scale)

    def tensors(self) -> dict[str, Tensor]:
        return {"actor": self.actor.weights, "critic": self.critic.weights}


class Transitions(NamedTuple):
    """A rollout, or a minibatch of it, with a row for each transition."""

    features: Tensor
    may_exit: Tensor
    action: Tensor
    log_prob: Tensor  # under the policy that played it
    advantage: Tensor  # standardised
    returns: Tensor  # in the critic's units


@dataclass(frozen=True)
class Ppo:
    config: PpoConfig

    def resolved(self, env: Env, effort: float) -> PpoConfig:
        transitions = self.config.transitions or math.ceil(2_000_000 * env.effort * effort)
        # The clipping sets the size of an update, whatever the env. But a short training has too
        # few updates to carry a continuous action far, so it takes larger ones.
        haste = min(max(math.sqrt(SHORT_TRAINING / transitions), 1), 3) if env.continuous else 1
        return self.config.filled(
            lr=0.004 * haste,
            transitions=transitions,
            rollout=min(max(transitions // 100, 4000), 2**18),
            trace=1 - 1 / env.credit_horizon,
            entropy=None if env.continuous else 0.3 * env.entropy_scale,
        )

    def untrained(self, env: Env) -> ActorCritic:
        config, inputs = self.config, env.example().features.shape[-1]
        head = Gaussian(config.noise) if env.continuous else Categorical(env.actions)
        actor, critic = (
            Network.zeros(config.sizes(inputs, n), env.device, config.activation)
            for n in (env.actions, 1)
        )
        return ActorCritic(actor, critic, head)

    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> ActorCritic:
        config, policy = self.resolved(env, monitor.effort), self.untrained(env)
        assert config.lr and config.transitions and config.rollout and config.trace is not None
        actor, critic, head = policy.actor, policy.critic, policy.head
        actor.randomise(rng)
        critic.randomise(rng)
        plan = TrainingPlan.of(env, config.transitions, config.rollout)
        minibatches = min(config.minibatches, plan.per_round)
        updates = plan.rounds * config.epochs * minibatches
        optimisers = Adam(actor, config.lr, updates), Adam(critic, 2 * config.lr, updates)

        for epoch in monitor.epochs(epochs(plan.rounds), rng, *optimisers):
            for done, rollout in _rollouts(plan, epoch, policy, config.trace, rng):
                for batch in _minibatches(rollout, minibatches, config.epochs, rng):
                    log_prob, entropy = head.log_prob_and_entropy(
                        actor(batch.features), batch.may_exit, batch.action, done
                    )
                    ratio = (log_prob - batch.log_prob).clamp_max(LARGEST_LOG_RATIO).exp()
                    # min(r A, clip(r, 1 - eps, 1 + eps) A) = min(r A, A + eps |A|)
                    ceiling = batch.advantage.add(batch.advantage.abs(), alpha=config.clip)
                    objective = (ratio * batch.advantage).clamp_max(ceiling)
                    if entropy is not None and config.entropy:
                        objective = objective + config.entropy * (1 - done) ** 2 * entropy
                    value_loss = mse_loss(critic(batch.features), batch.returns)
                    loss = value_loss - objective.mean()

                    for optimiser in optimisers:
                        optimiser.zero_grad()
                    loss.backward()
                    for optimiser in optimisers:
                        optimiser.step()
            monitor.report(plan.progress(epoch, value_loss, policy))
        return policy


@torch.inference_mode()
def _rollouts(
    plan: TrainingPlan, epoch: range, policy: ActorCritic, trace: float, rng: Generator
) -> Iterator[tuple[float, Transitions]]:
    """Plays the stochastic policy for each round of an epoch. Also gives the share that is done."""

    def behaviour(obs: Observation, done: float) -> Tensor:
        return policy.head.draw(policy.actor(obs.features), obs, done, rng)

    for done, played in plan.play(epoch, behaviour, rng):
        yield done, _transitions(played, policy, plan.env.gamma, trace, done)


def _transitions(
    played: Episodes, policy: ActorCritic, gamma: float, trace: float, done: float
) -> Transitions:
    """The episodes' transitions, with generalised advantages whose lambda is `trace`."""
    obs, carried_on = played.obs, policy.head.carried_on(played.action)

    def values(of: Observation) -> Tensor:
        value = policy.holding(of)
        value[-1] = of.exit[-1]
        return value

    value, leaving, scale = values(obs), obs.exit[:-1], obs.scale[:-1]
    following = played.expected(values, value[1:])
    td_error = leaving.lerp(played.reward + gamma * following, carried_on) - value[:-1]
    carry = gamma * carried_on * played.retrace
    advantage = backward_sum(td_error, trace * carry) / scale
    returns = backward_sum(td_error, max(trace, CRITIC_TRACE) * carry)
    returns = (returns + value[:-1] - leaving) / scale
    columns = obs.features[:-1], obs.may_exit[:-1], played.action, advantage, returns
    features, may_exit, action, advantage, returns = (x.flatten(0, 1).contiguous() for x in columns)
    log_prob, _ = policy.head.log_prob_and_entropy(policy.actor(features), may_exit, action, done)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-12)
    return Transitions(features, may_exit, action, log_prob, advantage, returns[:, None])


def _minibatches(
    rollout: Transitions, count: int, passes: int, rng: Generator
) -> Iterator[Transitions]:
    """Each pass shuffles the rollout, and splits it into `count` parts."""
    for _ in range(passes):
        order = torch.randperm(len(rollout.action), generator=rng, device=rng.device)
        shuffled = (column.index_select(0, order).tensor_split(count) for column in rollout)
        yield from map(Transitions, *shuffled)
