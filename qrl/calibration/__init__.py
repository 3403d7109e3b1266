"""Fitting a model to an option chain, with QuantLib. No torch."""
