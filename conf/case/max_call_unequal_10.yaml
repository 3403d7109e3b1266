# @package _global_
# Becker, Cheridito and Jentzen (2019), Table 2.
env: {payoff: max_call, strike: 100, maturity: 3, steps: 9}
simulator:
  assets: 10
  spot: 100
  rate: 0.05
  dividend: 0.1
  vol: [0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6]
  correlation: 0
