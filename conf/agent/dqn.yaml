name: dqn
lr: null           # null suits it to the problem
width: 32
depth: 2
transitions: null  # steps to play in all; null suits them to the problem
batch: 512
reuse: 2.0         # how often a transition is trained on, on average
replay: 100000     # transitions that the memory holds
epsilon: 0.3       # where exploration ends; it starts at 1
target_rate: 0.5   # how far the target network moves to the online one in each round
trace: null        # lambda in the multi-step targets; 0 is one step; null is 0.5, or more if long
priority: 100.0    # how strongly replay favours close decisions; 0 is uniform
