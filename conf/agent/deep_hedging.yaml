name: deep_hedging
lr: null       # null suits it to the problem, as do the other nulls
width: 32
depth: 2
activation: silu   # or relu or tanh
updates: null
transitions: null  # steps to learn from in all, in place of updates
paths: null    # in each update
