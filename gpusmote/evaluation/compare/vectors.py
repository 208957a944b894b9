"""Spreads columns of vectors out for scikit-learn's estimators, which take one number a cell."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from gpusmote.containers import as_table, is_instance
from gpusmote.devices import Cpu
from gpusmote.evaluation.pipeline import nested
from gpusmote.schema import assign_roles


def spread_for(estimator: Any, X: Any, y: Any, samplers: dict[str, Any]) -> Any:
    """X with a column for each number, if the estimator cannot read its vectors or a dataset."""
    table = as_table(X, Cpu(), "X")
    is_dataset = is_instance(X, "datasets.arrow_dataset", "Dataset")
    if not (table.schema.widths or is_dataset) or _may_read_vectors(estimator):
        return X
    # A Hugging Face dataset holds its labels, which must not become a feature.
    table = table.marking_labels(as_table(y, Cpu(), "y"))
    schema = assign_roles(table.schema)
    for position in sorted(schema.widths.keys() - schema.unmeasured):
        table.check_vectors(position)
    if schema.categories or schema.by_name or any(map(_chooses_columns, samplers.values())):
        if not table.schema.widths:
            raise TypeError(
                "X is a Dataset with columns that are categories, ids or excluded, and "
                "scikit-learn cannot read a Dataset. Pass X.to_pandas(), without the column of "
                "labels."
            )
        names = table.schema.listed(list(table.schema.widths))
        raise TypeError(
            f"X has vectors in column {names}, which scikit-learn cannot read, beside columns that "
            "are categories, ids or excluded. Pass a frame, and start a pipeline with a "
            "ColumnTransformer that has FunctionTransformer(numpy.stack) for each such column."
        )
    with table.scope():
        return table.device.download(table.gather(np.arange(table.n_rows)))


def _may_read_vectors(estimator: Any) -> bool:
    """Whether any part of it is the user's, another library's, or picks columns."""
    return any(
        isinstance(part, (ColumnTransformer, FunctionTransformer)) or nested.is_foreign(part)
        for part in nested.parts(estimator)
    )


def _chooses_columns(sampler: Any) -> bool:
    parts, names = nested.parts(sampler), ("exclude", "categorical_features")
    return any(getattr(part, name, None) is not None for part in parts for name in names)
