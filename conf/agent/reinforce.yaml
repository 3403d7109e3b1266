name: reinforce
lr: null           # null suits it to the problem
width: 32
depth: 2
transitions: null  # steps to play in all; null suits them to the problem
batch: null        # transitions in each update; null suits them to the problem
entropy: null      # the first weight of the entropy bonus; null suits it to the problem
