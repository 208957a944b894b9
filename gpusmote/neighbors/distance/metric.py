"""Turns rows of a table into the space in which their distance is measured."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.devices import Array, Features
from gpusmote.neighbors import Space
from gpusmote.neighbors.distance import magnitudes, statistics
from gpusmote.neighbors.distance.indicators import common_levels
from gpusmote.neighbors.distance.layouts import DenseLayout, SparseLayout


class Metric(NamedTuple):
    """A sampler's choice of distance."""

    scale: str | None = None
    cosine: bool = False
    #: Whether categories differ by the value difference metric, rather than by a fixed amount.
    value_difference: bool = False
    #: That amount, for searches that name none of their own. None leaves it to the data.
    mismatch: float | None = None
    #: "keep" reads a missing number as its column's median. None if the sampler offers no choice.
    missing: str | None = None
    #: Whether, with no ``scale``, a time column gets the median spread of the number columns.
    weigh_times: bool = True
    #: Whether the scales of columns must not depend on the order of the rows. All are then read.
    any_order: bool = False
    #: Whether a tie among a seed's neighbours goes by a fixed random order, not to the earlier row.
    shuffle_ties: bool = False

    def divides(self, table: RowSource) -> bool:
        """Whether some columns of this table are divided by a statistic of a sample of its rows."""
        return bool(self.scale or (self.weigh_times and table.schema.times))

    def needs_sample(self, table: RowSource) -> bool:
        """Whether a sample of all rows is read, for those statistics or for medians."""
        return self.divides(table) or (self.missing == "keep" and table.schema.n_numbers > 0)


class Distance:
    """One metric on one table. Its arrays are on the table's device.

    Categories need each row's class code in ``classes``. The scales and medians of columns
    come from ``scale_rows``, if that is given, and else from the table.
    """

    def __init__(
        self,
        table: RowSource,
        metric: Metric,
        classes: np.ndarray | None = None,
        scale_rows: RowSource | None = None,
    ) -> None:
        self.table, self.metric, self.device = table, metric, table.device
        self._classes, self._scale_rows = classes, table if scale_rows is None else scale_rows
        #: What the rows are read from.
        self._source: Any = table
        self._layout = SparseLayout(self.device) if table.sparse else DenseLayout(self.device)

    def values(self, rows: np.ndarray) -> Any:
        """The number columns of some rows as the metric sees them. Raises unless all are finite."""
        return self._values(rows)[0]

    def deviations(self, rows: np.ndarray) -> np.ndarray:
        """The standard deviation of each of those columns, on the host."""
        return self.device.download(statistics.spreads(self.values(rows), "standard", self.device))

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
        assert self._classes is not None
        values = self.values(np.flatnonzero(self._classes != np.bincount(self._classes).argmax()))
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
        return common_levels(self.device.download(self.codes))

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

        return self._space(rows, values, spread, mismatch, exponent)

    def unchecked_space(self, rows: np.ndarray, mismatch: float | None) -> Space | None:
        """:meth:`space` with no look at the values, which on a GPU would be a wait.

        It serves only for an exact scan, and only if the values turn out to be ordinary. The result
        is None if the metric does more than read them.
        """
        mismatch = self.mismatch if mismatch is None else mismatch
        if not self._is_plain or self.metric.missing == "keep" or magnitudes.is_extreme(mismatch):
            return None
        return self._space(rows, self._source.borrow(rows), 1.0, mismatch, 0)

    def _space(
        self, rows: Array, values: Any, spread: float, mismatch: float, exponent: int
    ) -> Space:
        features, levels = Features(values), ()
        if self.table.schema.categories:
            codes, levels, profiles = self.categories
            codes = self.device.take(codes, self._places(rows))
            features = Features(values, codes, profiles, mismatch**2)
        return self._layout.space(features, spread, levels, exponent)

    def _places(self, rows: Array) -> Array:
        """Where some rows of the table are among the :attr:`categories`."""
        return rows

    @property
    def codes(self) -> Array:
        """The measured category columns, as codes that are equal where the values are."""
        return self._codes[0]

    def _values(self, rows: Array, edges: np.ndarray | None = None) -> tuple[Any, float, bool]:
        """The values and their extent. Those of pools between ``edges`` are for reading only."""
        plain = self._is_plain
        read = self._source.borrow if edges is not None and plain else self._source.gather
        values = read(rows)
        spread, has_tiny_pool = self._extent(values, edges)
        if not math.isfinite(spread) and self.metric.missing == "keep":
            values = self._layout.filled(values, self.medians)
            spread, has_tiny_pool = self._extent(values, edges)
        if not math.isfinite(spread):
            self._refuse_missing(values, rows)
        if plain or not values.shape[1]:
            return values, spread, has_tiny_pool
        values = self._layout.divided(values, self.divisors)
        if self.metric.cosine:
            self._normalise(values, rows)
        spread, has_tiny_pool = self._extent(values, edges)
        if not math.isfinite(spread):
            raise ValueError(f"X overflows float64 under scale={self.metric.scale!r}.")
        return values, spread, has_tiny_pool

    def _extent(self, values: Any, edges: np.ndarray | None) -> tuple[float, bool]:
        """The spread, and whether one of several pools has a tiny one of its own."""
        if not values.shape[1]:
            return 0.0, False
        edges = np.array([0, values.shape[0]]) if edges is None else edges
        return self._layout.extent(values, edges)

    def _refuse_missing(self, values: Any, rows: np.ndarray) -> None:
        row, column = self._layout.first_not_finite(values)
        schema = self.table.schema
        place = f"in row {int(rows[row])}, column {schema.spell(schema.numeric[column])}"
        if self.metric.missing == "keep":
            raise ValueError(
                f"X has infinity {place}, which this method must measure. Replace it with a "
                "number or with NaN."
            )
        keep = ", or pass missing='keep' if none is infinite" if self.metric.missing else ""
        raise ValueError(
            f"X has NaN, infinity or a missing value {place}, which this method must measure. "
            f"Impute or drop such rows first{keep}."
        )

    @functools.cached_property
    def _is_plain(self) -> bool:
        """Whether the metric takes the values as they are."""
        return not (self.metric.cosine or self.metric.divides(self.table))

    def _sample(self) -> Any:
        """The number columns, for reading only, of the rows that give columns their statistics."""
        table, metric = self._scale_rows, self.metric
        rows = statistics.scale_sample(table.n_rows, table.schema.n_numbers)
        if not metric.any_order and len(rows) < table.n_rows:
            return table.borrow(rows)
        every = table.borrow(table.device.xp.arange(table.n_rows))
        return statistics.order_statistics(every, rows, self.device) if metric.any_order else every

    @functools.cached_property
    def medians(self) -> Array:
        """What a missing number of each column is read as."""
        return statistics.medians(self._sample(), self.device)

    @functools.cached_property
    def divisors(self) -> list[Array]:
        """What the number columns are divided by, one after another."""
        table, metric, device = self._scale_rows, self.metric, self.device
        if not metric.divides(self.table) or not table.schema.n_numbers:
            return []
        sample = self._sample()
        # Medians would leave no quartile range to a column that is mostly missing.
        is_filled = metric.missing == "keep" and metric.scale != "robust"
        if is_filled and not math.isfinite(self._extent(sample, None)[0]):
            sample = self._layout.filled(sample, self.medians)
        if not metric.scale:
            times = table.schema.numeric.searchsorted(table.schema.times)
            return statistics.time_divisors(sample, times, device)
        found = statistics.spreads(sample, metric.scale, device)
        return [device.xp.where(found > 0, found, 1.0)]

    def _normalise(self, values: Any, rows: np.ndarray) -> None:
        """Give each row unit length, in place."""
        largest = self._layout.largest(values)
        if not largest.all():
            row = int(rows[int(largest.argmin())])
            raise ValueError(
                f"Row {row} of X is all zeros, so it has no direction for metric='cosine'. Drop "
                "such rows, or use metric='euclidean'."
            )
        self._layout.normalise(values, largest)

    @functools.cached_property
    def _codes(self) -> tuple[Array, tuple[int, ...]]:
        return self.table.codes_of(self.table.schema.categories)

    @functools.cached_property
    def categories(self) -> tuple[Array, Any, Array | None]:
        """Codes, their levels, and for the value difference metric the profiles that they name.

        A level's profile is the share of each class among its rows. Levels with one profile are
        at no distance, so they get one code, and their rows are seen to be duplicates.
        """
        codes, levels = self._codes
        if not self.metric.value_difference:
            return codes, levels, None
        assert self._classes is not None
        device, xp, n_classes = self.device, self.device.xp, int(self._classes.max()) + 1
        classes = device.upload(self._classes)
        tallies = []
        for column, count in zip(codes.T, levels, strict=True):
            cell = column.astype(np.int64) * n_classes + classes
            tally = device.download(xp.bincount(cell, minlength=count * n_classes))
            tallies.append(tally.reshape(count, -1))
        numbers, profiles = level_profiles(tallies)
        columns = [device.upload(own)[column] for own, column in zip(numbers, codes.T, strict=True)]
        return xp.stack(columns, axis=1), levels, device.upload(profiles)


def level_profiles(tallies: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """For each column, the number of each level's profile; and those profiles.

    A column's tally counts the rows of each level and class.
    """
    numbers, profiles, offset = [], [], 0
    for tally in tallies:
        shares = tally / np.maximum(tally.sum(axis=1, keepdims=True), 1)
        distinct, number = np.unique(shares, axis=0, return_inverse=True)
        numbers.append((number.ravel() + offset).astype(np.int32))
        profiles.append(distinct)
        offset += len(distinct)
    return numbers, np.concatenate(profiles)
