# @package _global_
# The default regimes.
simulator: {means: [2, -5]}
