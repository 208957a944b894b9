"""The exact neighbour search, on any device. ``certified.py`` explains how it works."""

from gpusmote.neighbors.gpu_space import dense_space
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.searcher import Searcher
from gpusmote.neighbors.space import Space

__all__ = ["Query", "Searcher", "Space", "dense_space"]
