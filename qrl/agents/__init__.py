"""Learners, one a file, and the policies that they return."""
