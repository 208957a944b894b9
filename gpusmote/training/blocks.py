"""Makes many batches at once, as one block, and hands out views of it.

Every block is new memory, so a batch that is kept is never overwritten. Parents are always drawn
for a whole block. A container that has no free views then makes its rows one batch at a time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gpusmote.containers import Table
from gpusmote.containers.tensors import splitter
from gpusmote.core.executor import Executor
from gpusmote.core.label_sets import VotedPlan
from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Cpu, Device, Parents

Batch = tuple[Any, Any]
#: Gives some output rows, in order, as an array of a device.
Rows = Callable[[Device], Array]
#: Makes a slice of a block's X, or of its y.
Slicer = Callable[[slice], Any]

#: torch makes all the views of a block in one call, which a peek at one batch must wait for.
MOST_BATCHES = 1024
# On the host, a block should still be in the cache when its batches are used.
_HOST_BYTES = 1 << 22
# On a GPU, a block grows past its usual size only to share its launches among enough batches.
_USUAL_GPU_BYTES = 1 << 25
_MOST_GPU_BYTES = 1 << 27
_ENOUGH_BATCHES = 64
_PARENT_BYTES = 32
# Noise, and lengths that leave some cells out, take several float64 arrays of a block's shape.
_WORK_BYTES_PER_CELL = 48


class Blocks:
    """Some ``rows`` of one epoch. It serves only in the place where its tables were opened."""

    def __init__(self, table: Table, target: Table, plan: Plan, y_plan: Plan, rows: Rows) -> None:
        self._table, self._target, self._plan, self._y_plan = table, target, plan, y_plan
        # What is drawn on X's GPU serves y only if y is sure to use the same stream.
        is_alike = type(target) is type(table) and target.device.name == table.device.name
        is_voted = isinstance(y_plan, VotedPlan)
        self._shares_parents = is_alike or not (table.device.is_gpu or target.device.is_gpu)
        # The host needs the rows' numbers to make noise, or to draw for y.
        needs_host = plan.noise is not None or is_voted or not self._shares_parents
        with _scope(table):
            self._rows = rows(Cpu() if needs_host else table.device)
            self._executor = Executor(table, plan)
        if not (y_plan.copies or is_voted):
            with _scope(target):
                self._y_executor = Executor(target, y_plan)

    def __len__(self) -> int:
        return len(self._rows)

    def most_batches(self, size: int) -> int:
        """How many batches of ``size`` rows a block may hold, which is at least one."""
        table, plan = self._table, self._plan
        viewed = [side for side in (table, self._target) if splitter(side, size)]
        row_bytes = _PARENT_BYTES + sum(side.row_bytes() for side in viewed)
        room = _HOST_BYTES
        if table.device.is_gpu:
            leaves_cells_out = plan.cosine and (plan.keeps_gaps or len(table.categorical))
            if plan.noise is not None or leaves_cells_out:
                row_bytes += _WORK_BYTES_PER_CELL * table.n_features
            enough = _ENOUGH_BATCHES * size * row_bytes
            room = min(max(enough, _USUAL_GPU_BYTES), _MOST_GPU_BYTES)
        return min(max(room // (size * row_bytes), 1), MOST_BATCHES)

    def batches(self, start: int, count: int, size: int) -> Iterator[Batch]:
        """Up to ``count`` batches of ``size`` rows, from position ``start``, as one block."""
        rows = self._rows[start : start + count * size]
        features, labels = self._slicers(rows)
        X = _in_batches(self._table, features, len(rows), size)
        y = _in_batches(self._target, labels, len(rows), size)
        if self._table.label_columns:
            return map(self._labelled, X, y)
        return zip(X, y, strict=True)

    def whole(self) -> Batch:
        """All the rows as one batch."""
        features, labels = self._slicers(self._rows)
        with _scope(self._table):
            X = features(slice(None))
        with _scope(self._target):
            y = labels(slice(None))
        return self._labelled(X, y)

    def _labelled(self, X: Any, y: Any) -> Batch:
        return (X if self._y_plan.copies else self._table.with_labels(X, y)), y

    def _slicers(self, rows: Array) -> tuple[Slicer, Slicer]:
        """Draw the parents of some rows. Return what makes their X, and what makes their y."""
        with _scope(self._table):
            parents = self._executor.parents(rows)
        with _scope(self._target):
            labels = self._y_slicer(rows, parents)
        return _slicer(self._executor, rows, parents), labels

    def _y_slicer(self, rows: Array, parents: Parents) -> Slicer:
        target, plan = self._target, self._y_plan
        if isinstance(plan, VotedPlan):
            return plan.slicer(target, rows)
        if plan.copies:
            are_usable = self._shares_parents or not self._table.device.is_gpu
            seeds = parents.seed if are_usable else Cpu().draw(plan.tables, rows).seed
            return lambda part: target.take(seeds[part])
        if not self._shares_parents:
            parents = self._y_executor.parents(rows)
        return _slicer(self._y_executor, rows, parents)


def _slicer(executor: Executor, rows: Array, parents: Parents) -> Slicer:
    return lambda part: executor.take(rows[part], parents.part(part))


def _in_batches(table: Table, slicer: Slicer, n: int, size: int) -> Iterable[Any]:
    """The ``n`` rows of a block in batches: views if the table has them, and else made in turn."""

    def make(part: slice) -> Any:
        with _scope(table):
            return slicer(part)

    if split := splitter(table, size):
        return split(make(slice(None)))
    return (make(slice(start, start + size)) for start in range(0, n, size))


def _scope(table: Table) -> Any:
    """The host's scope only limits BLAS, which takes longer than a batch does."""
    return table.scope() if table.device.is_gpu else contextlib.nullcontext()
