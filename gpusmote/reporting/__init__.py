"""Shows what a sampler generated."""
