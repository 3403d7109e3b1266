"""Books: many contracts from one file."""
