"""Finds out whether resampling helps a model, without letting new rows leak into its tests."""
