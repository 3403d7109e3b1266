# @package _global_
# A put on a future.
defaults:
  - override /simulator: sabr
env: {payoff: put, strike: 100, maturity: 1, steps: 50}
simulator: {spot: 100, rate: 0.05, alpha: 2.0, beta: 0.5, nu: 0.4, rho: -0.3, dividend: 0.05}
