"""Stable-Baselines3 on qrl's own vector envs, and the exact values of what it learns."""

import time
from collections.abc import Callable
from pkgutil import resolve_name

import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from qrl import sb3
from qrl.benchmarks.binomial import tree_value
from qrl.envs.outside import REACH
from qrl.problems.exercise.benchmark.selection import one_asset


class Batched(sb3.Batched):
    def __init__(self, count: int, overrides: str, shaped: bool) -> None:
        super().__init__(sb3.make_vec(count, *overrides.split(), shaped=shaped).envs)
        self.game = self.envs.episodes.env

    @torch.inference_mode()
    def orders(self, model, t: int, grid: np.ndarray) -> np.ndarray:
        """In states whose first numbers are the grid's, and whose others are zero."""
        game, leading = self.game, torch.tensor(grid, dtype=torch.float32).flatten(0, -2)
        state = torch.nn.functional.pad(
            leading, (0, game.example().state.shape[-1] - grid.shape[-1])
        )
        action = torch.tensor(
            model.predict(game.observe(t, state).features.numpy(), deterministic=True)[0]
        )
        orders = (
            game.order(t, state, REACH * action if game.continuous else action).double().numpy()
        )
        return orders.reshape(*grid.shape[:-1], *orders.shape[1:])


def dqn(overrides: str) -> tuple[float, float]:
    """The seconds that 600,000 steps on 16 envs take, and the policy's shortfall."""
    envs, start = Batched(16, overrides, shaped=False), time.perf_counter()
    model = DQN(
        "MlpPolicy",
        envs,
        learning_rate=1e-3,
        batch_size=256,
        gamma=1.0,
        target_update_interval=2000,
        seed=0,
        device="cpu",
    )
    model.learn(600_000)
    seconds, problem = time.perf_counter() - start, envs.game.problem
    option = one_asset(problem)

    def rule(t: int, levels: np.ndarray) -> np.ndarray:
        exercises = envs.orders(model, t, np.stack([np.ones_like(levels), levels], -1)) > 0
        return exercises & (option.sign * levels > 0)

    return seconds, (
        tree_value(option, levels=60_000) - tree_value(option, rule, 60_000)
    ) * problem.env.strike


def ppo(overrides: str, within: float, patience: float) -> tuple[float, float]:
    """The seconds until it is that near the optimum or time is up, and its least loss."""
    envs = Batched(256, overrides, shaped=True)
    scaled, game = VecNormalize(envs, norm_obs=False, gamma=envs.game.gamma), envs.game
    model = PPO(
        "MlpPolicy",
        scaled,
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        learning_rate=1e-3,
        gamma=game.gamma,
        gae_lambda=0.8,
        policy_kwargs={"log_std_init": -1.5},
        seed=0,
        device="cpu",
    )
    loss, seconds, best = _loss(envs, model), 0.0, np.inf
    while best > within and seconds < patience:
        start = time.perf_counter()
        model.learn(256 * 32, reset_num_timesteps=False)
        seconds, best = seconds + time.perf_counter() - start, min(best, loss())
    return seconds, best


def _loss(envs: Batched, model) -> Callable[[], float]:
    """How far the likeliest actions fall short of the optimum, exactly and as a share of it."""
    game, solve = (
        envs.game,
        resolve_name(f"qrl.problems.{envs.game.problem.env.name}.benchmark:reference"),
    )
    best = solve(game.problem).value

    @torch.inference_mode()
    def cost() -> float:
        played = game.roll(
            lambda t, state: torch.tensor(envs.orders(model, t, state.numpy())).float(),
            *game.draw(1, torch.Generator(), False),
        )
        return -float(played.rewards.expected_reward.sum()) / best - 1

    if game.config.minimise:
        return cost
    return lambda: 1 - solve(game.problem, lambda t, grid: envs.orders(model, t, grid)).value / best
