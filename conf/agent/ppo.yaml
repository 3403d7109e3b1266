name: ppo
lr: null           # null suits it to the problem, as do the other nulls
width: 32
depth: 2
activation: silu   # or relu or tanh
transitions: null  # steps to play in all
rollout: null      # steps to play between two rounds of updates
minibatches: 8
epochs: 2
clip: 0.2
trace: null        # lambda in the generalised advantage
noise: 0.4         # in a continuous action at first; it falls to 0.4 of this
entropy: null      # the weight of the entropy bonus on a choice at first; it falls to zero
