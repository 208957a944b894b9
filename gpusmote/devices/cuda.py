"""Launches the kernels in ``gpusmote.kernels`` through CuPy, on the current stream."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusmote.devices import kernels
from gpusmote.devices.base import Array, Block, DrawTables, Features, Parents, ceil_div
from gpusmote.devices.gpu import Gpu

THREADS = 256  # A block has this many threads, as in kernels/common.cuh.
WARP = 32
_PACKS_PER_BLOCK = 4 * THREADS
_MOST_BLOCKS = 1024  # Kernels that end in atomics use no more, and still fill any card.
# The hash tables for levels have this many entries at once, unless one column needs more.
_MOST_SLOTS = 1 << 18


@dataclass(frozen=True)
class Cuda(Gpu):
    """A GPU with its primitives."""

    def launch(self, name: str, grid: tuple[int, ...], *args: Any, shared_bytes: int = 0) -> None:
        """Launch a kernel. Python ints arrive as 64-bit integers, and floats as doubles."""
        if all(grid):
            kernel = kernels.kernel(name, self.ordinal, shared_bytes and self.card.shared_bytes)
            kernel(grid, (THREADS,), args, shared_mem=shared_bytes)

    def each(self, name: str, n_threads: int, *args: Any) -> None:
        """Launch a kernel with at least that many threads."""
        self.launch(name, (ceil_div(n_threads, THREADS),), *args)

    def take(self, array: Array, rows: Array) -> Array:
        out = self.xp.empty((len(rows), *array.shape[1:]), array.dtype)
        self._take(array, self.xp.ascontiguousarray(self.upload(rows)), None, out)
        return out

    def extend(self, array: Array, rows: np.ndarray, counts: np.ndarray, out: Array) -> None:
        starts = len(array) + np.append(0, counts.cumsum())
        with self.work_space():
            runs = self.upload(np.array([np.append(rows, 0), starts]))
        self._take(array, runs[0], runs[1], out)

    def _take(self, array: Array, rows: Array, starts: Array | None, out: Array) -> None:
        array, row_bytes = self.xp.ascontiguousarray(array), out.nbytes // max(1, len(out))
        sizes = array.data.ptr | out.data.ptr | row_bytes
        piece = 1 if sizes % 4 else 4 if sizes % 8 else 8
        args = array, row_bytes // piece, piece, rows, starts, len(rows), len(out), out
        self.each("take", out.nbytes // piece, *args)

    def count(self, codes: Array, n: int) -> np.ndarray:
        # CuPy's bincount would first compile two reductions, for a second each.
        counts = self.xp.zeros(n, np.int32)
        self.xp.add.at(counts, codes, np.int32(1))
        return self.download(counts).astype(np.int64)

    def level_codes(self, block: Block, columns: np.ndarray) -> tuple[Array, tuple[int, ...]]:
        """For some columns, int32 codes from 0 that are equal where the values are, and how many.

        All NaNs are one level. Which level gets which code may differ from call to call.
        """
        n, width = len(block.data), len(columns)
        slots, codes = 2 << n.bit_length(), self.xp.empty((n, width), np.int32)

        def find(part: slice) -> list[int]:
            some = self.upload(columns[part])
            work = self.xp.zeros(len(some) * (1 + slots), np.uint32)
            args = *_layout(block.data)[:3], some, len(some), n, slots, work
            self.each(_typed("find_levels", block), n * len(some), *args, part.start, width, codes)
            return self.download(work[: len(some)]).tolist()

        step = max(1, _MOST_SLOTS // slots)
        counts = [count for j in range(0, width, step) for count in find(slice(j, j + step))]
        self.each("share_levels", codes.size, width, n, codes)
        return codes, tuple(counts)

    def deviations(self, values: Array) -> Array:
        n, width = values.shape
        work, out = self.xp.empty((width, n), np.float64), self.xp.empty(width, np.float64)
        self.launch("deviations", (width,), *_layout(values)[:3], n, work, out)
        return out

    def extent(self, values: Array, edges: np.ndarray, tiny: float) -> tuple[float, bool]:
        (n, width), pools = values.shape, len(edges) - 1
        block_rows = max(ceil_div(n, _MOST_BLOCKS), ceil_div(16 * THREADS, width))
        work = self.xp.zeros(3 + 2 * pools * width, np.uint64)
        cuts = self.upload(edges) if pools > 1 else None
        args = self.xp.ascontiguousarray(values), n, width, cuts, pools
        self.launch("extent", (ceil_div(n, block_rows),), *args, block_rows, tiny, work)
        found = self.download(work[:2])
        return float(found.view(np.float64)[0]), pools > 1 and bool(found[1])

    def permutation(self, key: int, n: int) -> Array:
        tagged, mask = self.xp.empty(n, np.uint64), (1 << n.bit_length()) - 1
        self.each("shuffle", n, np.uint64(key), np.uint64(mask), n, tagged)
        return self.order(tagged, mask)

    def order(
        self, tagged: Array, mask: int, position: Array | None = None, edges: Array | None = None
    ) -> Array:
        """Sort keys in place, and return their bits under ``mask``; see ``kernels/untag.cu``."""
        n, groups = len(tagged), 0 if edges is None else len(edges) - 1
        order = self.xp.empty(n, np.int64)
        tagged.sort()
        self.each("untag", n + 1, tagged, n, np.uint64(mask), groups, order, position, edges)
        return order

    def others(self, ids: Array, queries: Array, rows: Array) -> Array:
        out = self.xp.empty((len(ids), ids.shape[1] - 1), np.int64)
        self.each("others", out.size, ids, self.upload(queries), self.upload(rows), *out.shape, out)
        return out

    def gather(self, block: Block, rows: Array) -> Array:
        out = self.xp.empty((len(rows), block.data.shape[1]), np.float64)
        self.each(_typed("gather", block), out.size, *_layout(block.data), rows, len(rows), out)
        return out

    def distances(self, features: Features, queries: Array, ids: Array) -> Array:
        out = self.xp.empty(ids.shape, np.float64)
        pairs = queries, self.xp.ascontiguousarray(ids), *ids.shape
        self.each("distances", ids.size, rows_struct(features), *pairs, out)
        return out

    def smallest(self, distances: Array, ids: Array, k: int) -> tuple[Array, Array]:
        given = self.xp.ascontiguousarray(distances), self.xp.ascontiguousarray(ids)
        out = self.empty_lists(len(ids), k)
        runs = kernels.table(kernels.RUN, first=0, offset=0, length=ids.shape[1])
        self.merge(*given, runs, len(ids), None, out)
        return out

    def empty_lists(self, n: int, k: int) -> tuple[Array, Array]:
        return self.xp.empty((n, k), np.float64), self.xp.empty((n, k), np.int64)

    def merge(
        self,
        values: Array,
        ids: Array,
        runs: np.ndarray,
        count: int,
        index: Array | None,
        out: tuple[Array, Array],
    ) -> None:
        """:meth:`smallest` for lists of uneven length; see ``kernels/merge.cu``."""
        given = values, np.int32(values.itemsize), ids, np.int32(ids.itemsize)
        args = self.upload(runs), len(runs), count, out[0].shape[1], index, *out
        self.each("merge", count * WARP, *given, *args)

    def draw(self, tables: DrawTables, rows: range | Array) -> Parents:
        n = len(rows)
        seed, neighbor, step, slot = self.xp.empty((4, n), np.int64)
        out = Parents(seed, neighbor, step.view(np.float64), slot)
        self.each(
            "draw",
            n,
            *((None, rows.start) if isinstance(rows, range) else (rows, 0)),
            *(n, tables.class_plans, np.int32(len(tables.class_plans)), tables.seeds),
            *(tables.neighbors, tables.neighbors.shape[1], tables.n_neighbors),
            *(tables.step_scale, tables.seed_order),
            *(tables.picks, tables.steps, *out),
        )
        return out

    def interpolate(self, block: Block, parents: Parents, out: Array) -> None:
        data, row_stride, column_stride, width = _layout(block.data)
        # A pack needs adjacent columns, and a size that divides every row's address.
        addresses = data.data.ptr | out.data.ptr | (row_stride | width) * out.itemsize
        for pack in kernels.pack_sizes(block.kind):
            if column_stride == 1 and not addresses % (pack * out.itemsize):
                break
        block_rows = max(1, _PACKS_PER_BLOCK * pack // width)
        self.launch(
            f"interpolate<{kernels.C_TYPES[block.kind]}, {pack}>",
            (ceil_div(len(out), block_rows),),
            *(data, row_stride, column_stride, np.int32(width // pack)),
            *(*parents[:3], len(out), np.int32(block_rows), out),
        )

    def adjust(
        self, block: Block, parents: Parents, factor: Array | None, shift: Array | None, out: Array
    ) -> None:
        args = *_layout(block.data), *parents[:3], len(out), factor, shift, out
        self.each(_typed("adjust", block), out.size, *args)

    def cosine_factor(self, block: Block, parents: Parents) -> Array:
        n = len(parents.seed)
        factor = self.xp.empty(n, np.float64)
        self.each(_typed("cosine_factor", block), n, *_layout(block.data), *parents[:3], n, factor)
        return factor

    def vote(self, codes: Array, voters: Array) -> Array:
        n, k = voters.shape
        donors = self.xp.empty((n, codes.shape[1]), np.int64)
        self.each("vote", donors.size, codes, codes.shape[1], voters, n, np.int32(k), donors)
        return donors

    def in_turn(self, lacking: Array, gifts: Array) -> None:
        self.launch("in_turn", (1,), lacking, self.xp.ascontiguousarray(gifts), len(lacking))

    def copy_categories(
        self, data: Array, columns: Array, donors: Array | None, parents: Parents, out: Array
    ) -> None:
        bits = f"u{out.itemsize}"
        self.each(
            f"copy_categories<u{8 * out.itemsize}>",
            len(out) * len(columns),
            *(*_layout(data.view(bits)), columns, len(columns), donors),
            *(parents.seed, parents.slot, len(out), out.view(bits)),
        )

    def keep_gaps(self, block: Block, nulls: Array | None, parents: Parents, out: Array) -> None:
        marks = (None, 0, 0) if nulls is None else _layout(nulls)[:3]
        args = *_layout(block.data), *marks, *parents[:2], len(out), out
        self.each(_typed("keep_gaps", block), out.size, *args)


def rows_struct(
    features: Features,
    coordinates: Array | None = None,
    shares: Array | None = None,
    indicators: Array | None = None,
    dims: int = 0,
    height: float = 0.0,
) -> np.ndarray:
    """Contiguous features as kernels take them. Their exact distance needs nothing else."""
    values, codes, profiles, penalty = features
    arrays = values, codes, profiles, shares
    widths = [0 if array is None else array.shape[1] for array in arrays]
    return kernels.pack(
        kernels.ROWS, *arrays, coordinates, indicators, *widths, dims, penalty, height
    )


def _typed(name: str, block: Block) -> str:
    return f"{name}<{kernels.C_TYPES[block.kind]}>"


def _layout(data: Array) -> tuple[Array, int, int, int]:
    """The array, its two strides in elements, and its width."""
    return data, data.strides[0] // data.itemsize, data.strides[1] // data.itemsize, data.shape[1]
