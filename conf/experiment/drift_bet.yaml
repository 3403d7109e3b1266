# @package _global_
# Why env.hedge=drift asks so much: its bet on the drift grows as risk aversion falls.
defaults:
  - override /env: hedging
simulator: {rate: 0.03, drift: 0.05, vol: 0.15}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.hedge: risk,drift
      env.risk_aversion: 0.001,0.01,0.1,1
