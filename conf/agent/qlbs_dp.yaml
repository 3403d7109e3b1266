name: qlbs_dp
# null suits each of these to the problem.
paths: null
transitions: null  # steps to learn from in all, in place of paths
cells: null  # of the spline
