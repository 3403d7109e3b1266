"""From the words of a command to its jobs, through Hydra: composing, sweeps and resuming."""
