"""Fitted Q-iteration (Tsitsiklis and Van Roy, 2001; Ernst, Geurts and Wehenkel, 2005)."""

from dataclasses import dataclass

from qrl.agents.backward import BackwardInduction
from qrl.agents.regressors import Networks, Regressor
from qrl.config.agents import FqiConfig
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

    def regressor(self, env: Stopping) -> Regressor:
        if not self.uses_networks(env):
            return super().regressor(env)
        sizes = self.config.sizes(env.example().features.shape[-1], 1)
        updates = self.config.updates or max(8000 // max(env.steps, 9), 120)
        return Networks(env, sizes, self.config.lr or 0.01, updates)

    def together(self, env: Stopping) -> int:
        return 1 if self.uses_networks(env) else super().together(env)

    def sample_size(self, env: Stopping) -> tuple[int, int]:
        if not (env.shaping and self.uses_networks(env)):
            return super().sample_size(env)
        return min(max(150_000 // env.steps, 4096), 16384), min(max(env.draws // 2, 8), 64)
