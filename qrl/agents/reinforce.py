"""REINFORCE (Williams, 1992): the Monte Carlo policy gradient, with a learned baseline.

One network gives each action that carries on a logit, against the exit's zero, and an estimate of
its return. Those estimates serve as baseline and control variate only. They never stand in for a
return, so the gradient is unbiased whatever they are.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Generator, Tensor

from qrl.agents.playing import (
    TrainingPlan,
    draw_action,
    entropy_of,
    epochs,
    greedy,
    lambda_returns,
    likeliest,
    log_probabilities,
    probabilities,
    value_of,
)
from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import ReinforceConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import Adam, Network

SHARPNESS = 3.0, 20.0  # what the logits are multiplied by, at the start and at the end
# Of the policy's loss against the baseline's, as they share layers. It is divided by the sharpness,
# so that the balance holds throughout.
POLICY_WEIGHT = 4.0


@dataclass(frozen=True)
class LogitPolicy:
    """Takes the likeliest action."""

    network: Network

    def outputs(self, obs: Observation) -> tuple[Tensor, Tensor]:
        """The logit and the estimated return of each action that carries on: (..., actions)."""
        logits, estimates = self.network(obs.features).chunk(2, -1)
        return logits, estimates * obs.scale[..., None]

    def act(self, obs: Observation) -> Tensor:
        return likeliest(self.outputs(obs)[0], obs)

    def holding(self, obs: Observation) -> Tensor:
        """The baseline's estimate. It plays no part in acting."""
        return self.outputs(obs)[1].amax(-1)

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


@dataclass(frozen=True)
class Reinforce:
    config: ReinforceConfig

    def resolved(self, env: Env, effort: float) -> ReinforceConfig:
        return self.config.filled(
            lr=0.004 * env.lr_scale,
            transitions=math.ceil(3_000_000 * env.effort * effort),
            batch=4000,
            entropy=0.1 * env.entropy_scale,
        )

    def untrained(self, env: Env) -> LogitPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], 2 * env.actions)
        return LogitPolicy(Network.zeros(sizes, env.device, self.config.activation))

    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> LogitPolicy:
        config, policy = self.resolved(env, monitor.effort), self.untrained(env)
        assert config.lr and config.transitions and config.batch and config.entropy is not None
        policy.network.randomise(rng)
        plan = TrainingPlan.of(env, config.transitions, config.batch)
        optimiser = Adam(policy.network, config.lr, plan.rounds, config.averaging is not False)

        # Where an env shows whole episodes at once, one pass serves both to act and to learn.
        @lru_cache(maxsize=1)
        def forward(obs: Observation, done: float) -> tuple[Tensor, Tensor]:
            with torch.set_grad_enabled(isinstance(obs.t, slice)):
                logits, q = policy.outputs(obs)
                if config.baseline is False:  # its estimates then stay at zero, and take no part
                    q = q.detach()
                return log_probabilities(self._sharpness(done) * logits, obs.may_exit), q

        def behaviour(obs: Observation, done: float) -> Tensor:
            return draw_action(forward(obs, done)[0], rng)

        for epoch in monitor.epochs(epochs(plan.rounds), rng, optimiser):
            for done, played in plan.play(epoch, behaviour, rng):
                obs, action = played.obs, played.action
                log_probs, q = forward(obs, done)
                log_probs = log_probs[:, :-1]  # no action is taken at the last date
                with torch.no_grad():
                    returns = _returns(played, policy, q, env.gamma)
                    every_q = torch.cat([q[:-1].movedim(-1, 0), obs.exit[None, :-1]])
                    baseline = (probabilities(log_probs) * every_q).sum(0)
                    advantage = returns if config.baseline is False else returns - baseline
                    advantage = advantage / obs.scale[:-1]

                log_prob = log_probs.gather(0, action[None])[0]
                bonus = config.entropy * (1 - done) ** 2 * entropy_of(log_probs)
                policy_loss = -(advantage * log_prob + bonus).mean()
                # An exit's return is its known reward, so it adds nothing here.
                taken = q[:-1].gather(-1, action.clamp_max(env.actions - 1)[..., None])[..., 0]
                error = (taken - returns) * ((action < env.actions) / obs.scale[:-1])
                value_loss = error.square().mean()
                loss = POLICY_WEIGHT / self._sharpness(done) * policy_loss + value_loss / 2

                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            monitor.report(plan.progress(epoch, value_loss, policy))
        return policy

    def _sharpness(self, done: float) -> float:
        if self.config.sharpen is False:
            return 1.0
        return SHARPNESS[0] * (SHARPNESS[1] / SHARPNESS[0]) ** done


def _returns(played: Episodes, policy: LogitPolicy, q: Tensor, gamma: float) -> Tensor:
    """The Monte Carlo return on each step, less control variates that are made from `q`."""
    obs, actions = played.obs, q.shape[-1]
    action = torch.cat([played.action, torch.full_like(played.action[:1], actions)])
    taken = value_of(action, q, obs)
    reward = played.reward
    if played.others or played.likelihood is not None:
        # How much better the next state was expected to be than it is, which has mean zero.
        came = _best(q, obs)[1:]
        expected = played.expected(lambda other: _best(policy.outputs(other)[1], other), came)
        reward = reward + gamma * (expected - came)
        # A state that exploration favoured passes on only its share of the next action's regret.
        reward += gamma * (1 - played.retrace) * (came - taken[1:])
    carried_on = (played.action < actions).float()
    returns = lambda_returns(
        reward, taken[:-1], gamma * taken[1:], gamma * carried_on, played.retrace
    )
    return obs.exit[:-1].lerp(returns, carried_on)


def _best(values: Tensor, obs: Observation) -> Tensor:
    """Each state's estimated value. At the last date only the exit is left."""
    action = greedy(values, obs)
    action[-1] = values.shape[-1]
    return value_of(action, values, obs)
