"""Reads and writes Parquet and Arrow files."""
