"""The exact neighbour search, on any device.

``index.py`` is the way in, and ``certificate.py`` explains how the search works.
"""

from gpusmote.neighbors.gpu.space import dense_space
from gpusmote.neighbors.search.dispatch import Dispatcher
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

__all__ = ["Dispatcher", "Query", "Space", "dense_space"]
