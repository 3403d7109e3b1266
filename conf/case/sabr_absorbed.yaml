# @package _global_
# A put on a price that often reaches zero.
defaults:
  - override /simulator: sabr
env: {payoff: put, strike: 0.5, maturity: 2, steps: 50}
simulator: {spot: 0.5, rate: 0.05, alpha: 0.5, beta: 0.5, nu: 0.4, rho: 0, dividend: 0.05}
