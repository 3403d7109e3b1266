"""Numerical methods that the benchmarks of several problems share. No learner may import them."""
