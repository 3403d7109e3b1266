"""The value by a tree or a grid. selection.py picks the method."""
