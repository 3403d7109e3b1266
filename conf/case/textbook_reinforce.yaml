# @package _global_
# REINFORCE as Williams (1992) gives it, with no baseline, on the raw price and time.
defaults:
  - override /agent: reinforce
label: textbook reinforce
env: {shaping: false, features: raw}
agent:
  activation: tanh
  width: 16
  depth: 1
  lr: 0.03
  batch: 50000  # with no baseline, a smaller one is so noisy that it may never exercise again
  entropy: 0.0
  baseline: false
  sharpen: false
  averaging: false
