# @package _global_
# BENCHOP-SLV, set II: most paths are absorbed.
defaults:
  - override /simulator: sabr
env: {payoff: call, steps: 20, strike: 0.07, maturity: 10}
simulator: {rate: 0, dividend: 0, spot: 0.07, alpha: 0.4, beta: 0.5, nu: 0.8, rho: -0.6}
