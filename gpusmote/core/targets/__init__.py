"""The kinds of y: classes, and the ranges of a regression target."""
