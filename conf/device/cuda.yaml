name: cuda
threads: null  # of the host; null leaves the choice to torch
index: null    # null is the first GPU; in a sweep, the jobs take turns over them all
