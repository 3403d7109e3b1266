# @package _global_
# With nu = 0 this is the CEV model.
defaults:
  - override /simulator: sabr
env: {payoff: call, steps: 20, strike: 1, maturity: 10}
simulator: {rate: 0, dividend: 0, spot: 1, alpha: 0.5, beta: 0.5, nu: 0, rho: 0}
