"""Tests of term sheets, and reference values for them."""
