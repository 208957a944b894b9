"""Turns the rows of a table into points whose distance is the sampler's metric."""
