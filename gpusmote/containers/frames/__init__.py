"""Frames and series, whose columns each have a type of their own."""
