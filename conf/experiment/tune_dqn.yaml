# @package _global_
# Optuna tunes a small DQN without shaping. The winner is then valued on fresh paths.
defaults:
  - override /hydra/sweeper: optuna
env: {shaping: false}
agent: {transitions: 200000}
eval: {upper: false}
hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 12
    n_jobs: 2
    sampler: {seed: 0}
    params:
      agent.lr: tag(log, interval(0.001, 0.1))
      agent.trace: interval(0, 1)
