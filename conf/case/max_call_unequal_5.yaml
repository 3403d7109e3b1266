# @package _global_
# Becker, Cheridito and Jentzen (2019), Table 2.
env: {payoff: max_call, strike: 100, maturity: 3, steps: 9}
simulator:
  assets: 5
  spot: 100
  rate: 0.05
  dividend: 0.1
  vol: [0.08, 0.16, 0.24, 0.32, 0.4]
  correlation: 0
