# @package _global_
# The QLBS ask and hedge tend to Black-Scholes as risk aversion and the step go to zero.
defaults:
  - override /env: hedging
simulator: {rate: 0.03, drift: 0.05, vol: 0.15}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.risk_aversion: 0.01,0.001,0
      env.steps: 6,24,96,252
