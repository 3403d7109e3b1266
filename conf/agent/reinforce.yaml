name: reinforce
lr: null           # null suits it to the problem
width: 32
depth: 2
activation: silu   # or relu or tanh
transitions: null  # steps to play in all; null suits them to the problem
batch: null        # transitions in each update; null suits them to the problem
entropy: null      # the first weight of the entropy bonus; null suits it to the problem
baseline: true     # a learned baseline, which is also a control variate
sharpen: true      # the logits are scaled up as training goes on
averaging: true    # the final weights are the mean of the late ones
