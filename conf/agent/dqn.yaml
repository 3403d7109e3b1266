name: dqn
lr: null           # null suits it to the problem
width: 32
depth: 2
activation: silu   # or relu or tanh
transitions: null  # steps to play in all; null suits them to the problem
batch: 512
reuse: 2.0         # how often a transition is trained on, on average
replay: 100000     # transitions that the memory holds
epsilon: 0.3       # where exploration ends; it starts at 1
epsilon_decay: 0.2  # the share of training over which it falls
target_rate: 0.5   # how far the target network moves to the online one; 1 is a copy
target_period: 1   # rounds of 5,000 transitions between two such moves
trace: null        # lambda in the multi-step targets; 0 is one step; null is 0.5, or more if long
priority: 100.0    # how strongly replay favours close decisions; 0 is uniform
double: true       # the online network chooses the next action, and the target network values it
relative: true     # the network gives each Q-value less the known value of exercising
averaging: true    # the final weights are the mean of the late ones
