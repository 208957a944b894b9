"""Turns rows of a table into the space in which their distance is measured."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gpusmote import magnitudes, statistics
from gpusmote.containers import Table
from gpusmote.containers.levels import comparing
from gpusmote.devices import Array, Features, fixed_sum
from gpusmote.labels import Labels
from gpusmote.neighbors import Space, dense_space


class Metric(NamedTuple):
    """A sampler's choice of distance."""

    scale: str | None = None
    cosine: bool = False
    #: Whether categories differ by the value difference metric, rather than by a fixed amount.
    value_difference: bool = False
    #: That amount, for searches that name none of their own.
    mismatch: float = 0.0
    #: Whether, with no ``scale``, a time column gets the median spread of the number columns.
    weigh_times: bool = True
    #: Whether the scales of columns must not depend on the order of the rows. All are then read.
    any_order: bool = False
    #: Whether a tie among a seed's neighbours goes by a fixed random order, not to the earlier row.
    shuffle_ties: bool = False
    #: How rows are chosen where a statistic does not use them all.
    sample: statistics.Sample = statistics.stratified

    def divides(self, table: Table) -> bool:
        """Whether some columns of this table are divided by a statistic of a sample of its rows."""
        return bool(self.scale or (self.weigh_times and table.time_columns()))

    #: Whether ordinary values keep their size where enormous ones beside them are scaled down.
    spare_ordinary: bool = True


class Measure:
    """One metric on one table. Its arrays are on the table's device."""

    def __init__(self, table: Table, labels: Labels, metric: Metric) -> None:
        self.table, self.labels, self.metric, self.home = table, labels, metric, table.home

    def values(self, rows: np.ndarray) -> Any:
        """The number columns of some rows as the metric sees them. Raises unless all are finite."""
        return self._values(rows)[0]

    def deviations(self, rows: np.ndarray) -> np.ndarray:
        """The standard deviation of each of those columns, on the host."""
        return self.home.download(statistics.spreads(self.values(rows), "standard", self.home))

    def space(self, rows: np.ndarray, edges: np.ndarray, mismatch: float | None) -> Space | None:
        """The space of ``rows``, which ``edges`` cut into pools.

        A pool of extreme values is rescaled by a power of two of its own. If there is such a pool
        among others, the result is None and each must be asked for alone.
        """
        mismatch = self.metric.mismatch if mismatch is None else mismatch
        values, spread, has_tiny_pool = self._values(rows, edges)
        spread, exponent = max(spread, mismatch), 0
        is_extreme = magnitudes.is_extreme(spread)
        if len(edges) > 2 and (is_extreme or has_tiny_pool):
            return None
        if is_extreme:
            in_part = self.metric.spare_ordinary and mismatch <= magnitudes.ORDINARY
            values, spread, exponent = magnitudes.rescaled(values, spread, self.home.xp, in_part)
            mismatch = math.ldexp(mismatch, exponent)

        features, levels = Features(values), ()
        if len(self.table.categorical):
            codes, levels, profiles = self.categories
            codes = self.home.take(codes, self.home.upload(rows))
            features = Features(values, codes, profiles, mismatch**2)
        if self.table.sparse:
            from gpusmote.neighbors.sparse import SparseSpace

            return SparseSpace(self.home, features, spread, levels, exponent)
        return dense_space(self.home, features, spread, levels, exponent)

    @property
    def codes(self) -> Array:
        """The category columns of all rows, as codes that are equal where the values are."""
        return self._codes[0]

    def _values(self, rows: np.ndarray, edges: np.ndarray | None = None) -> tuple[Any, float, bool]:
        """The values and their extent. Those of pools between ``edges`` are for reading only."""
        plain = not (self._divides or self.metric.cosine)
        values = self.table.borrow(rows) if edges is not None and plain else self.table.gather(rows)
        spread, has_tiny_pool = self._extent(values, edges)
        if not math.isfinite(spread):
            self._refuse_missing(values, rows)
        if plain or not values.shape[1]:
            return values, spread, has_tiny_pool
        if not self.table.sparse:
            values = self._scaled(values)
        else:
            for divisor in self.divisors:
                values.data /= divisor[values.indices]
        if self.metric.cosine:
            self._normalise(values, rows)
        spread, has_tiny_pool = self._extent(values, edges)
        if not math.isfinite(spread):
            raise ValueError(f"X overflows float64 under scale={self.metric.scale!r}.")
        return values, spread, has_tiny_pool

    def _scaled(self, values: Array) -> Array:
        """Dense values in float64, divided by :attr:`divisors`. They may be overwritten."""
        home, divisors = self.home, self.divisors
        wide = values if values.dtype == np.float64 else home.xp.empty(values.shape, np.float64)

        def scale(part: slice) -> None:
            some = wide[part]
            if wide is not values:
                some[...] = values[part]
            for divisor in divisors:
                some /= divisor

        home.map(scale, home.slices(*values.shape))
        return wide

    def _extent(self, values: Any, edges: np.ndarray | None) -> tuple[float, bool]:
        """The spread, and whether one of several pools has a tiny one of its own."""
        if not values.shape[1]:
            return 0.0, False
        edges = np.array([0, values.shape[0]]) if edges is None else edges
        if not self.table.sparse:
            return self.home.extent(values, edges, magnitudes.TINY)
        pools = np.split(np.abs(values.data), values.indptr[edges[1:-1]])
        spreads = np.array([pool.max(initial=0) for pool in pools], np.float64)
        return float(spreads.max()), len(pools) > 1 and any(
            (spreads > 0) & (spreads < magnitudes.TINY)
        )

    def _refuse_missing(self, values: Any, rows: np.ndarray) -> None:
        if self.table.sparse:
            cell = int(np.isfinite(values.data).argmin())
            row, column = values.indptr.searchsorted(cell, "right") - 1, values.indices[cell]
        else:
            row, column = divmod(int(self.home.xp.isfinite(values).argmin()), values.shape[1])
        raise ValueError(
            f"X has NaN, infinity or a missing value in row {rows[row]}, column "
            f"{self.table.column_name(self.table.numeric[column])}, which this method must "
            "measure. Impute or drop such rows first."
        )

    @functools.cached_property
    def _divides(self) -> bool:
        return self.metric.divides(self.table)

    @functools.cached_property
    def divisors(self) -> list[Array]:
        """What the number columns are divided by, one after another."""
        table, metric, home = self.table, self.metric, self.home
        if not self._divides:
            return []
        rows = statistics.scale_sample(table.n_rows, len(table.numeric), metric.sample)
        if metric.any_order:
            sample = statistics.order_statistics(table.borrow(np.arange(table.n_rows)), rows, home)
        else:
            sample = table.gather(rows)
        if not metric.scale:
            times = table.numeric.searchsorted(table.time_columns())
            return statistics.time_divisors(sample, times, home)
        found = statistics.spreads(sample, metric.scale, home)
        return [home.xp.where(found > 0, found, 1.0)]

    def _normalise(self, values: Any, rows: np.ndarray) -> None:
        """Give each row unit length, in place."""
        xp = self.home.xp
        largest = abs(values).max(axis=1)
        largest = largest.toarray().ravel() if self.table.sparse else largest
        if not largest.all():
            raise ValueError(
                f"Row {rows[int(largest.argmin())]} of X is all zeros, so it has no direction for "
                "metric='cosine'. Drop such rows, or use metric='euclidean'."
            )
        if self.table.sparse:
            row = np.repeat(np.arange(len(rows)), np.diff(values.indptr))
            values.data /= largest[row]
            values.data /= np.sqrt(np.bincount(row, values.data**2))[row]
            return

        def normalise(part: slice) -> None:
            some = values[part]
            some /= largest[part, None]
            some /= xp.sqrt(fixed_sum((some * some).T))[:, None]

        self.home.map(normalise, self.home.slices(*values.shape))

    @functools.cached_property
    def _codes(self) -> tuple[Array, tuple[int, ...]]:
        def read(position: int) -> tuple[Array, int]:
            with comparing(f"column {self.table.column_name(position)}"):
                return self.table.codes(position)

        columns, levels = zip(*map(read, self.table.categorical), strict=True)
        return self.home.xp.stack([column.astype(np.int32) for column in columns], axis=1), levels

    @functools.cached_property
    def categories(self) -> tuple[Array, Any, Array | None]:
        """Codes, their levels, and for the value difference metric the profiles that they name.

        A level's profile is the share of each class among its rows. Levels with one profile are
        at no distance, so they get one code, and their rows are seen to be duplicates.
        """
        codes, levels = self._codes
        if not self.metric.value_difference:
            return codes, levels, None
        home, xp, n_classes = self.home, self.home.xp, len(self.labels.classes)
        classes = home.upload(self.labels.codes)
        columns, profiles, offset = [], [], 0
        for column, count in zip(codes.T, levels, strict=True):
            cell = column.astype(np.int64) * n_classes + classes
            tally = home.download(xp.bincount(cell, minlength=count * n_classes)).reshape(count, -1)
            shares = tally / np.maximum(tally.sum(axis=1, keepdims=True), 1)
            distinct, number = np.unique(shares, axis=0, return_inverse=True)
            columns.append(home.upload((number.ravel() + offset).astype(np.int32))[column])
            profiles.append(distinct)
            offset += len(distinct)
        return xp.stack(columns, axis=1), levels, home.upload(np.concatenate(profiles))
