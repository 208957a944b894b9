"""Keeps categories whole when a sampler runs on rows that a pipeline has already encoded."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import FunctionTransformer

from gpusmote.containers import Table, as_table, is_instance
from gpusmote.core import strategy
from gpusmote.core.plan import Provenance
from gpusmote.core.traits import Traits
from gpusmote.devices import Cpu
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.cluster_centroids import ClusterCentroids
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC
from gpusmote.schema.selection import select_columns


def interpolates(sampler: Any) -> bool:
    """Whether it is one of ours that makes rows which are not copies."""
    is_over = isinstance(sampler, Sampler) and sampler.traits.sampling_type == strategy.OVER
    return (is_over and not sampler.copies_rows) or isinstance(sampler, ClusterCentroids)


def encoded_categories(sampler: Any, raw: Table, out: Table) -> list[int] | None:
    """The columns of ``raw`` that the sampler takes for categories, if ``out`` has only numbers."""
    # An array of text does not say which columns a pipeline reads as categories.
    if not interpolates(sampler) or raw.names is None or out.schema.text:
        return None
    if isinstance(sampler, SMOTEN):
        return list(range(raw.n_features))
    if not isinstance(sampler, SMOTENC):
        return raw.schema.text or None
    chosen = sampler.categorical_features
    if isinstance(chosen, str):
        return [p for p in raw.schema.text if p not in raw.schema.widths]
    by_raw_name = all(isinstance(c, str) and c not in (out.names or ()) for c in chosen)
    if by_raw_name:
        return select_columns(raw.schema, chosen, "categorical_features")
    # Positions or flags that pick just the text columns of X were meant for X itself.
    with contextlib.suppress(ValueError):
        if select_columns(raw.schema, chosen, "categorical_features") == raw.schema.text:
            return raw.schema.text or None
    return None


def find_encodings(X: Any, categories: list[np.ndarray]) -> list[np.ndarray]:
    """For each category that X encodes, the columns that do so.

    A column encodes a category if that category determines it, as with one-hot and ordinal
    columns, scaled or not.
    """
    X = _matrix(X).copy()
    # A missing category may be encoded as NaN, which would differ from itself.
    values = X.data if sparse.issparse(X) else X
    values[np.isnan(values)] = np.inf
    free, encodings = np.ones(X.shape[1], bool), []
    for examples, codes in sorted(map(_levels, categories), key=lambda level: len(level[0])):
        columns = np.flatnonzero(free & ((X[examples[codes]] != X).sum(axis=0) == 0))
        if len(columns) and 2 * len(examples) <= len(codes):  # An id determines everything.
            free[columns] = False
            encodings.append(columns)
    return encodings


class EncodedSampler(BaseEstimator):
    """Runs a sampler so that each group of columns in ``encodings`` stays a valid category."""

    def __init__(self, sampler: Any, encodings: list[np.ndarray]) -> None:
        self.sampler = sampler
        self.encodings = encodings

    @property
    def traits(self) -> Traits:
        return self.sampler.traits

    @property
    def provenance_(self) -> Provenance:
        return self.sampler_.provenance_

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        given, X = X, _matrix(X)
        encoded = np.concatenate([np.empty(0, np.int64), *self.encodings])
        numbers = np.delete(np.arange(X.shape[1]), encoded)
        if isinstance(self.sampler, (SMOTENC, SMOTEN)):
            excluded = select_columns(
                as_table(given, Cpu(), "X").schema, self.sampler.exclude, "exclude"
            )
            self.sampler_ = self._coded_sampler(numbers, excluded)
            parts, y = self._by_vote(X, y, numbers)
        else:
            self.sampler_ = clone(self.sampler)
            out, y = self.sampler_.fit_resample(given, y)
            parts = [_matrix(out)[:, numbers], X[:, encoded][self.provenance_.seed]]
        out = _side_by_side(parts)[:, np.append(numbers, encoded).argsort()]
        return _like(given, out.astype(X.dtype, copy=False)), y

    def _by_vote(self, X: Any, y: Any, numbers: np.ndarray) -> tuple[list[Any], Any]:
        """The new number columns and groups. Each group is swapped for codes, and then back."""
        levels = [_row_levels(X[:, columns]) for columns in self.encodings]
        coded = _side_by_side([X[:, numbers], *(codes[:, None] for _, codes in levels)])
        out, y = self.sampler_.fit_resample(coded, y)

        voted = out[:, len(numbers) :]
        voted = (voted.toarray() if sparse.issparse(voted) else voted).astype(np.int64)
        parts = [out[:, : len(numbers)]]
        for columns, (examples, _), codes in zip(self.encodings, levels, voted.T, strict=True):
            parts.append(X[:, columns][examples[codes]])
        return parts, y

    def _coded_sampler(self, numbers: np.ndarray, excluded: list[int]) -> Any:
        """The member of SMOTE's family for these number columns, followed by the codes."""
        n_numbers = len(numbers)
        positions = list(range(n_numbers, n_numbers + len(self.encodings)))
        made = SMOTE() if not positions else SMOTENC(positions) if n_numbers else SMOTEN()
        given = clone(self.sampler).get_params(deep=False)
        given["exclude"] = [np.isin(own, excluded).any() for own in (*numbers, *self.encodings)]
        shared = given.keys() & made.get_params().keys() - {"categorical_features"}
        return made.set_params(**{name: given[name] for name in shared})


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row that has each distinct value, and each row's index among those."""
    return np.unique(values, return_index=True, return_inverse=True)[1:]


def _row_levels(encoded: Any) -> tuple[np.ndarray, np.ndarray]:
    """The same for whole rows, which random weights turn into one number each."""
    weights = np.random.default_rng(0).random(encoded.shape[1])
    # Unlike a dense product, a sparse one rounds equal rows alike.
    return _levels(sparse.csr_array(encoded).sorted_indices() @ weights)


def _matrix(X: Any) -> Any:
    """Floats on the host, in CSR if X is sparse."""
    table = as_table(X, Cpu(), "X")
    with table.scope():
        return table.device.download(table.gather(np.arange(table.n_rows)))


def _side_by_side(parts: list[Any]) -> Any:
    if not sparse.issparse(parts[0]):
        return np.hstack(parts)
    return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")


def _like(given: Any, matrix: Any) -> Any:
    """The matrix as a frame with the same names, if that is what the pipeline put out."""
    for library in ("pandas", "polars"):
        if is_instance(given, library, "DataFrame") and not sparse.issparse(matrix):
            naming = FunctionTransformer(feature_names_out=lambda *_: list(given.columns))
            return naming.set_output(transform=library).fit_transform(matrix)
    return matrix
