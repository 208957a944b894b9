"""Runs the product's search on bare arrays."""

import numpy as np

from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.finder import Finder, Request
from gpusmote.measure import Measure, Metric


def finder(X, engine="auto", device="auto", threads=2):
    return Finder(Measure(as_table(X, Cpu(threads), "X"), None, Metric()), device, engine)


def search(X, k, rows=None, **options):
    """The neighbours of ``rows`` (default: all) among all rows of X."""
    found, pool = finder(X, **options), np.arange(X.shape[0])
    with found.measure.table.scope():
        return found.nearest([Request(pool if rows is None else rows, pool, k)])[0]
