"""Reads and writes the command's files: CSV, Parquet and npy, with output that appears whole."""
