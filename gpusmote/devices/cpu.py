"""The NumPy twin of each kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gpusmote.devices import numbers, rng, threads, twins
from gpusmote.devices.base import Array, Block, Device, DrawTables, Features, Parents, fixed_sum

T = TypeVar("T")
# One NumPy call, which Ctrl-C must wait for, handles at most this many cells.
_CELLS_AT_ONCE = 1 << 24


def is_packed(data: np.ndarray) -> bool:
    """Whether ``take`` reads an array where it is. It would first copy all of any other."""
    return data.flags.c_contiguous and data.flags.aligned


def take_rows(data: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``data[rows]``, by the quicker way."""
    step = _CELLS_AT_ONCE * len(data) // (data.size + 1) + 1
    if len(rows) <= step:
        return data.take(rows, axis=0) if is_packed(data) else data[rows]
    out = np.empty((len(rows), *data.shape[1:]), data.dtype)
    for start in range(0, len(rows), step):
        out[start : start + step] = take_rows(data, rows[start : start + step])
    return out


def _ordered_sums(terms: np.ndarray) -> np.ndarray:
    """Row sums from left to right. NumPy regroups additions along a row, but never subtractions."""
    if terms.shape[1] > 16 or len(terms) == 1:
        return 0.0 - np.subtract.reduce(terms, axis=1, initial=0.0)
    return np.add.reduce(np.ascontiguousarray(terms.T), axis=0)


@dataclass(frozen=True)
class Cpu(Device):
    """The host: tiles that fit a core's cache, spread over threads."""

    name = "cpu"
    xp = np
    tile = 1 << 17
    draw_rows = 1 << 14

    def scope(self) -> Any:
        return threads.serial_blas()

    def map(self, task: Callable[[Any], T], items: Sequence[Any], label: str = "") -> list[T]:
        return threads.run(task, items, self.threads, label if self.progress else "")

    def free_bytes(self, wanted: int = 0) -> int:
        return threads.host_memory()

    def upload(self, array: Any, rows: np.ndarray | slice | None = None) -> Array:
        if rows is None:
            return array
        return array[rows] if isinstance(rows, slice) else take_rows(array, rows)

    def download(self, array: Array, out: np.ndarray | None = None) -> np.ndarray:
        if out is not None:
            out[...] = array
        return array

    def take(self, array: Array, rows: Array) -> Array:
        return take_rows(array, rows)

    def extend(self, array: Array, rows: np.ndarray, counts: np.ndarray, out: Array) -> None:
        edges = (len(array) + np.append(0, counts.cumsum())).tolist()
        out[: len(array)] = array
        for row, start, stop in zip(rows.tolist(), edges, edges[1:], strict=False):
            out[start:stop] = array[row : row + 1]

    def deviations(self, values: Array) -> Array:
        finite = np.isfinite(values)
        values, count = np.where(finite, values, 0.0), np.maximum(finite.sum(axis=0), 1)
        # In this unit no square overflows, and a constant sums exactly.
        unit = np.abs(values).max(axis=0)
        values /= np.where(unit > 0, unit, 1.0)
        values -= fixed_sum(values) / count
        values *= values * finite
        return np.sqrt(fixed_sum(values) / count) * unit

    def extent(self, values: Array, edges: np.ndarray, tiny: float) -> tuple[float, bool]:
        is_tiny = len(edges) > 2 and twins.has_tiny_pool(self, values, edges, tiny)
        return twins.spread(self, values), is_tiny

    def permutation(self, key: int, n: int) -> Array:
        return rng.permutation(key, n)

    def others(self, ids: Array, queries: Array, rows: Array) -> Array:
        found = ids[:, :-1].copy()
        is_past_query = np.logical_or.accumulate(found == queries[:, None], axis=1)
        np.copyto(found, ids[:, 1:], where=is_past_query)
        np.copyto(found, queries[:, None], where=found < 0)
        return rows.take(found)

    def gather(self, block: Block, rows: Array) -> Array:
        def some(part: slice) -> np.ndarray:
            return numbers.widen(take_rows(block.data, rows[part]), block.kind)

        width = block.data.shape[1]
        if len(rows) * width <= _CELLS_AT_ONCE:
            return some(slice(None))
        out = np.empty((len(rows), width), some(slice(0)).dtype)
        self.map(lambda part: np.copyto(out[part], some(part)), self.slices(len(rows), width))
        return out

    def distances(self, features: Features, queries: Array, ids: Array) -> Array:
        out = np.where(ids < 0, np.inf, 0.0)
        pairs = np.flatnonzero((ids >= 0) & (ids != queries[:, None]))
        first, second = queries[pairs // ids.shape[1]], ids.take(pairs)
        width = sum(a.shape[1] for a in features[:2] if a is not None)
        for part in self.slices(len(pairs), 2 * width):
            out.put(pairs[part], _pair_distances(features, first[part], second[part]))
        return out

    def smallest(self, distances: Array, ids: Array, k: int) -> tuple[Array, Array]:
        # Complex numbers sort by their real part, and then by their imaginary part.
        n, m = ids.shape
        pairs = np.full((n, max(m, k)), complex(np.inf, -1))
        pairs.real[:, :m], pairs.imag[:, :m] = distances, ids
        pairs.sort(axis=1)
        return pairs.real[:, :k].copy(), pairs.imag[:, :k].astype(np.int64)

    def draw(self, tables: DrawTables, rows: range | Array) -> Parents:
        return twins.parents(tables, rows)

    def parents(self, tables: DrawTables, rows: range | Array) -> Parents:
        n, at_once = len(rows), super().parents
        if n <= self.draw_rows:
            return at_once(tables, rows)
        out = Parents(*(np.empty(n, dtype) for dtype in (np.int64, np.int64, np.float64, np.int64)))

        def fill(start: int) -> None:
            part = slice(start, start + self.draw_rows)
            for column, drawn in zip(out, at_once(tables, rows[part]), strict=True):
                column[part] = drawn

        self.map(fill, range(0, n, self.draw_rows))
        return out

    def interpolate(self, block: Block, parents: Parents, out: Array) -> None:
        seed = take_rows(block.data, parents.seed)
        (moved,) = (parents.seed != parents.neighbor).nonzero()
        if len(moved) == len(seed):
            neighbor = take_rows(block.data, parents.neighbor)
            numbers.blend(seed, neighbor, parents.step[:, None], block.kind, out)
            return
        out[...] = seed
        if len(moved):
            seed = seed.take(moved, 0)
            neighbor = take_rows(block.data, parents.neighbor.take(moved))
            children = np.empty(seed.shape, seed.dtype)
            numbers.blend(seed, neighbor, parents.step.take(moved)[:, None], block.kind, children)
            # Whole rows, seen as single items, are put in far faster than their cells are.
            row = np.dtype((np.void, out.itemsize * out.shape[1]))
            out.view(row).put(moved, children.view(row))

    def adjust(
        self, block: Block, parents: Parents, factor: Array | None, shift: Array | None, out: Array
    ) -> None:
        seed, neighbor = self._wide_parents(block, parents)
        child = np.empty_like(seed)
        numbers.blend(seed, neighbor, parents.step[:, None], "float64", child)
        change = shift if factor is None else factor[:, None]
        with np.errstate(all="ignore"):  # rows that are only copied may hold anything
            child = child + change if factor is None else child * change
            out[...] = numbers.narrow(child, block.kind)
        np.copyto(out, take_rows(block.data, parents.seed), where=change == 0)

    def cosine_factor(self, block: Block, parents: Parents) -> Array:
        a, b = self._wide_parents(block, parents)
        with np.errstate(all="ignore"):
            unit = np.maximum(np.abs(a), np.abs(b)).max(axis=1, keepdims=True)
            step = parents.step
            factor = numbers.length_factors(a / unit, b / unit, step, step[:, None], _ordered_sums)
        return factor * (parents.seed != parents.neighbor)

    def vote(self, codes: Array, voters: Array) -> Array:
        k = voters.shape[1]
        donors = np.empty((len(voters), codes.shape[1]), np.int64)

        def count(part: slice) -> None:
            ballots = codes[voters[part].T]
            votes = np.stack([(ballots[a:] == ballots[a]).sum(axis=0) for a in range(k)])
            votes[0] = 1
            donors[part] = np.take_along_axis(voters[part], votes.argmax(axis=0), axis=1)

        self.map(count, self.slices(len(voters), k * codes.shape[1]))
        return donors

    def in_turn(self, lacking: Array, gifts: Array) -> None:
        for i in range(len(lacking)):
            if lacking[i] > 0:
                lacking[i + 1 :] -= gifts[i, i + 1 :]

    def copy_categories(
        self, data: Array, columns: Array, donors: Array | None, parents: Parents, out: Array
    ) -> None:
        new = np.flatnonzero(parents.slot >= 0)
        rows = parents.seed[new, None] if donors is None else donors[parents.slot[new]]
        out[new[:, None], columns] = data[rows, columns]

    def keep_gaps(self, block: Block, nulls: Array | None, parents: Parents, out: Array) -> None:
        # A blend with a NaN is a NaN, so the parents need not be read to find those.
        is_float = block.kind in numbers.FLOATS
        gaps = np.isnan(numbers.widen(out, block.kind)) if is_float else np.zeros(out.shape, bool)
        if nulls is not None:
            gaps |= take_rows(nulls, parents.seed) | take_rows(nulls, parents.neighbor)
        if gaps.any():
            # Selecting by arithmetic is several times faster than a branch for each cell.
            bits = out.view(f"u{out.itemsize}")
            change = take_rows(block.data, parents.seed).view(bits.dtype)
            change ^= bits
            change *= gaps
            bits ^= change

    def _wide_parents(self, block: Block, parents: Parents) -> list[np.ndarray]:
        return [self.gather(block, rows).astype(np.float64, copy=False) for rows in parents[:2]]


def _profile_gaps(profiles: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The L1 distances of pairs of profiles. Each distinct pair is added up once."""
    pairs, place = np.unique(first.astype(np.int64) * len(profiles) + second, return_inverse=True)
    gaps = np.empty(len(pairs))
    for part in Cpu().slices(len(pairs), profiles.shape[1]):
        u, v = np.divmod(pairs[part], len(profiles))
        gaps[part] = _ordered_sums(np.abs(profiles.take(u, 0) - profiles.take(v, 0)))
    return gaps.take(place)


def _pair_distances(features: Features, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    values, codes, profiles, penalty = features
    terms = np.subtract(values.take(first, 0), values.take(second, 0), dtype=np.float64)
    terms *= terms
    total = _ordered_sums(terms)
    if codes is None:
        return total
    a, b = codes.take(first, 0), codes.take(second, 0)
    if profiles is not None:
        for u, v in zip(a.T, b.T, strict=True):
            gap = _profile_gaps(profiles, u, v)
            total += gap * gap * 0.5
    return total + penalty * np.count_nonzero(a != b, axis=1)
