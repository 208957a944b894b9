"""Reads the labels of a frame's rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.containers import is_instance


class RowIndex:
    """The index of X. A row of a container that has none is labelled by its position."""

    def __init__(self, X: Any) -> None:
        self._on_gpu = is_instance(X, "cudf", "DataFrame", "Series")
        is_indexed = self._on_gpu or is_instance(X, "pandas", "DataFrame", "Series")
        self._index = X.index if is_indexed else None

    @property
    def is_unique(self) -> bool:
        return self._index is None or bool(self._index.is_unique)

    def labels(self, rows: np.ndarray) -> list[Any]:
        """The labels of the rows at these positions."""
        if self._index is None or not len(rows):
            return rows.tolist()
        some = self._index.take(rows)
        return (some.to_pandas() if self._on_gpu else some).tolist()
