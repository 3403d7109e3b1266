"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantages (2016).

Each round plays the stochastic policy, and then takes a few passes of minibatch steps on the
clipped objective. The actor and the critic are separate networks.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Generator, Tensor

from qrl.agents.playing import (
    TrainingPlan,
    chances_of,
    draw_action,
    epochs,
    likeliest,
    score_slopes,
)
from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import PpoConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import Adam, Network
from qrl.numerics.recurrence import backward_sum

SHARPNESS = 3.0  # what the logits are multiplied by
CRITIC_TRACE = 0.95
FINAL_NOISE = 0.4  # as a share of the first


class Head(Protocol):
    """The distribution of the action, given the actor's outputs. `done` is a share of training."""

    def mode(self, outputs: Tensor, obs: Observation) -> Tensor: ...

    def draw(self, outputs: Tensor, obs: Observation, done: float, rng: Generator) -> Tensor: ...

    def score(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """The action's log chance, its slope in the outputs, and that of any bonus."""

    def carried_on(self, action: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Categorical:
    actions: int
    entropy: float

    def mode(self, outputs: Tensor, obs: Observation) -> Tensor:
        return likeliest(outputs, obs)

    def draw(self, outputs: Tensor, obs: Observation, done: float, rng: Generator) -> Tensor:
        return draw_action(chances_of(SHARPNESS * outputs, obs.may_exit), rng)

    def score(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        chances = chances_of(SHARPNESS * outputs, may_exit)
        slope, bonus = score_slopes(chances, action)
        chance = chances.gather(0, action[None])[0].clamp_min_(1e-30)
        return chance.log_(), slope.T, self.entropy * (1 - done) ** 2 * bonus.T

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

    def score(
        self, outputs: Tensor, may_exit: Tensor, action: Tensor, done: float
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        noise = (action - outputs).div_(self.deviation(done))
        return noise.square().sum(-1).div_(-2), noise, 0.0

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


@dataclass(frozen=True)
class Ppo:
    config: PpoConfig

    def untrained(self, env: Env) -> ActorCritic:
        config, inputs = self.config, env.example().features.shape[-1]
        # Among several actions, the first that pays would otherwise crowd out the best.
        entropy = (0.01 if env.actions == 1 else 0.3) if config.entropy is None else config.entropy
        head = Gaussian(config.noise) if env.continuous else Categorical(env.actions, entropy)
        actor, critic = (
            Network.zeros(config.sizes(inputs, n), env.device) for n in (env.actions, 1)
        )
        return ActorCritic(actor, critic, head)

    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> ActorCritic:
        config, policy = self.config, self.untrained(env)
        policy.actor.randomise(rng)
        policy.critic.randomise(rng)
        budget = config.transitions or 2_000_000 * env.effort * monitor.effort
        plan = TrainingPlan.of(env, budget, config.rollout or min(max(budget / 100, 4000), 2**18))
        minibatches = min(config.minibatches, plan.per_round)
        updates, rate = plan.rounds * config.epochs * minibatches, config.lr or 0.004
        actor, critic = Adam(policy.actor, rate, updates), Adam(policy.critic, 2 * rate, updates)

        def behaviour(obs: Observation, done: float) -> Tensor:
            return policy.head.draw(policy.actor(obs.features), obs, done, rng)

        for epoch in monitor.epochs(epochs(plan.rounds), rng, actor, critic):
            for done, played in plan.play(epoch, behaviour, rng):
                examples = self._examples(played, policy, env, done)
                for _ in range(config.epochs):
                    order = torch.randperm(plan.per_round, generator=rng, device=env.device)
                    for rows in order.tensor_split(minibatches):
                        minibatch = [column.index_select(0, rows) for column in examples]
                        error = self._update(policy.head, actor, critic, done, *minibatch)
            monitor.report(plan.progress(epoch, error.square().mean(), policy))
        return policy

    def _examples(
        self, played: Episodes, policy: ActorCritic, env: Env, done: float
    ) -> list[Tensor]:
        """For each transition: what was seen and done, its log chance, advantage and return."""
        obs, carried_on = played.obs, policy.head.carried_on(played.action)

        gamma, trace = (
            env.gamma,
            1 - 1 / env.credit_horizon if self.config.trace is None else self.config.trace,
        )

        def values(of: Observation) -> Tensor:
            value = policy.holding(of)
            value[-1] = of.exit[-1]
            return value

        value, leaving, scale = values(obs), obs.exit[:-1], obs.scale[:-1]
        following = played.expected(values, value[1:])
        error = leaving.lerp(played.reward + gamma * following, carried_on) - value[:-1]
        carry = gamma * carried_on * played.retrace
        advantage = backward_sum(error, trace * carry) / scale
        # The critic looks further ahead, so that a value reaches the first step in few rounds.
        wanted = backward_sum(error, max(trace, CRITIC_TRACE) * carry)
        wanted = (wanted + value[:-1] - leaving) / scale
        columns = obs.features[:-1], obs.may_exit[:-1], played.action, advantage, wanted
        features, may_exit, action, advantage, wanted = (
            x.flatten(0, 1).contiguous() for x in columns
        )
        chance = policy.head.score(policy.actor(features), may_exit, action, done)[0]
        return [
            features,
            may_exit,
            action,
            chance,
            (advantage - advantage.mean()) / (advantage.std() + 1e-12),
            wanted,
        ]

    def _update(self, head: Head, actor: Adam, critic: Adam, done: float, *batch: Tensor) -> Tensor:
        """One step of each network. Returns the critic's errors."""
        features, may_exit, action, old_chance, advantage, wanted = batch
        outputs, tape = actor.network.forward(features)
        chance, slope, bonus = head.score(outputs, may_exit, action, done)
        ratio = (chance - old_chance).clamp_max_(5).exp_()
        # The clipped objective is flat wherever the ratio has gone far enough the right way.
        within = (ratio - 1) * advantage.sign() < self.config.clip
        actor.step(tape, (slope * (ratio * advantage * within)[:, None] + bonus).neg_())
        values, tape = critic.network.forward(features)
        error = values.sub_(wanted[:, None])
        critic.step(tape, error)
        return error
