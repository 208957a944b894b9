"""The steps of the search as kernels. ``cpu/`` has their twins."""
