"""The steps of the search in NumPy. ``gpu/`` has their twins."""
