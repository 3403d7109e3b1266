name: cpu
threads: null  # null leaves the choice to torch
