# @package _global_
defaults:
  - override /simulator: regime
env:
  name: trading
  max_position: 3
  cost: 0.1            # for each unit traded
  impact: 0.3          # for each unit traded, squared
  impact_decay: 0.0    # the share of the push that lasts to the next step
  risk_aversion: 0.05  # for each unit held, squared
  discount: 0.9
  steps: 50
  # A list of regime, position, returns, time and imbalance. null is regime (or returns, where the
  # simulator has no regimes), position and time.
  observe: null
  shaping: true        # learn from each step's expected reward; false is the realised one
