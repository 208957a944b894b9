"""Balanced batches that are made on demand and never stored."""
