"""The few operations on a piece of a collection, which is an array, a frame or a series."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_array(part: Any) -> bool:
    return not hasattr(part, "iloc") and not hasattr(part, "divisions")


def empty(data: Any) -> Any:
    """A partition of a collection that has its columns and no rows.

    Dask documents ``_meta`` for this, and has no other name for it.
    """
    return np.empty_like(data._meta, shape=(0, *data.shape[1:])) if is_array(data) else data._meta


def pick(part: Any, rows: np.ndarray | slice) -> Any:
    return part[rows] if is_array(part) else part.iloc[rows]


def join(*pieces: Any, ignore_index: bool = False) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if is_array(pieces[0]):
        return np.concatenate(pieces)
    from dask.dataframe.dispatch import concat

    return concat(list(pieces), ignore_index=ignore_index)


def dtypes_of(part: Any) -> list[Any]:
    """The dtype of each column of a frame, or the one dtype of anything else."""
    return list(part.dtypes) if hasattr(part, "columns") else [part.dtype]


def common_meta(meta: Any, pieces: list[Any]) -> Any:
    """``meta``, with the dtypes that some pieces would have together. Categories are united."""
    dtypes = [_common_dtype(each) for each in zip(*map(dtypes_of, pieces), strict=True)]
    new = dtypes[0] if meta.ndim == 1 else dict(zip(meta.columns, dtypes, strict=True))
    return meta.astype(object).astype(new)  # Not every dtype can be cast to every other.


def _common_dtype(dtypes: tuple[Any, ...]) -> Any:
    if all(dtype == dtypes[0] for dtype in dtypes):
        return dtypes[0]
    import pandas as pd

    columns = [pd.Series([], dtype=dtype) for dtype in dtypes]
    if not all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        return pd.concat(columns).dtype
    # A partition in which the column is all missing has no levels, and cannot know their type.
    with_levels = [column for column in columns if len(column.cat.categories)]
    return pd.api.types.union_categoricals(with_levels or columns[:1]).dtype


def cast(part: Any, meta: Any) -> Any:
    """A frame or series with the dtypes of ``meta``."""
    if dtypes_of(part) == dtypes_of(meta):
        return part
    return part.astype(meta.dtype if part.ndim == 1 else meta.dtypes.to_dict())
