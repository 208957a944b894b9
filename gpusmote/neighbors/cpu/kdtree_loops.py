"""The compiled loops of ``kdtree.py``, which explains the tree. This module imports Numba.

The loops work on *lanes*: one float64 for each row of a leaf, held in the processor's vector
registers. LLVM maps them to whatever registers there are, and never fuses a product with a sum.
With plain loops in their place, a search takes twice as long. The lanes are defined here because
Numba's cache notices changes to a function's own file only.

Indices are cast to unsigned in the hot loops, so that Numba does not test them for being negative.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LEAF_ROWS = 32
#: A node's fields: its span of the tree's order, its left child (0 for a leaf; the right child
#: comes next), and the column in which it is cut.
START, STOP, LEFT, COLUMN = range(4)
_ALL_EQUAL = -1  # This is the column of a node whose rows are copies of one another.
_SAMPLE_ROWS = 16
_NO_ROW = np.iinfo(np.int64).max  # It loses every tie.

_VECTOR = ir.VectorType(ir.DoubleType(), LEAF_ROWS)


class _LanesType(types.Type):
    """Numba's name for a ``_VECTOR``."""


_LANES = _LanesType("gpusmote.lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(signature: Any) -> Callable[..., Any]:
    """Turns a function of two values, which emits LLVM code, into one that compiled code calls."""

    def define(emit: Callable[..., Any]) -> Any:
        return intrinsic(
            lambda _, a, b: (signature, lambda _, builder, __, values: emit(builder, *values))
        )

    return define


def _pointer(builder: Any, address: Any, offset: Any) -> Any:
    cell = builder.gep(builder.inttoptr(address, ir.DoubleType().as_pointer()), [offset])
    return builder.bitcast(cell, _VECTOR.as_pointer())


@_instruction(_LANES(types.uintp, types.intp))
def _load(builder: Any, address: Any, offset: Any) -> Any:
    """The cells from ``offset`` on, of the float64 array at ``address``."""
    return builder.load(_pointer(builder, address, offset), align=8)


@_instruction(types.void(types.uintp, _LANES))
def _store(builder: Any, address: Any, lanes: Any) -> None:
    builder.store(lanes, _pointer(builder, address, address.type(0)), align=8)


@intrinsic
def _repeat(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LEAF_ROWS)(None))

    return _LANES(types.float64), emit


_lanewise = _instruction(_LANES(_LANES, _LANES))
_subtract = _lanewise(lambda builder, a, b: builder.fsub(a, b))
_add_square = _lanewise(lambda builder, total, a: builder.fadd(total, builder.fmul(a, a)))
_larger = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_smaller = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@_instruction(types.int64(_LANES, _LANES))
def _at_most(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane, set where ``a <= b``."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LEAF_ROWS))
    return builder.zext(bits, ir.IntType(64))


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.uintp(types.int64), emit


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # No folder can be written to, so each process compiles for itself.
        return numba.njit(function, nogil=True)


_inlined: Any = numba.njit(inline="always")


@_inlined
def _widest(values: np.ndarray, rows: np.ndarray, step: int) -> tuple[int, float]:
    """The column in which one in ``step`` of some rows spread the most, and its midpoint."""
    column, widest, cut = _ALL_EQUAL, 0.0, np.inf
    for j in range(values.shape[1]):
        low = high = values[rows[0], j]
        for i in range(step, len(rows), step):
            value = values[np.uintp(rows[np.uintp(i)]), j]
            low = value if value < low else low
            high = value if value > high else high
        if high - low > widest:
            column, widest, cut = j, high - low, low / 2 + high / 2
            if not low <= cut < high:  # The midpoint of adjacent numbers may round either way.
                cut = low
    return column, cut


@_inlined
def _partition(values: Any, rows: np.ndarray, column: int, cut: float, spare: np.ndarray) -> int:
    """Put first the rows that are at most ``cut``, and count them. Each side keeps its order."""
    n_left = n_right = 0
    for i in range(len(rows)):
        # Writing each row to both sides saves a branch that could not be predicted.
        rows[np.uintp(n_left)] = spare[np.uintp(n_right)] = row = rows[i]
        is_left = values[np.uintp(row), np.uintp(column)] <= cut
        n_left += is_left
        n_right += 1 - is_left
    for i in range(n_right):
        rows[np.uintp(n_left + i)] = spare[i]
    return n_left


@_compiled
def split(
    values: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    cuts: np.ndarray,
    count: int,
    most_rows: int,
    spare: np.ndarray,
) -> int:
    """Split the first ``count`` nodes until none has over ``most_rows``, or ``nodes`` is full.

    Returns the new number of nodes. The unused ``nodes`` must be zero.
    """
    node = 0
    while node < count and count + 2 <= len(nodes):
        start, stop, column = nodes[node, START], nodes[node, STOP], nodes[node, COLUMN]
        if stop - start > most_rows:
            rows, cut = order[start:stop], np.inf
            if column != _ALL_EQUAL:
                for step in (len(rows) // _SAMPLE_ROWS, 1):
                    column, cut = _widest(values, rows, step)
                    if column != _ALL_EQUAL:
                        break
            if column == _ALL_EQUAL:
                middle = (start + stop) // 2
                nodes[count, COLUMN] = nodes[count + 1, COLUMN] = _ALL_EQUAL
            else:
                middle = start + _partition(values, rows, column, cut, spare)
            nodes[node, LEFT], nodes[node, COLUMN], cuts[node] = count, column, cut
            nodes[count, START], nodes[count, STOP] = start, middle
            nodes[count + 1, START], nodes[count + 1, STOP] = middle, stop
            count += 2
        node += 1
    return count


@_compiled
def fill(tree: Any, values: np.ndarray, which: np.ndarray) -> None:
    """Find the boxes of some nodes, which come after their children, and copy in leaves' cells."""
    order, nodes, _, boxes, cells = tree
    dims = values.shape[1]
    for node in which:
        start, stop, left = nodes[node, START], nodes[node, STOP], nodes[node, LEFT]
        for j in range(dims):
            if left:
                low = min(boxes[left, j, 0], boxes[left + 1, j, 0])
                high = max(boxes[left, j, 1], boxes[left + 1, j, 1])
            else:
                low, high, first = np.inf, -np.inf, start * dims + j * (stop - start)
                for i in range(stop - start):
                    value = values[np.uintp(order[np.uintp(start + i)]), j]
                    cells[np.uintp(first + i)] = value
                    low = value if value < low else low
                    high = value if value > high else high
            boxes[node, j, 0], boxes[node, j, 1] = low, high


@_inlined
def _to_box(address: int, first: int, size: int, boxes: np.ndarray, node: int) -> Any:
    """The squared distances from a leaf's rows, whose cells begin at ``first``, to a node's box."""
    total = _repeat(0.0)
    for j in range(boxes.shape[1]):
        cells = _load(address, first + j * size)
        inside = _smaller(_larger(cells, _repeat(boxes[node, j, 0])), _repeat(boxes[node, j, 1]))
        total = _add_square(total, _subtract(cells, inside))
    return total


@_inlined
def _insert(distances: Any, ids: Any, query: int, distance: float, row: int) -> None:
    """Put a row in its place in a query's list, whose last entry only takes what drops out."""
    place = np.uintp(distances.shape[1] - 1)
    while place:
        before = place - np.uintp(1)
        other = distances[query, before]
        if other < distance or (other == distance and ids[query, before] < row):
            break
        distances[query, place], ids[query, place] = other, ids[query, before]
        place = before
    distances[query, place], ids[query, place] = distance, row


@_compiled
def search(tree: Any, queries: Any, leaves: np.ndarray, work: Any, out: Any) -> None:
    """Answer some leaves of the tree of ``queries``, given as rows of (start, stop, root).

    A set of a leaf's queries, or of its rows, is an integer with a bit for each.
    """
    order, nodes, cuts, boxes, cells = tree
    stack, sums, limits, best, best_ids = work
    distances, ids = out
    asked, points = queries.order, queries.cells
    dims, k = boxes.shape[1], distances.shape[1]
    for leaf in range(len(leaves)):
        first, n = leaves[leaf, 0], leaves[leaf, 1] - leaves[leaf, 0]
        for query in range(n):
            limits[query] = np.inf
            for place in range(k):
                best[query, place], best_ids[query, place] = np.inf, _NO_ROW

        stack[0, 0], stack[0, 1], top = leaves[leaf, 2], (1 << n) - 1, 1
        while top:
            top -= 1
            node = np.uintp(stack[top, 0])
            to_box = _to_box(points.ctypes.data, first * dims, n, boxes, node)
            asking = stack[top, 1] & _at_most(to_box, _load(limits.ctypes.data, 0))
            if not asking:
                continue
            start, left, column = nodes[node, START], nodes[node, LEFT], nodes[node, COLUMN]
            size = nodes[node, STOP] - start
            if left:
                along = _load(points.ctypes.data, first * dims + max(column, 0) * n)
                on_left = asking & _at_most(along, _repeat(cuts[node]))
                # Of equal rows, only the first k can be anyone's neighbours.
                for_right = 0 if column == _ALL_EQUAL and size // 2 >= k else asking
                # Each query goes to its own side first, which is pushed last.
                for child, some in (
                    (left, asking ^ on_left),
                    (left + 1, for_right),
                    (left, on_left),
                ):
                    stack[top, 0], stack[top, 1] = child, some
                    top += some != 0
                continue

            while asking:
                query = _lowest_bit(asking)
                asking &= asking - 1
                total = _repeat(0.0)
                for j in range(dims):
                    own = _repeat(points[np.uintp(first * dims + j * n) + query])
                    column_cells = _load(cells.ctypes.data, start * dims + j * size)
                    total = _add_square(total, _subtract(column_cells, own))
                near = _at_most(total, _repeat(limits[query])) & ((1 << size) - 1)
                if not near:
                    continue
                _store(sums.ctypes.data, total)
                while near:
                    i = _lowest_bit(near)
                    near &= near - 1
                    _insert(best, best_ids, query, sums[i], order[np.uintp(start) + i])
                limits[query] = best[query, k - 1]

        for query in range(n):
            number = np.uintp(asked[first + query])
            for place in range(k):
                row = best_ids[query, place]
                distances[number, place] = best[query, place]
                ids[number, place] = -1 if row == _NO_ROW else row
