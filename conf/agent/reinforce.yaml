name: reinforce
lr: null           # null is 0.015
width: 32
depth: 2
transitions: null  # steps to play in all; null suits them to the problem
batch: null        # transitions in each update; null suits them to the problem
entropy: 0.01      # the weight of the entropy bonus at first; it falls to zero
