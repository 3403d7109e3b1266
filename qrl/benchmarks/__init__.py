"""Optimal values and policies, found without learning. No learner may import them."""
