name: lsm
# null suits each of these to the problem.
paths: null
draws: null  # successors of each state, for the control variate that shaping adds
cells: null  # of the spline
