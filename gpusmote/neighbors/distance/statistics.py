"""Column statistics with the same bits on every device."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.devices import Array, Cpu, Device, rng

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 1 << 16, 1 << 11, 1 << 22


def evenly(n: int, count: int) -> np.ndarray:
    """At most ``count`` evenly spaced numbers below ``n``."""
    count = min(n, count)
    return np.arange(count) * n // count


def stratified(n: int, count: int) -> np.ndarray:
    """One number from each of at most ``count`` equal parts of ``range(n)``.

    Its place in its part is random, so no period in the rows can alias it, but always the same.
    """
    starts = evenly(n, count)
    if n <= count:
        return starts
    lengths = np.diff(starts, append=n).astype(np.uint64)
    return starts + rng.below(rng.words(0, np.arange(count)), lengths)


def scale_sample(n_rows: int, n_columns: int) -> np.ndarray:
    """The rows from which the scales of columns are taken."""
    return stratified(n_rows, max(_FEWEST_ROWS, min(_MOST_ROWS, _CELLS // max(1, n_columns))))


def order_statistics(values: Any, ranks: np.ndarray, device: Device) -> Any:
    """The values of these ascending ranks in each column. A CSR array gives a CSR array."""
    if hasattr(values, "tocsc"):
        return _sparse_order_statistics(values, ranks)
    xp, (n_rows, n_columns) = device.xp, values.shape
    chosen = slice(None) if len(ranks) == n_rows else device.upload(ranks)
    found = xp.empty((n_columns, len(ranks)))

    def pick(part: slice) -> None:
        columns = values[:, part].T.astype(np.float64, order="C")
        columns.sort(axis=1)
        found[part] = columns[:, chosen]

    device.map(pick, device.slices(n_columns, n_rows))
    return found.T


def _sparse_order_statistics(values: Any, ranks: np.ndarray) -> Any:
    stored = values.tocsc()
    counts = np.diff(stored.indptr)
    column = np.repeat(np.arange(len(counts)), counts)
    data = stored.data[np.lexsort((stored.data, column))]
    # A column's zeros that are not stored come after its negative values and before the rest.
    rank = np.arange(len(data)) - stored.indptr[column]
    rank += np.where(data < 0, 0, values.shape[0] - counts[column])
    row = ranks.searchsorted(rank)
    is_chosen = ranks.take(row, mode="clip") == rank
    cells = data[is_chosen], (row[is_chosen], column[is_chosen])
    return type(values)(cells, shape=(len(ranks), values.shape[1]))


def scale_divisors(sample: Any, scale: str, device: Device) -> Array:
    """Each column's spread under ``scale``, or 1 if it is constant.

    A column that mostly holds one value has no interquartile range. It gets its standard deviation,
    so that its unit does not matter either.
    """
    xp, found = device.xp, spreads(sample, scale, device)
    if scale == "robust":
        found = xp.where(found > 0, found, spreads(sample, "standard", device))
    return xp.where(found > 0, found, 1.0)


def time_divisors(sample: Any, times: np.ndarray, scale: str | None, device: Device) -> list[Array]:
    """What to divide the columns by, in turn, if some of them are ``times``.

    A time is first divided by its column's largest value, which has the same result to the last
    bit in any unit. With no ``scale``, it then gets the median deviation of the other columns.
    """
    ticks = sample[:, device.upload(times)]
    ticks = ticks.toarray() if hasattr(ticks, "toarray") else device.download(ticks)
    ticks = ticks.astype(np.float64)
    largest = np.abs(np.nan_to_num(ticks)).max(axis=0, initial=1)
    own = scale_divisors(ticks / largest, scale or "standard", Cpu())
    first, second = np.ones((2, sample.shape[1]))
    first[times] = largest
    if scale:
        second[:] = device.download(scale_divisors(sample, scale, device))
        second[times] = own
    else:
        deviations = np.delete(device.download(spreads(sample, "standard", device)), times)
        varying = deviations[deviations > 0]
        wanted = (np.median(deviations) or np.median(varying)) if len(varying) else 1.0
        second[times] = own / wanted
    return [device.upload(first), device.upload(second)]


def spreads(values: Any, kind: str, device: Device) -> Array:
    """Each column's standard deviation ("standard") or interquartile range ("robust").

    Only finite values count. ``values`` may be a CSR array, and is read a few columns at a time.
    """
    xp = device.xp
    is_sparse = hasattr(values, "tocsc")
    if is_sparse:
        stored = np.unique(values.indices)
        # An empty column has no spread, and there may be millions.
        if len(stored) < values.shape[1]:
            found = np.zeros(values.shape[1])
            if len(stored):
                found[stored] = spreads(values[:, stored], kind, device)
            return found
        values = values.tocsc()

    def measure(part: slice) -> Array:
        some = values[:, part].toarray() if is_sparse else values[:, part]
        some = some.astype(np.float64, copy=False)
        return device.deviations(some) if kind == "standard" else _quartile_range(some, xp)

    n_rows, n_columns = values.shape
    parts = device.map(measure, device.slices(n_columns, n_rows // 16))
    return parts[0] if len(parts) == 1 else xp.concatenate(parts)


def _quartile_range(values: Array, xp: Any) -> Array:
    finite = xp.isfinite(values)
    count = xp.maximum(finite.sum(axis=0), 1)
    ordered = xp.sort(xp.where(finite, values, np.finfo(np.float64).max), axis=0)
    column = xp.arange(values.shape[1])

    def quartile(number: int) -> Array:
        below, weight = (count - 1) * number // 4, (count - 1) * number % 4 * 0.25
        low, high = ordered[below, column], ordered[xp.minimum(below + 1, count - 1), column]
        return low + (high - low) * weight

    return quartile(3) - quartile(1)
