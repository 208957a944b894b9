"""Over-sampled data that is never stored: X, y and a plan, from which any rows are made on demand.

Parents are drawn for many batches at once, which leaves a batch only its interpolation.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.containers.arrays import ArrayTable
from gpusmote.containers.memmaps import by_reference
from gpusmote.containers.tensors import JaxTable, place
from gpusmote.data import Data
from gpusmote.devices import Array, Cpu, Device
from gpusmote.executor import Executor
from gpusmote.plan import Plan

Batch = tuple[Any, Any]
#: Gives some output rows, in order, as an array of a device.
Rows = Callable[[Device], Array]
_NO_SCOPE = contextlib.nullcontext()


class Resampled:
    """Every epoch of one plan. It pickles, and opens its containers again where it arrives."""

    def __init__(self, X: Any, y: Any, data: Data, plan: Plan) -> None:
        self.plan, self.shape, self.codes = plan, data.table.shape, data.labels.codes
        self.X, self.y, self._categorical = X, y, data.table.categorical
        self._tables: tuple[Table, Table] | None = (data.table, data.labels.table)
        self.on_gpu = any(table.home.is_gpu for table in self._tables)
        self._opened_at = self._place()

    def __getstate__(self) -> dict[str, Any]:
        shared = {"X": by_reference(self.X), "y": by_reference(self.y)}
        return vars(self) | shared | {"_tables": None}

    def take(self, epoch: int, rows: np.ndarray) -> Batch:
        """Some output rows of an epoch, and their labels."""
        make, _ = self._prepare(self.plan.epoch(epoch), lambda _: rows)
        return make(slice(0, len(rows)))

    def batches(self, epoch: int, rows: Rows, size: int) -> Iterator[Batch]:
        """The same, ``size`` rows at a time. On a GPU, all their parents are drawn by this call."""
        plan = self.plan.epoch(epoch)
        if self.on_gpu:
            return self._run(plan, rows, size)
        order, length = rows(Cpu()), size * max(1, Cpu.draw_rows // size)

        def run(start: int) -> Iterator[Batch]:
            return self._run(plan, lambda _: order[start : start + length], size)

        return (batch for start in range(0, len(order), length) for batch in run(start))

    def _run(self, plan: Plan, rows: Rows, size: int) -> Iterator[Batch]:
        make, n = self._prepare(plan, rows)
        prepared = {self._place(): make}

        def batch(start: int) -> Batch:
            if (here := self._place()) not in prepared:
                prepared[here] = self._prepare(plan, rows)[0]
            return prepared[here](slice(start, start + size))

        return map(batch, range(0, n, size))

    def _prepare(self, plan: Plan, rows: Rows) -> tuple[Callable[[slice], Batch], int]:
        """Draw the parents of some rows. Return what makes a slice of them, and their number."""
        table, target = self._current()
        x_scope, y_scope = _scope(table), _scope(target)
        # Seeds on X's GPU serve y only if it is sure to use the same stream.
        together = type(target) is type(table) and target.home.name == table.home.name
        together |= not table.home.is_gpu
        with x_scope():
            # The host needs the rows' numbers to make noise, or to draw seeds of its own.
            order = rows(table.home if together and plan.noise is None else Cpu())
            executor = Executor(table, plan)
            parents = executor.parents(order)
            features = executor.slicer(order, parents)
        seeds = parents.seed if together else Cpu().draw(plan.tables, order).seed
        # Labels that are no bigger than an index are gathered once. So are all where a batch needs
        # its second launch for categories. Slicing a JAX array would be a launch of its own.
        ahead = isinstance(target, ArrayTable) and not isinstance(target, JaxTable)
        ahead &= target.row_bytes() <= 8 or (target.home.is_gpu and plan.donors is not None)
        with y_scope():
            labels = target.take(seeds) if ahead else None

        def make(part: slice) -> Batch:
            with x_scope():
                X = features(part)
            if labels is not None:
                return X, labels[part]
            with y_scope():
                return X, target.take(seeds[part])

        return make, len(order)

    def _place(self) -> Hashable:
        table, target = self._tables or self._current()
        return place(table), place(target)

    def _current(self) -> tuple[Table, Table]:
        """The tables of X and y, opened again if those at hand belong to another place."""
        if self._tables is None or self._place() != self._opened_at:
            table, target = as_table(self.X, Cpu(), "X"), as_table(self.y, Cpu(), "y")
            if table.shape != self.shape or target.n_rows != table.n_rows:
                raise ValueError("X or y has changed its shape since the neighbours were found.")
            if not self.plan.copies:
                table.declare(self._categorical, "This sampler")
            self._tables = table, target
            self._opened_at = self._place()
        return self._tables


def _scope(table: Table) -> Callable[[], Any]:
    """The host's scope only limits BLAS, which takes longer than a batch does."""
    return table.scope if table.home.is_gpu else lambda: _NO_SCOPE
