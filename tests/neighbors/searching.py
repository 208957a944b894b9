"""Runs the product's search on bare arrays."""

import numpy as np

from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.neighbors.distance.columns import Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.index import NeighborIndex
from gpusmote.neighbors.request import Request


def index_of(X, engine="auto", device="auto", threads=2):
    table = as_table(X, Cpu(threads), "X")
    return NeighborIndex(Distance(table, Statistics(table, Metric())), device, engine)


def search(X, k, rows=None, **options):
    """The neighbours of ``rows`` (default: all) among all rows of X."""
    found, pool = index_of(X, **options), np.arange(X.shape[0])
    with found.distance.table.scope():
        return found.nearest([Request(pool if rows is None else rows, pool, k)])[0]
