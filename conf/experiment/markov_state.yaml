# @package _global_
# What hiding the regime costs, and how much returns and the imbalance win back.
defaults:
  - override /env: trading
  - override /agent: ppo
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.observe: >-
        [regime,position,time], [position,time], [position,returns,time],
        [position,time,imbalance], [position,returns,time,imbalance]
      seed: 0,1
