# @package _global_
# DQN as Mnih et al. (2015) give it, on the raw price and time.
defaults:
  - override /agent: dqn
label: textbook dqn
env: {shaping: false, features: raw}
agent:
  activation: relu
  lr: 0.003
  epsilon: 0.05
  epsilon_decay: 0.5
  target_rate: 1.0
  target_period: 2
  double: false
  priority: 0.0
  trace: 0.0
  relative: false
  averaging: false
