"""REINFORCE (Williams, 1992): the Monte Carlo policy gradient, with a learned baseline.

One network gives each action that carries on a logit, against the exit's zero, and an estimate of
its return. Those estimates serve as baseline and control variate only. They never stand in for a
return, so the gradient is unbiased whatever they are.
"""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from qrl.agents.playing import (
    TrainingPlan,
    chances_of,
    draw_action,
    epochs,
    greedy,
    lambda_returns,
    likeliest,
    score_slopes,
    value_of,
)
from qrl.agents.protocol import TrainingMonitor
from qrl.config.agents import ReinforceConfig
from qrl.envs.protocol import Env, Episodes, Observation
from qrl.numerics.network import Adam, Network, Tape

SHARPNESS = 3.0, 20.0  # what the logits are multiplied by, at the start and at the end
POLICY_WEIGHT = 4.0  # of the policy's gradient, against the baseline's


@dataclass(frozen=True)
class LogitPolicy:
    """Takes the likeliest action."""

    network: Network

    def act(self, obs: Observation) -> Tensor:
        return likeliest(self.network(obs.features).chunk(2, -1)[0], obs)

    def holding(self, obs: Observation) -> Tensor:
        """The baseline's estimate. It plays no part in acting."""
        return self.network(obs.features).chunk(2, -1)[1].amax(-1) * obs.scale

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.network.weights}


class Sampler:
    """Plays the stochastic policy, and keeps what the gradient will need of the last states."""

    tape: Tape
    chances: Tensor  # (actions + 1, steps + 1, paths), the exit last
    estimates: Tensor  # (steps + 1, paths, actions)

    def __init__(self, network: Network, rng: Generator) -> None:
        self.network, self.rng = network, rng
        self.obs: Observation | None = None

    def look(self, obs: Observation, done: float) -> None:
        if obs is not self.obs:
            outputs, self.tape = self.network.forward(obs.features.flatten(0, -2))
            logits, estimates = outputs.view(*obs.exit.shape, -1).chunk(2, -1)
            sharpness = SHARPNESS[0] * (SHARPNESS[1] / SHARPNESS[0]) ** done
            self.obs, self.estimates = obs, estimates * obs.scale[..., None]
            self.chances = chances_of(sharpness * logits, obs.may_exit)

    def __call__(self, obs: Observation, done: float) -> Tensor:
        self.look(obs, done)
        return draw_action(self.chances, self.rng)


@dataclass(frozen=True)
class Reinforce:
    config: ReinforceConfig

    def train(self, env: Env, rng: Generator, monitor: TrainingMonitor) -> LogitPolicy:
        config, policy = self.config, self.untrained(env)
        policy.network.randomise(rng)
        budget = config.transitions or 3_000_000 * env.effort * monitor.effort
        plan = TrainingPlan.of(env, budget, config.batch or 4000)
        # Among several actions, the first that pays would crowd out the best at a faster pace.
        rate, entropy = (0.015, 0.01) if env.actions == 1 else (0.004, 0.1)
        entropy = entropy if config.entropy is None else config.entropy
        optimiser = Adam(policy.network, config.lr or rate, plan.rounds)
        sampler = Sampler(policy.network, rng)
        for epoch in monitor.epochs(epochs(plan.rounds), rng, optimiser):
            for done, played in plan.play(epoch, sampler, rng):
                sampler.look(played.obs, done)
                slope = _slope(played, sampler, entropy * (1 - done) ** 2, env.gamma)
                optimiser.step(sampler.tape, slope.flatten(0, -2))
            loss = slope[..., env.actions :].square().sum(-1).mean()
            monitor.report(plan.progress(epoch, loss, policy))
        return policy

    def untrained(self, env: Env) -> LogitPolicy:
        sizes = self.config.sizes(env.example().features.shape[-1], 2 * env.actions)
        return LogitPolicy(Network.zeros(sizes, env.device))


def _slope(played: Episodes, sampler: Sampler, entropy: float, gamma: float) -> Tensor:
    """The slope of the loss in each of the network's outputs: (steps + 1, paths, 2 * actions)."""
    obs, estimates, chances = played.obs, sampler.estimates, sampler.chances[:, :-1]
    actions, scale = estimates.shape[-1], obs.scale[:-1]
    action = torch.cat([played.action, torch.full_like(played.action[:1], actions)])
    estimate = value_of(action, estimates, obs)
    reward = played.reward
    if played.others or played.likelihood is not None:
        # How much better the next state was expected to be than it is, which has mean zero.
        def value(of: Observation) -> Tensor:
            return _best(sampler.network(of.features)[..., actions:] * of.scale[..., None], of)

        came = _best(estimates, obs)[1:]
        reward = reward + gamma * (played.expected(value, came) - came)
        # A state that exploration favoured passes on only its share of the next action's regret.
        reward += gamma * (1 - played.retrace) * (came - estimate[1:])
    carried_on = (played.action < actions).float()
    realised = lambda_returns(
        reward, estimate[:-1], gamma * estimate[1:], gamma * carried_on, played.retrace
    )
    realised = obs.exit[:-1].lerp(realised, carried_on)

    options = torch.cat([estimates[:-1].movedim(-1, 0), obs.exit[None, :-1]])
    advantage = (realised - (chances * options).sum(0)) / scale
    score, bonus = score_slopes(chances, played.action)
    gradient, taken = advantage * score + entropy * bonus, score + chances[:-1]
    slope = torch.cat([-POLICY_WEIGHT * gradient, taken * (estimate[:-1] - realised) / scale])
    return torch.cat([slope, torch.zeros_like(slope[:, :1])], 1).movedim(0, -1)


def _best(values: Tensor, obs: Observation) -> Tensor:
    """Each state's estimated value. At the last date only the exit is left."""
    action = greedy(values, obs)
    action[-1] = values.shape[-1]
    return value_of(action, values, obs)
