# @package _global_
defaults:
  - override /agent: ppo
  - override /simulator: brownian
plugins: [mine]
env:
  name: reversion
  steps: 10
  speed: 0.5
