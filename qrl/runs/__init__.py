"""One job: its device and random numbers, training with checkpoints, and saving its policy."""
