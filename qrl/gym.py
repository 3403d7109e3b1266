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
from qrl.envs.outside import LARGEST_FEATURE, own_actions, shown
from qrl.envs.sequential import Sequential
from qrl.errors import BadInput
from qrl.launch.launch import configured
from qrl.runs.build import build_device, build_env

RENDERING: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}
Frame = str | np.ndarray


class Episodes:
    """A batch of episodes, each at its own step. They lie along the env's axis of dates."""

    def __init__(
        self, overrides: tuple[str, ...], count: int, shaped: bool, render_mode: str | None
    ) -> None:
        if render_mode not in (None, *RENDERING["render_modes"]):
            raise BadInput(f"render_mode must be None, ansi or rgb_array, not {render_mode}.")
        config = configured(overrides)
        if config.prices_book:
            raise BadInput("a book is many problems, and a Gymnasium env is one.")
        with torch.inference_mode():
            env = build_env(config.problem, build_device(config.device))
            self.env: Sequential = env.step_by_step(config.problem)
            features = self.env.example().features.shape[-1]
        self.count, self.shaped, self.rng = count, shaped, Generator(self.env.device)
        self.render_mode, self.begun = render_mode, False
        self.observation_space = Box(-LARGEST_FEATURE, LARGEST_FEATURE, (features,), np.float32)
        self.action_space: Any = (
            Box(-1.0, 1.0, (self.env.actions,), np.float32)
            if self.env.continuous
            else Discrete(self.env.actions)
        )

    def seed(self, source: np.random.Generator) -> None:
        self.rng.manual_seed(int(source.integers(2**63)))

    @torch.inference_mode()
    def reset(self, source: np.random.Generator) -> np.ndarray:
        self.seed(source)
        state, self.noise = self.env.draw(self.count, self.rng, False)
        self.state, self.each = (
            state[:, None].clone(),
            torch.arange(self.count, device=state.device),
        )
        self.t, self.ended = torch.zeros_like(self.each), np.zeros(self.count, bool)
        # Only to render: what each episode has earned by each of its steps.
        self.earned = np.zeros((self.count, self.env.steps + 1 if self.render_mode else 0))
        self.begun = True
        return self._observed()

    @torch.inference_mode()
    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An episode that ended at the last call starts anew, whatever its action."""
        if not self.begun:
            raise gymnasium.error.ResetNeeded("call reset before step.")
        env, state = self.env, self.state
        if env.continuous:  # as Gymnasium's own envs do, for a learner that explores past the ends
            actions = np.clip(actions, -1, 1)
        action = own_actions(actions, self.count, env.actions, env.continuous, env.device)
        t = self.t.clamp_max(env.steps - 1)
        order, noise = env.order(t, state, action[:, None]), self.noise[t, self.each][:, None]
        (self.state, rewards), self.t = env.step(t, state, order, noise), t + 1
        reward = rewards.reward
        if self.shaped:
            reward = env.training_reward(
                rewards, env.potential(t, state), env.potential(self.t, self.state)
            )
        ended, again = _array((self.t == env.steps) | env.over(self.state)[:, 0]), self.ended
        paid = np.where(again, 0, _array(reward[:, 0])).astype(float)
        if self.render_mode:
            rows, before = np.arange(self.count), _array(t)
            self.earned[rows, before + 1] = self.earned[rows, before] + paid
        self.ended = ended & ~again
        return self.restart(again), paid, self.ended

    @torch.inference_mode()
    def restart(self, which: np.ndarray) -> np.ndarray:
        """Starts those episodes anew, and returns what is seen of them all."""
        if which.any():
            rows = torch.as_tensor(which, device=self.env.device)
            start, self.noise[:, rows] = self.env.draw(int(which.sum()), self.rng, False)
            self.state[rows], self.t[rows], self.ended = start[:, None], 0, self.ended & ~which
        return self._observed()

    @torch.inference_mode()
    def _observed(self) -> np.ndarray:
        return shown(self.env.observe(self.t, self.state))

    def frames(self) -> tuple[Frame, ...] | None:
        """For each episode: a line on where it stands, or a picture of what it has earned."""
        if not self.render_mode:
            return None
        frames: list[Frame] = []
        for t, earned, row in zip(self.t.tolist(), self.earned, self._observed(), strict=True):
            where = f"step {t} of {self.env.steps}"
            if self.render_mode == "ansi":
                frames.append(f"{where}: return {earned[t]:.6g}, observation {row.round(3)}")
                continue
            from qrl.reports import plots

            line = plots.Line("the return so far", np.arange(t + 1), earned[: t + 1], 0)
            frames.append(plots.pixels(plots.lines([line], ("step", "return"), where)))
        return tuple(frames)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().copy()


class Env(gymnasium.Env[np.ndarray, Any]):
    metadata = RENDERING

    def __init__(
        self, overrides: tuple[str, ...], shaped: bool = False, render_mode: str | None = None
    ) -> None:
        self.episodes, self.render_mode = (
            Episodes(tuple(overrides), 1, shaped, render_mode),
            render_mode,
        )
        self.observation_space = self.episodes.observation_space
        self.action_space = self.episodes.action_space

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.episodes.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observed, reward, ended = self.episodes.step(np.reshape(action, (1, -1)))
        return observed[0], float(reward[0]), bool(ended[0]), False, {}

    def render(self) -> Any:
        frames = self.episodes.frames()
        return frames[0] if frames else None


class Vector(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    def __init__(
        self,
        num_envs: int,
        overrides: tuple[str, ...],
        shaped: bool = False,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.num_envs, self.render_mode = num_envs, render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = RENDERING | {"autoreset_mode": self.autoreset_mode}
        self.episodes = Episodes(tuple(overrides), num_envs, shaped, render_mode)
        self.single_observation_space = self.episodes.observation_space
        self.single_action_space = self.episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """With options={"reset_mask": mask}, only the episodes where that is true start anew."""
        super().reset(seed=seed)
        if (mask := (options or {}).get("reset_mask")) is None or not self.episodes.begun:
            return self.episodes.reset(self.np_random), {}
        if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != (self.num_envs,):
            raise BadInput(f"reset_mask must be an array of {self.num_envs} booleans.")
        if seed is not None:
            self.episodes.seed(self.np_random)
        return self.episodes.restart(mask), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        episodes, info = self.episodes, dict[str, Any]()
        if (
            self.autoreset_mode == AutoresetMode.DISABLED
            and episodes.begun
            and episodes.ended.any()
        ):
            raise gymnasium.error.ResetNeeded(
                "reset the episodes that have ended, with reset_mask."
            )
        observed, rewards, ended = episodes.step(actions)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and ended.any():
            info = {"final_obs": observed, "_final_obs": ended.copy()}
            info |= {"final_info": {}, "_final_info": ended.copy()}
            observed = episodes.restart(ended)
        return observed, rewards, ended.copy(), np.zeros_like(ended), info

    def render(self) -> Any:
        return self.episodes.frames()


def make(
    *overrides: str, shaped: bool = False, render_mode: str | None = None
) -> gymnasium.Env[np.ndarray, Any]:
    """The problem that the overrides describe. With `shaped`, it pays the expected rewards."""
    env = Env(overrides, shaped, render_mode)
    name = env.episodes.env.problem.env.name
    keys = {"overrides": overrides, "shaped": shaped, "render_mode": render_mode}
    env.spec = EnvSpec(f"qrl/{name}-v0", f"{__name__}:Env", kwargs=keys)
    return env


def make_vec(
    count: int,
    *overrides: str,
    shaped: bool = False,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
) -> Vector:
    """That many copies of it, stepped together. Stable-Baselines3 takes qrl.sb3.make_vec."""
    return Vector(count, overrides, shaped, render_mode, autoreset_mode)


for _name in ENVS:
    gymnasium.register(
        f"qrl/{_name}-v0",
        f"{__name__}:Env",
        vector_entry_point=f"{__name__}:Vector",
        kwargs={"overrides": (f"env={_name}",)},
    )
