"""Turns rows of a table into the space in which their distance is measured."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.devices import Array, Features
from gpusmote.errors import Message, Row, Setting
from gpusmote.neighbors import Space
from gpusmote.neighbors.distance import magnitudes, missing, statistics
from gpusmote.neighbors.distance.columns import CategoryCodes, Statistics
from gpusmote.neighbors.distance.indicators import common_levels
from gpusmote.neighbors.distance.layouts import layout_for
from gpusmote.neighbors.distance.mirror import Mirror


class Distance:
    """A metric on the rows of a table, given the ``statistics`` of its columns.

    Its arrays are on the table's device, or on that of a ``mirror`` from which the rows are read.
    ``numbers`` are the rows' numbers in the user's X, if the table holds only some of them.
    """

    def __init__(
        self,
        table: RowSource,
        statistics: Statistics,
        mirror: Mirror | None = None,
        numbers: np.ndarray | None = None,
    ) -> None:
        self.table, self.statistics, self.metric = table, statistics, statistics.metric
        self.mirror, self._numbers, self._source = mirror, numbers, mirror or table
        self.device = self._source.device
        self._layout = layout_for(table.sparse, self.device)

    def on(self, mirror: Mirror) -> Distance:
        """The same distance, measured on a mirror of the table."""
        return Distance(self.table, self.statistics, mirror, self._numbers)

    def values(self, rows: np.ndarray) -> Any:
        """The number columns of some rows as the metric sees them. Raises unless all are finite."""
        return self._values(rows)[0]

    def deviations(self, rows: np.ndarray) -> np.ndarray:
        """The standard deviation of each of those columns, on the host."""
        return self.statistics.deviations(self.values(rows), self.device)

    @functools.cached_property
    def mismatch(self) -> float:
        """How far apart two categories are in a search across classes.

        It is the median deviation of the rows outside the largest class, or 1 if that is zero.
        """
        if self.metric.mismatch is not None:
            return self.metric.mismatch
        if self.metric.value_difference or not self.table.schema.categories:
            return 0.0
        if not self.table.schema.n_numbers:
            return 1.0
        if self.mirror and self.mirror.rows is not None:
            return Distance(self.table, self.statistics).mismatch
        classes = self.statistics.classes
        assert classes is not None
        values = self.values(np.flatnonzero(classes != np.bincount(classes).argmax()))
        if self.metric.any_order:
            values = statistics.order_statistics(values, np.arange(values.shape[0]), self.device)
        deviations = statistics.spreads(values, "standard", self.device)
        return float(np.median(self.device.download(deviations))) or 1.0

    def coordinates(self, rows: np.ndarray) -> Any:
        """:meth:`values`, and then indicators of the categories, for an outside estimator."""
        values = self.values(rows)
        if not self.table.schema.categories:
            return values
        indicators = self._indicators[rows] * (self.mismatch * 0.5**0.5)
        return self._layout.joined(values, indicators)

    @functools.cached_property
    def _indicators(self) -> Any:
        return common_levels(self.device.download(self.statistics.codes))

    def space(self, rows: Array, edges: np.ndarray, mismatch: float | None) -> Space | None:
        """The space of ``rows``, which ``edges`` cut into pools.

        A pool of extreme values is rescaled by a power of two of its own. If there is such a pool
        among others, the result is None and each must be asked for alone.
        """
        mismatch = self.mismatch if mismatch is None else mismatch
        values, spread, has_tiny_pool = self._values(rows, edges)
        spread, exponent = max(spread, mismatch), 0
        is_extreme = magnitudes.is_extreme(spread)
        if len(edges) > 2 and (is_extreme or has_tiny_pool):
            return None
        if is_extreme:
            in_part = mismatch <= magnitudes.ORDINARY
            values, spread, exponent = magnitudes.rescaled(values, spread, self.device.xp, in_part)
            mismatch = math.ldexp(mismatch, exponent)
        if not self.table.schema.categories:
            return self._layout.space(Features(values), spread, (), exponent)
        codes, levels, profiles = self._categories
        codes = self.device.take(codes, self.mirror.places(rows) if self.mirror else rows)
        features = Features(values, codes, profiles, mismatch**2)
        return self._layout.space(features, spread, levels, exponent)

    @functools.cached_property
    def _categories(self) -> CategoryCodes:
        """The statistics' categories on this device. A mirror has the codes of its rows alone."""
        codes, levels, profiles = self.statistics.categories
        if self.mirror and self.mirror.rows is not None:
            codes = codes.take(self.mirror.rows, axis=0)
        return CategoryCodes(self.device.upload(codes), levels, self.device.upload(profiles))

    @functools.cached_property
    def _classes(self) -> Array | None:
        return self.device.upload(self.statistics.classes)

    def _number(self, rows: Array, place: int) -> int:
        """How the user counts the row at a place among these."""
        row = int(rows[place])
        return row if self._numbers is None else int(self._numbers[row])

    def _values(self, rows: Array, edges: np.ndarray | None = None) -> tuple[Any, float, bool]:
        """The values and their extent. Those of pools between ``edges`` are for reading only."""
        layout, keeps_gaps = self._layout, self.metric.missing == "keep"
        is_divided = self.metric.cosine or self.metric.divides(self.table)
        is_only_read = edges is not None and not (is_divided or keeps_gaps)
        read = self._source.borrow if is_only_read else self._source.gather
        values, edges = read(rows), np.array([0, len(rows)]) if edges is None else edges
        if not values.shape[1]:
            return values, 0.0, False
        if is_divided:
            divisors = [self.device.upload(divisor) for divisor in self.statistics.divisors]
            values = layout.divided(values, divisors)
        if keeps_gaps:
            values = self._filled(values, rows, edges)
        for columns in self.table.schema.angles if self.metric.cosine else ():
            self._normalise(values, columns, rows)
        spread, has_tiny_pool = layout.extent(values, edges)
        if not math.isfinite(spread):
            self._check_gaps(self._source.gather(rows), rows)
            scale = Setting("scale", self.metric.scale)
            raise ValueError(Message("{X} overflows float64 under {scale}.", scale=scale))
        return values, spread, has_tiny_pool

    def _filled(self, values: Any, rows: Array, edges: np.ndarray) -> Any:
        classes = None if self._classes is None else self._classes.take(self.device.upload(rows))
        any_order = self.metric.any_order and len(edges) == 2
        return missing.filled(self._layout, values, edges, classes, any_order)

    def _check_gaps(self, values: Any, rows: Array) -> None:
        """Raise unless all that is not finite is missing, and the metric keeps missing numbers."""
        xp, cells = self.device.xp, self._layout.with_flat_cells(values, copy=False)[1]
        is_unusable = xp.isinf(cells) if self.metric.missing == "keep" else ~xp.isfinite(cells)
        unusable = xp.flatnonzero(is_unusable)
        if not len(unusable):
            return
        row, column = map(int, self._layout.places(values, unusable[0]))
        schema = self.table.schema
        if self.metric.missing == "keep":
            fault, advice = "infinity", "Replace it with a number or with NaN."
        else:
            keep = ", or pass {missing:keep} if none is infinite" if self.metric.missing else ""
            fault = "NaN, infinity or a missing value"
            advice = Message(f"Impute or drop such rows first{keep}.")
        raise ValueError(
            Message(
                "{X} has {fault} in {row}, column {column}, which this method must measure. "
                "{advice}",
                fault=fault,
                row=Row(self._number(rows, row)),
                column=schema.spell(schema.numeric[column]),
                advice=advice,
            )
        )

    def _normalise(self, values: Any, columns: np.ndarray, rows: Array) -> None:
        """Give each row unit length in some columns, in place."""
        zeros = self.device.xp.flatnonzero(self._layout.normalise(values, columns) == 0)
        if not len(zeros):
            return
        schema = self.table.schema
        name = schema.spell(schema.numeric[columns[0]])
        raise ValueError(
            Message(
                "{row} of {X} is all zeros{where}, so it has no direction for {metric:cosine}. "
                "Drop such rows, or use {metric:euclidean}.",
                row=Row(self._number(rows, int(zeros[0])), "Row"),
                where=f" in column {name}" if schema.vectors else "",
            )
        )
