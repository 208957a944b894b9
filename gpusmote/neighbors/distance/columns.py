"""A sampler's metric, and what it needs to know of whole columns."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import RowSource, Table
from gpusmote.devices import Array, Cpu, Device
from gpusmote.neighbors.distance import statistics
from gpusmote.neighbors.distance.layouts import layout_for

_HOST = Cpu()


class Metric(NamedTuple):
    """A sampler's choice of distance."""

    #: "standard" or "robust" divides each number column by that measure of its spread.
    scale: str | None = None
    cosine: bool = False
    #: Whether categories differ by the value difference metric, rather than by a fixed amount.
    value_difference: bool = False
    #: That amount, for searches that name none of their own. None leaves it to the data.
    mismatch: float | None = None
    #: "keep" fills a missing number for the search. None if the sampler offers no choice.
    missing: str | None = None
    #: Whether, with no ``scale``, a time column gets the median spread of the number columns.
    weigh_times: bool = True
    #: Whether the scales of columns must not depend on the order of the rows. All are then read.
    any_order: bool = False
    #: Whether a tie among a seed's neighbours goes by a fixed random order, not to the earlier row.
    shuffle_ties: bool = False
    #: Whether flags count as having no spread, so that noise leaves them alone.
    steady_flags: bool = False

    def divides(self, table: RowSource) -> bool:
        """Whether some columns of this table are divided by a statistic of a sample of its rows."""
        return bool(self.scale or (self.weigh_times and table.schema.times))


class CategoryCodes(NamedTuple):
    """The measured category columns as codes, and how many levels each column has.

    Under the value difference metric, a code names a row of ``profiles``.
    """

    codes: Array
    levels: tuple[int, ...]
    profiles: Array | None = None


class Statistics:
    """The statistics of a table's columns under a metric. Each is worked out when first needed.

    They come from ``sample`` if that is given, and else from the table. Categories need each row's
    class code in ``classes``, unless the caller has their codes already.
    """

    def __init__(
        self,
        table: RowSource,
        metric: Metric,
        classes: np.ndarray | None = None,
        sample: RowSource | None = None,
        categories: CategoryCodes | None = None,
    ) -> None:
        self.table, self.metric, self.classes = table, metric, classes
        self._sampled, self._categories = table if sample is None else sample, categories

    def _sample(self) -> Any:
        """The number columns, for reading only, of the rows that give columns their statistics."""
        table, metric = self._sampled, self.metric
        rows = statistics.scale_sample(table.n_rows, table.schema.n_numbers)
        if not metric.any_order and len(rows) < table.n_rows:
            return self._as_weighed(table.borrow(rows))
        every = self._as_weighed(table.borrow(table.device.xp.arange(table.n_rows)))
        return statistics.order_statistics(every, rows, table.device) if metric.any_order else every

    def _as_weighed(self, values: Any) -> Any:
        """With no ``scale``, times are weighed against the numbers as the search will see them."""
        if self.metric.scale or not self.metric.cosine:
            return values
        layout = layout_for(self.table.sparse, self.table.device)
        values = layout.divided(layout.with_flat_cells(values)[0], [])
        for columns in self.table.schema.angles:
            layout.normalise(values, columns)
        return values

    @functools.cached_property
    def divisors(self) -> list[Array]:
        """What the number columns are divided by, one after another."""
        schema, metric, device = self.table.schema, self.metric, self.table.device
        if not metric.divides(self.table) or not schema.n_numbers:
            return []
        sample = self._sample()
        if not schema.times:
            assert metric.scale is not None
            return [statistics.scale_divisors(sample, metric.scale, device)]
        times = schema.numeric.searchsorted(schema.times)
        return statistics.time_divisors(sample, times, metric.scale, device)

    def deviations(self, values: Any, device: Device) -> np.ndarray:
        """On the host, the standard deviation of each number column in some rows' values."""
        found = device.download(statistics.spreads(values, "standard", device))
        if self.metric.steady_flags and isinstance(self.table, Table):
            found[flags(self.table, values, device)] = 0.0
        return found

    @property
    def codes(self) -> Array:
        """The measured category columns, as codes that are equal where the values are."""
        return self._codes.codes

    @functools.cached_property
    def _codes(self) -> CategoryCodes:
        return CategoryCodes(*self.table.codes_of(self.table.schema.categories))

    @functools.cached_property
    def categories(self) -> CategoryCodes:
        """The categories as the metric compares them.

        A level's profile is the share of each class among its rows. Levels with one profile are
        at no distance, so they get one code, and their rows are seen to be duplicates.
        """
        if self._categories is not None or not self.metric.value_difference:
            return self._categories or self._codes
        assert self.classes is not None
        (codes, levels, _), device = self._codes, self.table.device
        n_classes, classes = int(self.classes.max()) + 1, device.upload(self.classes)
        each = zip(codes.T, levels, strict=True)
        tallies = [tally(column, classes, n, n_classes, device) for column, n in each]
        return profiled(codes, tallies, device)


def flags(table: Table, values: Any, device: Device) -> np.ndarray:
    """Which number columns are booleans, or integers whose ``values`` are all 0 or 1."""
    is_flag = table.whole_numbers()
    if is_flag.any():
        n_others = ((values < 0) + (values > 1)).sum(axis=0)
        is_flag &= device.download(n_others) == 0
    return is_flag


def tally(
    levels: Array, classes: Array, n_levels: int, n_classes: int, device: Device = _HOST
) -> np.ndarray:
    """On the host, the number of rows of each level and class, given both as codes."""
    cells = levels.astype(np.int64) * n_classes + classes
    return device.count(cells, n_levels * n_classes).reshape(n_levels, n_classes)


def profiled(codes: Array, tallies: list[np.ndarray], device: Device = _HOST) -> CategoryCodes:
    """Some rows' category columns as the metric compares them, given each column's tally."""
    columns, profiles, offset = [], [], 0
    for column, counts in zip(codes.T, tallies, strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        distinct, number = np.unique(shares, axis=0, return_inverse=True)
        columns.append(device.upload((number.ravel() + offset).astype(np.int32))[column])
        profiles.append(distinct)
        offset += len(distinct)
    levels, joined = tuple(map(len, tallies)), device.upload(np.concatenate(profiles))
    return CategoryCodes(device.xp.stack(columns, axis=1), levels, joined)
