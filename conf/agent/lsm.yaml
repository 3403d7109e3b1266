name: lsm
# null suits each of these to the problem.
paths: null
transitions: null  # steps to learn from in all, in place of paths
draws: null  # successors of each state, for the control variate that shaping adds
cells: null  # of the spline
