"""Closed forms, regression, networks and quadrature."""
