"""The exact neighbour search, on any device. ``certified.py`` explains how it works."""

from gpusmote.neighbors.query import Query, without_self
from gpusmote.neighbors.searcher import Searcher
from gpusmote.neighbors.space import Space

__all__ = ["Query", "Searcher", "Space", "without_self"]
