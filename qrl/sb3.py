"""qrl.gym's vector envs for Stable-Baselines3, whose own interface to them is not Gymnasium's."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv

from qrl import gym


class Batched(VecEnv):
    """All its episodes are stepped in one call, so it has no single envs to reach into."""

    def __init__(self, envs: gym.Vector) -> None:
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        observed, _ = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observed

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observed, rewards, ended, _, info = self.envs.step(self.actions)
        infos: list[dict[str, Any]] = [{} for _ in ended]
        for index in ended.nonzero()[0]:
            infos[index]["terminal_observation"] = info["final_obs"][index]
        return observed, rewards.astype(np.float32), ended, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.envs, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **keys: Any
    ) -> list[Any]:
        return [getattr(self.envs, method_name)(*args, **keys)] * len([*self._get_indices(indices)])

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.envs.close()


def make_vec(count: int, *overrides: str, shaped: bool = False) -> Batched:
    """That many copies of the problem that the overrides describe."""
    mode = AutoresetMode.SAME_STEP
    return Batched(gym.make_vec(count, *overrides, shaped=shaped, autoreset_mode=mode))
