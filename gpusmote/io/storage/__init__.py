"""Where files are: names, folders, buckets, and output that appears whole."""
