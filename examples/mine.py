"""A payoff, a contract, a simulator, an env and two agents of one's own."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch

from qrl import plugins

plugins.add_payoff("worst_put", sign=-1, level=lambda log_prices: log_prices.amin(-1))


class AsianPut(plugins.CustomContract):
    """A put on the mean of the prices at its dates so far. Amounts are in units of the strike."""

    memory: ClassVar = {"total": 0.0, "count": 0.0}

    def remember(self, time, state):
        price = state.log_prices.exp().mean(-1)
        return state.replace(total=state["total"] + price, count=state["count"] + 1)

    def payoff(self, time, state):
        return torch.where(state["count"] > 0, 1 - state["total"] / state["count"], 0).relu()


plugins.add_contract("asian_put", AsianPut)


@dataclass(frozen=True)
class JumpsConfig(plugins.Market):
    one_factor = True

    vol: float = plugins.number(0, 5)
    intensity: float = plugins.number(0, 10)
    crash: float = plugins.number(0, 0.9)

    def typical_vol(self, horizon):
        return math.sqrt(self.vol**2 + self.intensity * math.log1p(-self.crash) ** 2)


@dataclass(frozen=True)
class Jumps(plugins.Simulator):
    """A lognormal price that may crash once in a step."""

    config: JumpsConfig

    @classmethod
    def build(cls, config, unit, dates, device):
        return cls(**cls.basics(config, unit, device), noises=2, config=config)

    def step(self, t, dt, state, noise):
        config, growth, dt = self.config, self.growth(t, dt)[..., 0].float(), dt.float()
        chance = -torch.expm1(-config.intensity * dt)
        crashed = torch.special.ndtr(noise[..., 1]) < chance
        drift = growth - config.vol**2 / 2 * dt - torch.log1p(-chance * config.crash)
        move = drift + config.vol * dt.sqrt() * noise[..., 0] + crashed * math.log1p(-config.crash)
        return state.shifted(move[..., None])

    def variance(self, t, dt, state):
        return self.config.typical_vol(0) ** 2 * dt[..., None]


plugins.add_simulator("jumps", JumpsConfig, Jumps)


@dataclass(frozen=True)
class ReversionConfig(plugins.EnvConfig):
    takes = "mid"

    steps: int = plugins.count(1, 1000)
    speed: float = plugins.number(0, 1)

    def offers(self, market):
        return ("amounts",)


class Reversion(plugins.Sequential):
    """Hold any position in a spread that reverts to zero, and pay half its square."""

    actions, continuous = 1, True

    def draw(self, paths, rng, training):
        noise = torch.randn(self.steps + 1, paths, 1, generator=rng, device=self.device)
        noise *= self.problem.simulator.vol
        return noise[0], noise[1:]

    def features(self, t, state):
        return [state[..., 0], self.clock[t]]

    def scale(self, t, state):
        return self.left[t] + 1

    def order(self, t, state, action):
        return action[..., 0]

    def advance(self, t, state, order, noise):
        return (1 - self.config.speed) * state + noise

    def rewards(self, t, state, order, after, noise):
        profit = order * (after - state)[..., 0]
        return plugins.Rewards(profit, penalty=order**2 / 2, control_variate=order * noise[..., 0])


plugins.add_env("reversion", ReversionConfig, Reversion)


@dataclass(frozen=True)
class ThresholdConfig(plugins.AgentConfig):
    depth: float = plugins.number(0, 1)


class Threshold(plugins.Rule):
    """Exercise once the option is a fixed share of its strike in the money."""

    def act(self, obs):
        return (obs.payoff / obs.discount > self.config.depth).long()

    def holding(self, obs):
        """What holding is thought to be worth. Only a plot asks."""
        return obs.exit - obs.payoff + self.config.depth * obs.discount


plugins.add_agent("threshold", ThresholdConfig, Threshold, needs="stopping")


@dataclass(frozen=True)
class MinVarianceConfig(plugins.AgentConfig):
    lr: float = plugins.number(0, 1)
    updates: int | None = plugins.count(1, 100_000, optional=True)


@dataclass(frozen=True)
class CorrectedDelta:
    network: plugins.Network

    def band(self, obs):
        """The shares to hold, with no no-trade band around them."""
        return obs.delta + 0.1 * self.network(obs.features)[..., 0], None

    def tensors(self):
        return self.network.state_dict()


@dataclass(frozen=True)
class MinVariance:
    """Correct delta so that the seller's loss varies least, with autograd and torch.optim."""

    config: MinVarianceConfig

    def resolved(self, env, effort):
        """Optional. The run folder records what the null keys come to, and `train` is given it."""
        return self.config.filled(updates=math.ceil(200 * effort))

    def untrained(self, env):
        sizes = [env.example().features.shape[-1], 16, 1]
        return CorrectedDelta(plugins.Network.zeros(sizes, env.device))

    def train(self, env, rng, monitor):
        policy, updates = self.untrained(env), self.config.updates
        policy.network.randomise(rng)
        optimiser = torch.optim.Adam(policy.network.parameters(), self.config.lr)
        for update in range(1, updates + 1):
            paths = plugins.Paths(env, env.walk(0, env.steps, env.start(1024), rng)[0])
            loss = paths.loss(policy.band(paths.before)[0]).var()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if update % 20 == 0 or update == updates:
                transitions = update * 1024 * env.steps
                monitor.report(plugins.Progress(update / updates, transitions, loss.item(), policy))
        return policy


plugins.add_agent("min_variance", MinVarianceConfig, MinVariance, needs="paths")
