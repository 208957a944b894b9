"""A torch ``Dataset`` of over-sampled rows, for code that insists on a ``DataLoader``."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from gpusmote.containers import is_instance
from gpusmote.samplers.support.batching import Batching
from gpusmote.samplers.support.common import describe
from gpusmote.torch import items
from gpusmote.torch.trainer import epoch_callback
from gpusmote.training.epochs import whole_number
from gpusmote.training.resampled import Given, Resampled

Keys = tuple[str | None, str]


class ResampledDataset(Dataset[Any]):
    """The output of a sampler as a map-style data set whose rows are made when fetched.

    In epoch 0, item ``i`` is row ``i`` of ``sampler.fit_resample(X, y)`` and its label. Call
    :meth:`set_epoch` before each pass, or the new rows repeat. Numbers come as tensors, on the
    device of their input.

    Parameters
    ----------
    sampler : over-sampler or RandomUnderSampler
        It finds neighbours once, now.
    X, y, groups
        As for ``fit_resample``. X holds the rows themselves, and is no torch ``Dataset``.
    keys : pair of str, or None, default=None
        Makes each item a dict with these keys for the row and its label, as the Hugging Face
        Trainer expects. If the first is None, each column of a table goes under its own name,
        excluded ones too.
    transform : callable or None, default=None
        Applied to each row, original or new, after it is made. It does not see the label. With
        ``keys=(None, "labels")`` it gets and returns the dict of columns.

    Notes
    -----
    A row of numbers and vectors is one tensor, with NaN for a null. A row with several axes, such
    as an image, stays whole. The tensor leaves out a stored index, and the columns that the sampler
    excludes or takes for ids. The random samplers recognise no ids, so with them, drop ids from X
    yourself.

    A Hugging Face dataset's row also leaves out the labels, and the columns that its format hides.
    Under ``with_transform``, the row is that function's dict.

    Forked, spawned and persistent workers serve CPU data, and :meth:`set_epoch` reaches them. A
    memmap goes to a spawned worker by its file name. GPU data needs ``num_workers=0``.

    A ``DistributedSampler`` works, and needs its own ``set_epoch``. With ``random_state=None`` each
    rank draws its own new rows, though the originals are still shared out once.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from gpusmote import SMOTE
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> len(ResampledDataset(SMOTE(random_state=0), X, y))
    360
    >>> list(ResampledDataset(SMOTE(), X, y, keys=("features", "labels"))[0])
    ['features', 'labels']
    """

    #: The defaults for pickles that were made before these parameters.
    _keys: Keys | None = None
    transform: Callable[[Any], Any] | None = None

    def __init__(
        self,
        sampler: Any,
        X: Any,
        y: Any,
        keys: Keys | None = None,
        *,
        transform: Callable[[Any], Any] | None = None,
        groups: Any = None,
    ) -> None:
        if not isinstance(sampler, Batching):
            raise TypeError(
                "ResampledDataset needs a gpusmote over-sampler or RandomUnderSampler; got "
                f"{describe(sampler)}. For another method that removes rows, put fit_resample's "
                "output in a TensorDataset."
            )
        if isinstance(X, Dataset) and not isinstance(X, IterableDataset):
            raise TypeError(
                f"ResampledDataset needs the rows themselves, but X is a {type(X).__name__}, which "
                "loads them one by one. To repeat its items, pass sampler=BalancedSampler(y) to a "
                "DataLoader over it. For new rows, first stack its features into one tensor, as in "
                "torch.stack([item[0] for item in X])."
            )
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of one row; got {transform!r:.80}.")
        self._keys, self.transform = _checked_keys(keys, X), transform
        # JAX would hang in a forked worker.
        X, y = (torch.from_dlpack(a) if is_instance(a, "jax", "Array") else a for a in (X, y))
        self._data = Resampled(sampler, Given(X, y, groups=groups), sampler.random_state)
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # A worker's is shared already, but a copy's is not.

    @property
    def epoch(self) -> int:
        """The epoch whose rows are served."""
        return int(self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Serve this epoch's new rows, in workers too. Call it before each pass."""
        self._epoch.fill_(whole_number("epoch", epoch, 0))

    def trainer_callback(self) -> Any:
        """A callback with which the Hugging Face Trainer calls :meth:`set_epoch`.

        The Trainer does so by itself in one process, but not in several, nor in an epoch that it
        resumes.
        """
        return epoch_callback(self.set_epoch)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Several items, made in one go. A ``DataLoader`` calls this for each batch."""
        if self._data.on_gpu and get_worker_info() is not None:
            raise RuntimeError(
                "DataLoader workers cannot serve data that is on a GPU. Pass num_workers=0, use "
                "sampler.batches(), or give ResampledDataset X and y on the CPU."
            )
        n, rows = len(self), np.fromiter(map(operator.index, indices), np.int64)
        outside = rows[(rows < -n) | (rows >= n)]
        if len(outside):
            raise IndexError(f"Index {outside[0]} is out of range for {n:,} rows.")
        X, y = self._data.take(self.epoch, rows % n)
        schema = self._data.tables()[0].schema
        row_key, label_key = self._keys or ("", "")
        hidden = items.hidden_names(X, y, schema)
        made = items.records(X, hidden) if row_key is None else items.features(X, schema, hidden)
        if self.transform is not None:
            made = list(map(self.transform, made))
        pairs = zip(made, items.rows(y), strict=True)
        if self._keys is None:
            return list(pairs)
        if row_key is None:
            return [{**row, label_key: label} for row, label in pairs]
        return [{row_key: row, label_key: label} for row, label in pairs]


def _checked_keys(keys: Any, X: Any) -> Keys | None:
    match keys:
        case None:
            return None
        case [str() | None as row_key, str() as label_key] if row_key != label_key:
            if row_key is None and not items.column_names(X):
                raise TypeError(
                    f"keys=(None, {label_key!r}) needs a table with named columns; X is of type "
                    f"{type(X).__name__}. Give the row a key too: keys=('features', {label_key!r})."
                )
            return row_key, label_key
    raise ValueError(
        "keys must be two different names, for a row and its label, such as "
        f"('features', 'labels'); got {keys!r}."
    )
