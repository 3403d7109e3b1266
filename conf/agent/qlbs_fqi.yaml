name: qlbs_fqi
log: null           # a file with columns path, step, price and position; null generates a log
paths: null         # of a generated log; null suits them to the problem
transitions: null  # steps to learn from in all, in place of paths
actions: on_policy  # of a generated log, or random; logged is on_policy, with Q fitted at those alone
noise: 0.0          # scales each on-policy action by a random factor this far from 1
cells: null         # of the spline; null suits them to the log
