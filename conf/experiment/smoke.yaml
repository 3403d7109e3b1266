# @package _global_
# Three kinds of learner on a short put, in seconds.
env:
  maturity: 0.2
  steps: 5
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      agent: dqn,q_learning,lsm
