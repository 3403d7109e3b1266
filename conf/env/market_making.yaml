# @package _global_
defaults:
  - override /simulator: brownian
env:
  name: market_making
  arrival_rate: 10.0  # fills in a unit of time, on each side, at depth 0
  fill_decay: 1.0     # how fast that falls with the depth
  inventory_penalty: 0.5
  terminal_penalty: 0.001
  max_inventory: 20
  steps: 100
  horizon: 1.0
  shaping: true       # learn from each step's expected reward; false is the realised one
