"""Makes many batches at once, as one block, and hands out views of it.

Every block is new memory, so a batch that is kept is never overwritten. Parents are always drawn
for a whole block. A container that is costly to cut then makes its rows one batch at a time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gpusmote.containers import Table, as_table
from gpusmote.core.executor import Executor
from gpusmote.core.label_sets import VotedPlan
from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Cpu, Device, Parents

#: Some rows of X, their y, and their weights if there are any.
Batch = tuple[Any, ...]
#: Gives the numbers of some output rows, in order, as an array of a device.
RowNumbers = Callable[[Device], Array]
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
# A seed, a neighbour, a step and a slot are drawn for each row.
_PARENT_BYTES = 32
# Noise, and lengths that leave some cells out, take several float64 arrays of a block's shape.
_WORK_BYTES_PER_CELL = 48


class Blocks:
    """Some ``rows`` of one epoch. It serves only in the place where its tables were opened."""

    def __init__(self, tables: Sequence[Table], plan: Plan, y_plan: Plan, rows: RowNumbers) -> None:
        """``tables`` are those of X, y and any weights."""
        table, target, *self._weights = self._tables = tables
        self._table, self._target, self._plan, self._y_plan = table, target, plan, y_plan
        is_voted = isinstance(y_plan, VotedPlan)
        # The host needs the rows' numbers to make noise, or to draw for y or the weights.
        shares_all = all(map(self._shares_parents, tables[1:]))
        needs_host = plan.noise is not None or is_voted or not shares_all
        with _scope(table):
            self._rows = rows(Cpu() if needs_host else table.device)
            if not plan.copies:
                table.pack_rows()
            self._executor = Executor(table, plan)
        if not (y_plan.copies or is_voted):
            with _scope(target):
                self._y_executor = Executor(target, y_plan)

    def _shares_parents(self, side: Table) -> bool:
        """What is drawn on X's GPU serves another table only if that is sure to use its stream."""
        table = self._table
        is_alike = type(side) is type(table) and side.device.name == table.device.name
        return is_alike or not (table.device.is_gpu or side.device.is_gpu)

    def __len__(self) -> int:
        return len(self._rows)

    def most_batches(self, size: int) -> int:
        """How many batches of ``size`` rows a block may hold, which is at least one."""
        row_bytes = self._row_bytes(size)
        batch_bytes = size * row_bytes
        if self._table.device.is_gpu:
            room = min(max(_ENOUGH_BATCHES * batch_bytes, _USUAL_GPU_BYTES), _MOST_GPU_BYTES)
        else:
            # A longer draw would start threads, which takes longer than they save.
            room = min(Cpu.draw_rows * row_bytes, _HOST_BYTES)
        return min(max(room // batch_bytes, 1), MOST_BATCHES)

    def _row_bytes(self, size: int) -> int:
        """The memory that each row of a block takes while the block is made."""
        table, plan = self._table, self._plan
        made_ahead = [side for side in self._tables if side.can_split(size)]
        total = _PARENT_BYTES + sum(side.row_bytes() for side in made_ahead)
        leaves_cells_out = plan.cosine and (plan.keeps_gaps or len(table.schema.not_interpolated))
        if table.device.is_gpu and (plan.noise is not None or leaves_cells_out):
            total += _WORK_BYTES_PER_CELL * table.n_features
        return total

    def batches(self, start: int, count: int, size: int) -> Iterator[Batch]:
        """Up to ``count`` batches of ``size`` rows, from position ``start``, as one block."""
        table, target, rows = self._table, self._target, self._rows[start : start + count * size]
        with _scope(table):
            parents = self._executor.parents(rows)
            X = _in_batches(table, _slicer(self._executor, rows, parents), len(rows), size)
        with _scope(target):
            y = _in_batches(target, self._y_slicer(rows, parents), len(rows), size)
        sides = [X, y]
        for weights in self._weights:
            with _scope(weights):
                slicer = self._seed_slicer(weights, rows, parents)
                sides.append(_in_batches(weights, slicer, len(rows), size))
        return map(self._labelled, *sides) if table.schema.labels else zip(*sides, strict=True)

    def whole(self) -> Batch:
        """All the rows as one batch of X and y."""
        with _scope(self._table):
            parents = self._executor.parents(self._rows)
            X = self._executor.take(self._rows, parents)
        with _scope(self._target):
            y = self._y_slicer(self._rows, parents)(slice(None))
        return self._labelled(X, y)

    def _labelled(self, X: Any, y: Any, *weights: Any) -> Batch:
        """The batch, with its y in any column of X that is y itself."""
        if self._table.schema.labels and not self._y_plan.copies:
            X = self._table.with_labels(X, as_table(y, Cpu(), "y"))
        return X, y, *weights

    def _y_slicer(self, rows: Array, parents: Parents) -> Slicer:
        """What makes the y of these rows, given the parents that were drawn for X."""
        target, plan = self._target, self._y_plan
        if isinstance(plan, VotedPlan):
            return plan.slicer(target, rows)
        if plan.copies:
            return self._seed_slicer(target, rows, parents)
        if not self._shares_parents(target):
            parents = self._y_executor.parents(rows)
        return _slicer(self._y_executor, rows, parents)

    def _seed_slicer(self, side: Table, rows: Array, parents: Parents) -> Slicer:
        """What gives each of these rows its seed row's entry in a table."""
        seeds = parents.seed
        if self._table.device.is_gpu and not self._shares_parents(side):
            seeds = Cpu().draw(self._plan.tables, rows).seed
        return lambda part: side.take(seeds[part])


def _slicer(executor: Executor, rows: Array, parents: Parents) -> Slicer:
    return lambda part: executor.take(rows[part], parents.part(part))


def _in_batches(table: Table, slicer: Slicer, n: int, size: int) -> Iterable[Any]:
    """The ``n`` rows of a block in batches. Call it inside the table's scope.

    They are cut from one block if that is cheap, and otherwise each is made when it is asked for.
    """
    if table.can_split(size):
        return table.split(slicer(slice(None)), size)

    def make(start: int) -> Any:
        with _scope(table):
            return slicer(slice(start, start + size))

    return map(make, range(0, n, size))


def _scope(table: Table) -> Any:
    """The host's scope only limits BLAS, which takes longer than a batch does."""
    return table.scope() if table.device.is_gpu else contextlib.nullcontext()
