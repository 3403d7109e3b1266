"""A policy that was learned elsewhere, as a function from qrl.gym's observations to its actions."""

import numpy as np
import torch
from torch import Tensor

from qrl.agents.rule import Rule
from qrl.config.agents import AgentConfig
from qrl.envs.outside import own_actions, shown
from qrl.envs.protocol import Env, Observation
from qrl.envs.sequential import Sequential

MOST_ROWS = 2**16  # in one call, so that a wide network's layers fit in memory


class Outside(Rule[Env]):
    config: AgentConfig

    def act(self, obs: Observation) -> Tensor:
        env, rows = self.env, shown(obs)
        # Gymnasium counts the exit among the actions.
        actions = env.actions + (not isinstance(env, Sequential))
        taken = [
            own_actions(self.config.recorded(part), len(part), actions, env.continuous, env.device)
            for part in np.split(rows, range(MOST_ROWS, len(rows), MOST_ROWS))
        ]
        return torch.cat(taken).view(*obs.state.shape[:-1], *taken[0].shape[1:])
