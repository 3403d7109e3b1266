# @package _global_
defaults:
  - override /simulator: brownian
env:  # the example of Almgren and Chriss (2000), in days
  name: execution
  shares: 1000000
  steps: 5
  horizon: 5.0
  half_spread: 0.0625
  permanent_impact: 2.5e-7
  temporary_impact: 2.5e-6
  impact_decay: 0.0  # the share of the push that lasts to the next step
  risk_aversion: 1.0e-6
  shaping: true      # learn from each step's expected reward; false is the realised one
