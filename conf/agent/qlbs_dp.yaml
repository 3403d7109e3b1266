name: qlbs_dp
# null suits each of these to the problem.
paths: null
cells: null  # of the spline
