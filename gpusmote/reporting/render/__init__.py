"""Turns a report's figures into words and pictures."""
