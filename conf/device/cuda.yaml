name: cuda
threads: null  # of the host; null leaves the choice to torch
index: 0
