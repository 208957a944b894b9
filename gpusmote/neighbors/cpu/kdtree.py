"""``engine="numba"``: a compiled KD-tree that finds the exact neighbours by itself.

It adds up the exact distance and breaks ties by position, so it needs no certificate, and copies
and far values cost it nothing. The distance to a node's box is added up by the same steps, and
rounding never reverses an order, so no row in the box is nearer than that.

A node is cut at the midpoint of its widest column, as a sample of its rows shows it. A leaf stores
its rows by column. The queries are put in a tree too, and a leaf of them walks the pool's tree
together, with one vector operation for all. Each pool of a search is a root of the same arrays.

It runs on the package's own threads and not on Numba's, so Ctrl-C and fork work as they do
elsewhere. Leaves are float64, since float32 would save under a quarter of the time and would need
an error bound. No library's tree serves: napf has no wheels for current Python, and pykdtree is
LGPL and uses OpenMP, which can hang after a fork.

The loops are in ``kdtree_loops.py``. ``engine="numba"`` loads them at the first search, and
``"auto"`` once they would have saved the process as long as that takes (:class:`Loader`). On two
cores that is after about 500,000 searched rows, or 4 million if they must be compiled. Numba keeps
the compiled code beside the package, in the user's cache folder, or in ``NUMBA_CACHE_DIR``. Where
none can be written, each process compiles for itself.
"""

from __future__ import annotations

import importlib
import os
import threading
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusmote.devices import Cpu, Device
from gpusmote.devices.threads import interruptibly
from gpusmote.errors import Message
from gpusmote.neighbors.cpu.search import suits_a_tree
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

# It beats products on rows that fill at most this many dimensions. Where most rows are queries, one
# product serves two of them, and the limit is one lower.
_MOST_DIMS = 8
_SMALL_POOL_CELLS = 1 << 15  # It beats them in pools of this size too, even if it skips nothing.
_LONGEST_LIST = 256  # Its time grows with the square of a list's length.
_TASK_ROWS = 1 << 14  # A task builds this many rows into leaves, or cuts a larger node in four.
_TASK_LEAVES = 64
# Importing Numba and reading its cache takes the first time, and compiling takes the second.
_LOAD_SECONDS, _COMPILE_SECONDS = 0.4, 3.0
_SAVED_SECONDS = 1.5e-6  # The tree saves one thread at least about this much for each query.


class KdTree(NamedTuple):
    """The arrays of one tree for each segment of some rows. Node ``s`` is segment ``s``'s root."""

    #: The rows, in an order in which each node is one span. Within a leaf they ascend.
    order: np.ndarray
    #: Each node's fields, as ``kdtree_loops.py`` names them.
    nodes: np.ndarray
    #: The most that a row of each node's left child has in the node's column.
    cuts: np.ndarray
    #: The least and the greatest value, by node and column.
    boxes: np.ndarray
    #: Each leaf's values, a column at a time. Spare cells follow, since a read takes a full leaf.
    cells: np.ndarray


def loops_for(space: Space, query: Query, is_required: bool) -> ModuleType | None:
    """The compiled loops, if they should answer this query on the CPU.

    Unless the user has required them, they must also have been worth loading.
    """
    if is_required and not LOADER.load(is_required):
        raise RuntimeError(
            Message(
                "{engine:numba} cannot run ({problem}). Install gpusmote's `numba` extra, or "
                "pass {engine:native}.",
                problem=str(LOADER.problem),
            )
        )
    if space.sparse or space.features.codes is not None or query.k > _LONGEST_LIST:
        return None
    if not LOADER.is_due(len(query.rows), space.device.threads):
        return None
    is_small = query.pairs * space.dims <= _SMALL_POOL_CELLS * len(query.rows)
    most_dims = _MOST_DIMS - 1 if 2 * len(query.rows) > len(space) else _MOST_DIMS
    return LOADER.load(is_required) if is_small or suits_a_tree(space, query, most_dims) else None


def nearest(
    loops: ModuleType, device: Device, values: np.ndarray, query: Query
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances and positions that answer a query, padded with (infinity, -1)."""
    n, k = len(query.rows), query.k
    is_pool = np.zeros(len(query.pools), bool)
    is_pool[query.pools] = True
    tree = queries = _build(loops, device, values, query.edges[:-1], np.diff(query.edges) * is_pool)
    starts = query.starts
    if n < len(values) or not is_pool.all():
        asked = device.take(values, query.rows)
        queries = _build(loops, device, asked, starts[:-1], np.diff(starts))

    leaves = queries.nodes[_leaves(loops, queries.nodes)]
    roots = query.pools[starts.searchsorted(leaves[:, loops.START], side="right") - 1]
    leaves = np.column_stack([leaves[:, loops.START], leaves[:, loops.STOP], roots])
    out = np.empty((n, k)), np.empty((n, k), np.int64)

    def search(first: int) -> None:
        stack = np.empty((len(tree.nodes) + 3, 2), np.int64)
        sums, limits = np.zeros((2, loops.LEAF_ROWS))
        shape = loops.LEAF_ROWS, k + 1
        work = stack, sums, limits, np.empty(shape), np.empty(shape, np.int64)
        loops.search(tree, queries, leaves[first : first + _TASK_LEAVES], work, out)

    device.map(search, range(0, len(leaves), _TASK_LEAVES), "neighbours")
    return out


def _leaves(loops: ModuleType, nodes: np.ndarray) -> np.ndarray:
    """The leaves that have rows, from left to right."""
    starts = nodes[:, loops.START]
    leaves = np.flatnonzero((nodes[:, loops.LEFT] == 0) & (nodes[:, loops.STOP] > starts))
    return leaves[starts[leaves].argsort()]


def _build(
    loops: ModuleType, device: Device, values: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> KdTree:
    """A tree for each of some spans of the rows."""
    # Numba would compile again for each other type, layout or writability.
    values = np.require(values, np.float64, ["C", "A"]).view()
    values.flags.writeable = False
    order = np.arange(len(values))
    nodes, cuts = np.zeros((len(starts), 4), np.int64), np.zeros(len(starts))
    nodes[:, loops.START], nodes[:, loops.STOP] = starts, starts + sizes

    def split(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        largest = int(sizes[some].max())
        most_rows = loops.LEAF_ROWS if largest <= _TASK_ROWS else largest // 4
        room = len(some) + 8 * int(sizes[some].sum()) // most_rows
        own, own_cuts = np.zeros((room, 4), np.int64), np.zeros(room)
        own[: len(some)], spare = nodes[some], np.empty(largest, np.int64)
        count = loops.split(values, order, own, own_cuts, len(some), most_rows, spare)
        return own[:count], own_cuts[:count]

    while len(large := np.flatnonzero((sizes > loops.LEAF_ROWS) & (nodes[:, loops.LEFT] == 0))):
        tasks = np.split(large, np.flatnonzero(np.diff(sizes[large].cumsum() // _TASK_ROWS)) + 1)
        new, count = [(nodes, cuts)], len(nodes)
        for some, (own, own_cuts) in zip(tasks, device.map(split, tasks), strict=True):
            # A task's first nodes replace those that it split, and the others are added.
            n, left = len(some), own[:, loops.LEFT]
            left[left > 0] += count - n
            nodes[some], cuts[some] = own[:n], own_cuts[:n]
            new.append((own[n:], own_cuts[n:]))
            count += len(own) - n
        nodes, cuts = map(np.concatenate, zip(*new, strict=True))
        sizes = nodes[:, loops.STOP] - nodes[:, loops.START]

    boxes = np.zeros((len(nodes), values.shape[1], 2))
    tree = KdTree(order, nodes, cuts, boxes, np.zeros(values.size + loops.LEAF_ROWS))
    leaves = _leaves(loops, nodes)
    parts = device.slices(len(leaves), loops.LEAF_ROWS * values.shape[1])
    device.map(lambda part: loops.fill(tree, values, leaves[part]), parts)
    loops.fill(tree, values, np.flatnonzero(nodes[:, loops.LEFT])[::-1].copy())
    return tree


class Loader:
    """Loads the compiled loops, once they would have saved this process as long as that takes."""

    def __init__(self) -> None:
        self.loops: ModuleType | None = None
        #: Why they cannot be loaded, if that has been found.
        self.problem: str | None = None
        self._missed_seconds = 0.0
        self._lock = threading.Lock()

    def is_due(self, n_queries: int, threads: int) -> bool:
        """Count a search that the tree might take, and say whether loading could pay by now."""
        self._missed_seconds += n_queries * _SAVED_SECONDS / threads
        return bool(self.loops) or (not self.problem and self._missed_seconds >= _LOAD_SECONDS)

    def load(self, is_required: bool) -> ModuleType | None:
        """The loops. Unless they are required, they are compiled only if that is due too."""
        if not (self.loops or self.problem):
            # Ctrl-C must not land inside the compiler, which may take it for an error of its own.
            interruptibly(lambda: self._load(is_required))
        return self.loops

    def _load(self, is_required: bool) -> None:
        if not self._lock.acquire(blocking=is_required):  # Another thread is loading them.
            return
        try:
            loops = importlib.import_module("gpusmote.neighbors.cpu.kdtree_loops")
            if is_required or self._missed_seconds >= _COMPILE_SECONDS or _is_cached(loops):
                _try_out(loops)
                self.loops = loops
        except Exception as error:  # Numba may be absent, too old for NumPy, or turned off.
            self.problem = f"{type(error).__name__}: {error}".partition("\n")[0]
        finally:
            self._lock.release()

    def after_fork(self) -> None:
        if self._lock.locked():  # The compiler's own lock would never be released in this process.
            self.problem = "this process was forked while Numba was compiling"


def _is_cached(loops: ModuleType) -> bool:
    # Numba has no public way to ask this without compiling. If it renames its files, "auto" only
    # waits longer before it loads the loops.
    folder = loops.search.stats.cache_path
    return bool(folder) and any(Path(folder).glob("kdtree_loops.search*"))


def _try_out(loops: ModuleType) -> None:
    """Compile each loop, or read it from the cache, and check one answer."""
    rows = np.arange(2 * loops.LEAF_ROWS)
    query = Query(rows, 2, np.array([0, len(rows)]), np.zeros(1, np.int64))
    ids = nearest(loops, Cpu(), rows[:, None], query)[1]
    if (ids[:, 1] != abs(rows - 1)).any():
        raise RuntimeError("the compiled tree found wrong neighbours")


LOADER = Loader()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: LOADER.after_fork())
