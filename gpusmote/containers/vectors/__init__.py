"""Columns whose cells are vectors of numbers, in each library's form."""
