"""Reads a target that holds no classes: numbers for SMOTER, or sets of labels for MLSMOTE."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from gpusmote.containers import as_table
from gpusmote.core.growing import class_rows
from gpusmote.core.label_sets import LabelSets
from gpusmote.core.targets.base import Target
from gpusmote.core.targets.ranges import Ranges
from gpusmote.devices import Cpu
from gpusmote.io.notices import Refusal
from gpusmote.io.npy import pack, unpack
from gpusmote.io.source import Source


class MadeTarget(ABC):
    """A target of which new rows get new values, and not their seed's."""

    #: Its ranges or labels, and the rows of each.
    labels: Target
    y: Any

    def __init__(self, source: Source) -> None:
        y = source.typed(pa.concat_tables(source.batches(source.roles.targets)))
        # By pandas' metadata, a target that was the index would be left out of y.
        self.y = y.replace_schema_metadata()

    def y_of(self, rows: np.ndarray) -> Any:
        return self.labels.take(rows)

    def rows_of(self, codes: list[int]) -> np.ndarray:
        """The rows of these strata, and one of each other, so that every stratum keeps its code."""
        firsts = [self.labels.rows(code)[:1] for code in range(len(self.labels.classes))]
        return class_rows(self.labels, codes, np.concatenate(firsts))

    def strata(self) -> np.ndarray:
        """Each row's range, or its rarest label. Rows with no label have a code of their own."""
        n = len(self.labels.classes)
        strata = np.full(len(self.y), n, np.min_scalar_type(n))
        for code in (-self.labels.counts).argsort(kind="stable").tolist():
            strata[self.labels.rows(code)] = code
        return strata

    @abstractmethod
    def counts(self, y: Any, rows: np.ndarray) -> np.ndarray:
        """How many of these rows of a resampled y are in each range, or have each label."""

    def values(self, y: Any) -> pa.Table:
        """A resampled y as the file's columns."""
        return y


class NumberTarget(MadeTarget):
    labels: Ranges

    def __init__(self, source: Source, bins: Any, enough: int) -> None:
        super().__init__(source)
        self.labels = Ranges(as_table(self.y, Cpu(), "y"), bins, enough)

    def counts(self, y: Any, rows: np.ndarray) -> np.ndarray:
        edges = self.labels.edges
        ranges = np.digitize(y[0].cast(pa.float64(), safe=False).to_numpy()[rows], edges)
        return np.bincount(ranges, minlength=len(edges) + 1)[self.labels.classes]


class LabelSetTarget(MadeTarget):
    """A column of 0s and 1s for each label, or one column of such vectors."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._schema, table = self.y.schema, as_table(self.y, Cpu(), "y")
        if table.n_features == 1:
            if not table.schema.widths:
                raise Refusal("mlsmote needs several columns of 0s and 1s, as in --target a,b,c")
            table.check_vectors(0)
            items = self._schema.types[0].value_type
            self.y = unpack(self.y[0].cast(pa.list_(items, table.schema.widths[0])))
        self.labels = LabelSets(as_table(self.y, Cpu(), "y"))

    def counts(self, y: Any, rows: np.ndarray) -> np.ndarray:
        columns = y.T if isinstance(y, np.ndarray) else y
        labels = self.labels.classes.tolist()
        return np.array([np.count_nonzero(np.asarray(columns[label])[rows]) for label in labels])

    def values(self, y: Any) -> pa.Table:
        return pa.table([pack(y)], self._schema) if isinstance(y, np.ndarray) else y
