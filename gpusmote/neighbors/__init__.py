"""The exact neighbour search, on any device.

``index.py`` is the way in, and ``certificate.py`` explains how the search works.
"""

from gpusmote.neighbors.dispatch import Dispatcher
from gpusmote.neighbors.gpu_space import dense_space
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

__all__ = ["Dispatcher", "Query", "Space", "dense_space"]
