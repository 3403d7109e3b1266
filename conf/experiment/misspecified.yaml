# @package _global_
# What a trading policy loses in markets other than the one that it learned in.
defaults:
  - /simulator@trained_on: regime
  - override /env: trading
  - override /agent: dqn
env: {observe: [regime, position, time]}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: regime_usual, regime_fickle, regime_weak, regime_reversed, no_regimes
