"""The only layer that knows of frames, tensors and sparse matrices.

A framework is recognised only if the user has already imported it.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpusmote.containers.arrays import ArrayTable, ListTable
from gpusmote.containers.base import Columns, Lineage, Table
from gpusmote.devices import Device
from gpusmote.devices.discovery import open_gpu

__all__ = ["Columns", "Lineage", "Table", "as_table", "is_instance", "is_lazy"]


def is_instance(data: Any, module: str, name: str) -> bool:
    """Whether ``data`` is a ``module.name``, without importing that module."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_lazy(data: Any) -> bool:
    """Whether ``data`` is a Dask collection."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def as_table(data: Any, host: Device, role: str) -> Table:
    """The table around ``data``, which errors call ``role``."""
    if is_instance(data, "torch", "Tensor") or is_instance(data, "jax", "Array"):
        from gpusmote.containers.tensors import tensor_table

        return tensor_table(data, host)
    if is_lazy(data):
        raise TypeError(
            f"{role} is a Dask collection, which only SMOTE.fit_resample takes, as both X and y. "
            "If it fits in memory, call .compute() on it first."
        )
    if is_instance(data, "cupy", "ndarray"):
        return ArrayTable(data, open_gpu(data.device.id, host))
    if is_instance(data, "scipy.sparse", "sparray") or is_instance(
        data, "scipy.sparse", "spmatrix"
    ):
        from gpusmote.containers.sparse import SparseTable

        return SparseTable(data, host)
    if np.ma.is_masked(data):
        raise ValueError(f"{role} has masked values. Fill them in, or drop their rows.")
    if isinstance(data, (list, tuple, range)):
        try:
            return ListTable(np.asarray(data), host)
        except ValueError as error:
            raise ValueError(f"The rows of {role} are not all of one length.") from error
    if hasattr(data, "__array__"):
        return ArrayTable(np.asarray(data), host)
    raise TypeError(
        f"{role} must be an array, a tensor, a frame, a sparse matrix or a list; "
        f"got {type(data).__name__}."
    )
