# @package _global_
plugins: [mine]
agent:
  name: min_variance
  lr: 0.02
  updates: null  # null is 200, times effort
