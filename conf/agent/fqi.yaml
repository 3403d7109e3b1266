name: fqi
# null suits each of these to the problem.
paths: null
transitions: null  # steps to learn from in all, in place of paths
draws: null    # successors of each state that shaping averages the target over
model: null    # for each date, a spline or a network
cells: null    # of the spline
updates: null  # of the network at each date
lr: null
width: null
depth: 2
activation: silu   # or relu or tanh
newton_steps: null  # the most Gauss-Newton steps at each date, in place of Adam's; 0 is none
