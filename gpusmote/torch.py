"""A torch ``Dataset`` of over-sampled rows, for code that insists on a ``DataLoader``."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import is_instance
from gpusmote.devices.cuda import Cuda
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.common import describe
from gpusmote.training.batches import whole_number
from gpusmote.training.resampled import Resampled

try:
    import torch
    from torch.utils.data import Dataset, get_worker_info
except ImportError as error:
    raise ImportError("gpusmote.torch needs PyTorch: pip install torch.") from error

__all__ = ["ResampledDataset"]


class ResampledDataset(Dataset[tuple[Any, Any]]):
    """The output of an over-sampler as a map-style data set whose rows are made when fetched.

    In epoch 0, item ``i`` is row ``i`` of ``sampler.fit_resample(X, y)`` and its label. Numbers
    come as tensors, on the device of their input.

    Parameters
    ----------
    sampler : over-sampler
        It finds neighbours once, now.
    X, y
        As for ``fit_resample``. GPU data needs ``num_workers=0``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from gpusmote import SMOTE
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> len(ResampledDataset(SMOTE(random_state=0), X, y))
    360
    """

    def __init__(self, sampler: OverSampler, X: Any, y: Any) -> None:
        if not isinstance(sampler, OverSampler):
            raise TypeError(
                f"ResampledDataset needs a gpusmote over-sampler; got {describe(sampler)}. "
                "For a method that removes rows, put fit_resample's output in a TensorDataset."
            )
        # JAX would hang in a forked worker.
        X, y = (torch.from_dlpack(a) if is_instance(a, "jax", "Array") else a for a in (X, y))
        self._data = Resampled(sampler, X, y, sampler.random_state)
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # a worker's is shared already, but a copy's is not

    @property
    def epoch(self) -> int:
        """The epoch whose rows are served."""
        return int(self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Serve this epoch's new rows, in workers too. Call it before each pass."""
        self._epoch.fill_(whole_number("epoch", epoch, 0))

    def __len__(self) -> int:
        return len(self._data.plan)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, Any]]:
        """Several items, made in one go. A ``DataLoader`` calls this for each batch."""
        if self._data.on_gpu and get_worker_info() is not None:
            raise RuntimeError(
                "DataLoader workers cannot serve data that is on a GPU. Pass num_workers=0, use "
                "sampler.batches(), or give ResampledDataset X and y on the CPU."
            )
        n, rows = len(self), np.fromiter(map(operator.index, indices), np.int64)
        if len(stray := rows[(rows < -n) | (rows >= n)]):
            raise IndexError(f"Index {stray[0]} is out of range for {n:,} rows.")
        X, y = self._data.take(self.epoch, rows % n)
        return list(zip(_items(X), _items(y), strict=True))


def _items(batch: Any) -> Any:
    """The rows of a batch: tensors if it holds numbers, and otherwise Python objects."""
    if is_instance(batch, "cudf", "DataFrame") or is_instance(batch, "cudf", "Series"):
        columns = [batch] if batch.ndim == 1 else [batch[name] for name in batch.columns]
        numbers = all(getattr(column.dtype, "kind", "O") in "biuf" for column in columns)
        batch = batch.to_cupy() if numbers else batch.to_pandas()
    if is_instance(batch, "cupy", "ndarray"):
        batch = _copy(batch)
    if not isinstance(batch, torch.Tensor):
        array = batch.toarray() if sparse.issparse(batch) else np.asarray(batch)
        if array.dtype.kind not in "biufc":
            return array.tolist()
        batch = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), "C"))
    return batch.unbind()


def _copy(array: Any) -> Any:
    """A copy that torch owns: CuPy's pool reuses memory without regard to torch's streams."""
    device = Cuda(ordinal=array.device.id)
    with device.scope():  # CuPy's export waits on the current GPU's stream, whichever has the array
        tensor = torch.from_dlpack(array).clone()
        device.wait_for(torch.cuda.current_stream(device.name).cuda_stream)
    return tensor
