# @package _global_
# Where trading is dear, a myopic trader barely moves and a far-sighted one builds a position.
defaults:
  - override /env: trading
  - override /agent: dqn
env: {impact: 1.5}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.discount: 0,0.5,0.9,0.99
