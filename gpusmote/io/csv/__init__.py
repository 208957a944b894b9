"""Reads and writes delimited text."""
