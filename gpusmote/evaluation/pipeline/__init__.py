"""Fits a model on resampled rows, and keeps new rows out of its validation."""
