# @package _global_
# Strong skew: Black-Scholes is far from a martingale.
defaults:
  - override /simulator: heston
env: {payoff: put, strike: 100, maturity: 1, steps: 50}
simulator: {spot: 100, rate: 0.06, dividend: 0, v0: 0.04, kappa: 1.5, theta: 0.06, xi: 0.7, rho: -0.7}
