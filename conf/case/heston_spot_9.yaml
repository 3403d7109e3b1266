# @package _global_
# The put of Ikonen and Toivanen.
defaults:
  - override /simulator: heston
env: {payoff: put, strike: 10, maturity: 0.25, steps: 20}
simulator: {spot: 9, rate: 0.1, dividend: 0, v0: 0.0625, kappa: 5, theta: 0.16, xi: 0.9, rho: 0.1}
