"""Gives rows to another library's estimator, and reads what it returns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import as_table, is_instance
from gpusmote.core.problem import Problem
from gpusmote.core.targets.base import host_values
from gpusmote.devices import Cpu, Device
from gpusmote.devices.discovery import open_gpu
from gpusmote.neighbors.distance import statistics

_CELLS_PER_STORED = 8


@contextlib.contextmanager
def rows_for(estimator: Any, problem: Problem) -> Iterator[Any]:
    """All rows as the metric sees them. Fit the estimator, and read its results, inside the block.

    A cuML estimator gets GPU rows where they are. Any other gets them on the host.
    """
    device = problem.table.device
    if not (device.is_gpu and is_instance(estimator, "cuml", "Base")):
        yield _centred(problem, problem.host_values(), Cpu())[0]
        return
    # cuML runs on the first GPU alone, and orders its work only with the default streams.
    gpu, cuda = open_gpu(0, device), device.xp.cuda
    if device.name == gpu.name:
        X, _ = _centred(problem, problem.coordinates(), device)
    else:
        X, _ = _centred(problem, problem.host_values(), Cpu())
    cuda.get_current_stream().synchronize()
    with gpu.on_stream(cuda.Stream.null):
        yield X


def host_rows(problem: Problem, may_densify: bool) -> tuple[Any, np.ndarray]:
    """All rows as the metric sees them, on the host, and in float32 if they came so.

    Also gives the origin from which their numbers count.
    With ``may_densify``, sparse rows that store many cells are made dense, which is faster.
    """
    table = problem.container
    X, origin = _centred(problem, problem.host_values(), Cpu())
    is_single = all(columns.block.kind == "float32" for columns in table.columns)
    if is_single and not problem.divisors():
        X = X.astype(np.float32)
    if table.sparse and may_densify and _CELLS_PER_STORED * X.nnz >= X.shape[0] * X.shape[1]:
        return X.toarray(), origin
    return X, origin


def _centred(problem: Problem, X: Any, device: Device) -> tuple[Any, np.ndarray]:
    """Coordinates, less each number column's median if the metric has scaled them; and that origin.

    A year over its deviation lies far from the other columns, which ruins an SVM's default gamma.
    Medians keep sparse rows sparse, since a column that is mostly zeros does not move.
    """
    n_numbers = problem.table.schema.n_numbers
    if not problem.divisors():
        return X, np.zeros(n_numbers)
    sample = X[device.upload(statistics.scale_sample(X.shape[0], n_numbers))]
    middle = statistics.order_statistics(sample, np.array([sample.shape[0] // 2]), device)
    origin = middle.toarray()[0] if sparse.issparse(X) else middle[0]
    origin[n_numbers:] = 0
    if sparse.issparse(X):
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    else:
        X -= origin
    return X, device.download(origin)[:n_numbers]


def estimator_state(problem: Problem) -> Any:
    """A ``random_state`` with which scikit-learn draws as it would for imbalanced-learn."""
    given = problem.random_state
    return given if isinstance(given, np.random.RandomState) else problem.estimator_seed


def host_array(array: Any) -> np.ndarray:
    """Any kind of array, tensor or series as a NumPy array of its shape."""
    if isinstance(array, (np.ndarray, list)):
        return np.asarray(array)
    table = as_table(array, Cpu(), "An array")
    with table.scope():
        return host_values(table).reshape(table.shape)
