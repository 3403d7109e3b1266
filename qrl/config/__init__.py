"""Typed schemas and their limits. Nothing here imports torch."""
