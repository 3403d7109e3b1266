# @package _global_
# The Feller condition fails, for ten years.
defaults:
  - override /simulator: heston
env: {payoff: call, strike: 100, maturity: 10, steps: 20}
simulator: {spot: 100, rate: 0, dividend: 0, v0: 0.04, kappa: 0.5, theta: 0.04, xi: 1, rho: -0.9}
