"""Fitted Q-iteration (Tsitsiklis and Van Roy, 2001; Ernst, Geurts and Wehenkel, 2005)."""

import math
from dataclasses import dataclass

from qrl.agents.backward import BackwardInduction
from qrl.agents.regressors import Networks, Regressor
from qrl.config.agents import FqiConfig, RegressionConfig
from qrl.envs.protocol import Stopping

# A Gauss-Newton step takes the square of the number of weights, so its network is the smaller.
WIDTH, NEWTON_WIDTH, MOST_INPUTS = 32, 16, 24
MANY_DATES, NEWTON_STEPS = 16, 12  # from which it is the default, and the most steps at each


@dataclass(frozen=True)
class Fqi(BackwardInduction):
    """At each date, regress the best Q-value of the next date on the state."""

    realised = False

    config: FqiConfig

    def uses_networks(self, env: Stopping) -> bool:
        if self.config.model:
            return self.config.model == "network"
        return not env.one_factor

    def resolved(self, env: Stopping, effort: float) -> RegressionConfig:
        config = super().resolved(env, effort)
        if not self.uses_networks(env):
            return config.filled(model="spline")
        updates = math.ceil(max(8000 // max(env.steps, 9), 120) * effort)
        config = config.filled(model="network", lr=0.01, updates=updates)
        if self.uses_newton(env):
            steps = max(round(NEWTON_STEPS * min(effort, 1) ** 0.5), 2)
            return config.filled(width=NEWTON_WIDTH, newton_steps=steps)
        return config.filled(width=WIDTH, newton_steps=0)

    def uses_newton(self, env: Stopping) -> bool:
        """Adam's small errors add up over many dates, unless a closed form leaves little to fit."""
        if self.config.newton_steps is not None:
            return self.config.newton_steps > 0
        obs = env.example()
        small = (self.config.width or 0) <= NEWTON_WIDTH and obs.features.shape[-1] <= MOST_INPUTS
        return env.shaping and obs.alive is not None and env.steps >= MANY_DATES and small

    def cells(self, env: Stopping) -> int | None:
        return None if self.uses_networks(env) else super().cells(env)

    def regressor(self, env: Stopping, config: RegressionConfig) -> Regressor:
        if not self.uses_networks(env):
            return super().regressor(env, config)
        assert isinstance(config, FqiConfig) and config.lr and config.updates
        sizes = config.sizes(env.example().features.shape[-1], 1)
        return Networks(
            env, sizes, config.activation, config.lr, config.updates, config.newton_steps or 0
        )

    def together(self, env: Stopping) -> int:
        return 1 if self.uses_networks(env) else super().together(env)

    def sample_size(self, env: Stopping) -> tuple[int, int]:
        if not (env.shaping and self.uses_networks(env)):
            return super().sample_size(env)
        if self.uses_newton(env):
            return 4096, min(env.draws, 64)
        return min(max(150_000 // env.steps, 4096), 16384), min(max(env.draws // 2, 8), 64)
