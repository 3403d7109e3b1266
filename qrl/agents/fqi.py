"""Fitted Q-iteration (Tsitsiklis and Van Roy, 2001; Ernst, Geurts and Wehenkel, 2005)."""

import math
from dataclasses import dataclass

from qrl.agents.backward import BackwardInduction
from qrl.agents.regressors import Networks, Regressor
from qrl.config.agents import FqiConfig, RegressionConfig
from qrl.envs.protocol import Stopping


@dataclass(frozen=True)
class Fqi(BackwardInduction):
    """At each date, regress the best Q-value of the next date on the state."""

    realised = False

    config: FqiConfig

    def uses_networks(self, env: Stopping) -> bool:
        if self.config.model:
            return self.config.model == "network"
        return env.example().terms is not None

    def resolved(self, env: Stopping, effort: float) -> RegressionConfig:
        config = super().resolved(env, effort)
        if not self.uses_networks(env):
            return config.filled(model="spline")
        updates = math.ceil(max(8000 // max(env.steps, 9), 120) * effort)
        return config.filled(model="network", lr=0.01, updates=updates)

    def cells(self, env: Stopping) -> int | None:
        return None if self.uses_networks(env) else super().cells(env)

    def regressor(self, env: Stopping, config: RegressionConfig) -> Regressor:
        if not self.uses_networks(env):
            return super().regressor(env, config)
        assert isinstance(config, FqiConfig) and config.lr and config.updates
        sizes = config.sizes(env.example().features.shape[-1], 1)
        return Networks(env, sizes, config.lr, config.updates)

    def together(self, env: Stopping) -> int:
        return 1 if self.uses_networks(env) else super().together(env)

    def sample_size(self, env: Stopping) -> tuple[int, int]:
        if not (env.shaping and self.uses_networks(env)):
            return super().sample_size(env)
        return min(max(150_000 // env.steps, 4096), 16384), min(max(env.draws // 2, 8), 64)
