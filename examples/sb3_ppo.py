"""Train Stable-Baselines3's PPO on qrl's batched env, score it, and set it beside qrl's own PPO."""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import qrl
import qrl.sb3

problem = ["env=market_making", "env.steps=50", "env.arrival_rate=35"]
envs = VecNormalize(qrl.sb3.make_vec(256, *problem, shaped=True), norm_obs=False, gamma=1)
tuning = {"n_steps": 32, "batch_size": 1024, "n_epochs": 4, "learning_rate": 1e-3, "gamma": 1}
model = PPO("MlpPolicy", envs, policy_kwargs={"log_std_init": -1.5}, seed=0, **tuning)
model.learn(100_000)

theirs = qrl.evaluate(lambda seen: model.predict(seen, deterministic=True)[0], *problem, name="sb3")
ours = qrl.train(*problem, "agent=ppo", "agent.transitions=100000")
print(qrl.compare(theirs.run_dir, ours.run_dir).table.markdown())
