"""For each family of problem: how a policy is valued, benchmarked and drawn."""
