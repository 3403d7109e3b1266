name: deep_hedging
lr: null       # null suits it to the problem, as do the other nulls
width: 32
depth: 2
updates: null
paths: null    # in each update
