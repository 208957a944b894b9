"""One file a method: its rule for a plan, and nothing else."""
