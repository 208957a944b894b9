"""Gives rows to another library's estimator, and reads what it returns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.containers import as_table, is_instance
from gpusmote.core.problem import Problem
from gpusmote.devices import Cpu
from gpusmote.devices.discovery import open_gpu


@contextlib.contextmanager
def rows_for(estimator: Any, problem: Problem) -> Iterator[Any]:
    """All rows as the metric sees them. Fit the estimator, and read its results, inside the block.

    A cuML estimator gets GPU rows where they are. Any other gets them on the host.
    """
    device, rows = problem.table.device, np.arange(problem.table.n_rows)
    if not (device.is_gpu and is_instance(estimator, "cuml", "Base")):
        yield problem.index.host_values(rows)
        return
    # cuML runs on the first GPU alone, and orders its work only with the default streams.
    gpu, cuda = open_gpu(0, device), device.xp.cuda
    X = (
        problem.distance.values(rows)
        if device.name == gpu.name
        else problem.index.host_values(rows)
    )
    cuda.get_current_stream().synchronize()
    with gpu.on_stream(cuda.Stream.null):
        yield X


def host_array(array: Any) -> np.ndarray:
    """Any kind of array, tensor or series as a NumPy array of its shape."""
    if isinstance(array, (np.ndarray, list)):
        return np.asarray(array)
    table = as_table(array, Cpu(), "An array")
    with table.scope():
        values = table.label_values()
        values = values if isinstance(values, np.ndarray) else table.device.download(values)
    return values.reshape(table.shape)
