"""Every env as a Gymnasium env and vector env: pip install 'qrl-finance[gymnasium]'.

env = qrl.gym.make("env=market_making", "env.arrival_rate=20")
"""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Generator, Tensor

from qrl.config.catalogue import ENVS
from qrl.envs.sequential import Sequential
from qrl.launch.launch import configured
from qrl.runs.build import build_device, build_env

LARGEST_FEATURE = 20.0
REACH = 3.0  # a continuous action of 1 is this many of the env's own units


class Episodes:
    """A batch of episodes, each at its own step. They lie along the env's axis of dates."""

    def __init__(self, overrides: tuple[str, ...], count: int, shaped: bool) -> None:
        config = configured(overrides)
        with torch.inference_mode():
            env = build_env(config.problem, build_device(config.device))
            self.env: Sequential = env.step_by_step(config.problem)
            features = self.env.example().features.shape[-1]
        self.count, self.shaped, self.rng = count, shaped, Generator(self.env.device)
        self.observation_space = Box(-LARGEST_FEATURE, LARGEST_FEATURE, (features,), np.float32)
        self.action_space: Any = (
            Box(-1.0, 1.0, (self.env.actions,), np.float32)
            if self.env.continuous
            else Discrete(self.env.actions)
        )

    @torch.inference_mode()
    def reset(self, source: np.random.Generator) -> np.ndarray:
        self.rng.manual_seed(int(source.integers(2**63)))
        state, self.noise = self.env.draw(self.count, self.rng, False)
        self.state, self.each = (
            state[:, None].clone(),
            torch.arange(self.count, device=state.device),
        )
        self.t, self.ended = torch.zeros_like(self.each), np.zeros(self.count, bool)
        return self._observed()

    @torch.inference_mode()
    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An episode that ended at the last call starts anew, whatever its action."""
        env, state = self.env, self.state
        action = torch.as_tensor(np.array(actions), device=env.device)
        if env.continuous:
            action = REACH * action.float().clamp(-1, 1).view(self.count, 1, env.actions)
        elif not ((action >= 0) & (action < env.actions)).all():
            raise ValueError(f"an action must be from 0 to {env.actions - 1}, not {actions}")
        t = self.t.clamp_max(env.steps - 1)
        order = env.order(t, state, action if env.continuous else action.long().view(self.count, 1))
        noise = self.noise[t, self.each][:, None]
        (self.state, rewards), self.t = env.step(t, state, order, noise), t + 1
        reward = rewards.reward
        if self.shaped:
            reward = env.training_reward(
                rewards, env.potential(t, state), env.potential(self.t, self.state)
            )
        ended, again = _array((self.t == env.steps) | env.over(self.state)[:, 0]), self.ended
        self.ended = ended & ~again
        observed = self.restart(again)
        return observed, np.where(again, 0, _array(reward[:, 0])).astype(float), self.ended

    @torch.inference_mode()
    def restart(self, which: np.ndarray) -> np.ndarray:
        """Starts those episodes anew, and returns what is seen of them all."""
        if which.any():
            rows = torch.as_tensor(which, device=self.env.device)
            start, self.noise[:, rows] = self.env.draw(int(which.sum()), self.rng, False)
            self.state[rows], self.t[rows], self.ended = start[:, None], 0, self.ended & ~which
        return self._observed()

    def _observed(self) -> np.ndarray:
        features = self.env.observe(self.t, self.state).features[:, 0]
        return _array(features.clamp(-LARGEST_FEATURE, LARGEST_FEATURE))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().copy()


class Env(gymnasium.Env[np.ndarray, Any]):
    def __init__(self, overrides: tuple[str, ...], shaped: bool = False) -> None:
        self.episodes = Episodes(tuple(overrides), 1, shaped)
        self.observation_space = self.episodes.observation_space
        self.action_space = self.episodes.action_space

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.episodes.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observed, reward, ended = self.episodes.step(action)
        return observed[0], float(reward[0]), bool(ended[0]), False, {}


class Vector(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012 (Gymnasium's own attribute)

    def __init__(self, num_envs: int, overrides: tuple[str, ...], shaped: bool = False) -> None:
        self.num_envs, self.episodes = num_envs, Episodes(tuple(overrides), num_envs, shaped)
        self.single_observation_space = self.episodes.observation_space
        self.single_action_space = self.episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.episodes.reset(self.np_random), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observed, rewards, ended = self.episodes.step(actions)
        return observed, rewards, ended.copy(), np.zeros_like(ended), {}


def make(*overrides: str, shaped: bool = False) -> gymnasium.Env[np.ndarray, Any]:
    """The problem that the overrides describe. With `shaped`, it pays the expected rewards."""
    env = Env(overrides, shaped)
    name = env.episodes.env.problem.env.name
    env.spec = EnvSpec(
        f"qrl/{name}-v0", f"{__name__}:Env", kwargs={"overrides": overrides, "shaped": shaped}
    )
    return env


def make_vec(count: int, *overrides: str, shaped: bool = False) -> Vector:
    """That many copies of it, stepped together."""
    return Vector(count, overrides, shaped)


for _name in ENVS:
    gymnasium.register(
        f"qrl/{_name}-v0",
        f"{__name__}:Env",
        vector_entry_point=f"{__name__}:Vector",
        kwargs={"overrides": (f"env={_name}",)},
    )
