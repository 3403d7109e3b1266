# @package _global_
# Becker, Cheridito and Jentzen (2019), Table 1.
env: {payoff: max_call, strike: 100, maturity: 3, steps: 9}
simulator: {assets: 100, spot: 100, rate: 0.05, dividend: 0.1, vol: 0.2, correlation: 0}
