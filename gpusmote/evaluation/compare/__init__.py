"""Scores resampling and its rivals on the same folds."""
