"""From a config to a learned policy: building, checkpoints, and the policy's file."""
