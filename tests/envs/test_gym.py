import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from qrl import gym
from qrl.config.catalogue import ENVS

NAMES = ["american", "hedging", "trading", "execution", "market_making"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_every_env_passes_gymnasiums_checker(name):
    assert name in ENVS
    check_env(gym.make(f"env={name}"))


@pytest.mark.parametrize("name", NAMES)
def test_a_vector_env_starts_each_episode_anew_on_the_step_after_its_end(name):
    envs = gymnasium.make_vec(f"qrl/{name}-v0", 8, overrides=(f"env={name}", "env.steps=10"))
    envs.action_space.seed(0)
    first, ended, ends = envs.reset(seed=0)[0], np.zeros(8, bool), 0
    for _ in range(25):
        observed, rewards, now, *_ = envs.step(envs.action_space.sample())
        assert observed in envs.observation_space
        assert not rewards[ended].any() and not now[ended].any()
        assert np.allclose(observed[ended], first[ended])
        ended, ends = now, ends + now.sum()
    assert ends >= 16


def test_holding_to_expiry_earns_the_european_value():
    envs = gym.make_vec(40_000, "env.steps=2")
    envs.reset(seed=0)
    total = sum(envs.step(np.zeros(40_000, int))[1] for _ in range(2))
    assert abs(total.mean() - 5.5735) < 3.3 * total.std() / 200


def test_stable_baselines_learns_on_it_unchanged():
    from stable_baselines3 import PPO

    env = gym.make("env=trading", "env.steps=1", "env.max_position=1", "env.impact=0", shaped=True)
    model = PPO("MlpPolicy", env, n_steps=128, learning_rate=3e-3, seed=0, device="cpu").learn(768)
    assert model.predict(env.reset(seed=0)[0], deterministic=True)[0] == 2


def test_a_reset_mask_starts_only_those_episodes_anew():
    envs = gym.make_vec(3, "env=execution", autoreset_mode="Disabled")
    first, later = envs.reset(seed=0)[0], envs.step(np.zeros((3, 1)))[0]
    mask = np.array([True, False, True])
    assert np.array_equal(
        envs.reset(options={"reset_mask": mask})[0], np.where(mask[:, None], first, later)
    )


def test_it_renders_in_each_mode_that_it_lists():
    text, picture = (
        gymnasium.make("qrl/trading-v0", render_mode=mode) for mode in ("ansi", "rgb_array")
    )
    for env in (text, picture):
        env.reset(seed=0)
        reward = env.step(0)[1]
    assert f"step 1 of 50: return {reward:.6g}" in text.render()
    assert picture.render().dtype == np.uint8 and picture.render().shape[2] == 3
