# @package _global_
# BENCHOP-SLV, set I.
defaults:
  - override /simulator: sabr
env: {payoff: call, steps: 20, strike: 0.5, maturity: 2}
simulator: {rate: 0, dividend: 0, spot: 0.5, alpha: 0.5, beta: 0.5, nu: 0.4, rho: 0}
