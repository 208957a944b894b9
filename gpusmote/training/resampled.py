"""Over-sampled data that is never stored: X, y and a plan, from which any rows are made on demand.

Parents are drawn for many batches at once, which leaves a batch only its interpolation.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.containers.arrays import ArrayTable
from gpusmote.containers.memmaps import by_reference
from gpusmote.containers.tensors import JaxTable, place
from gpusmote.core.executor import Executor
from gpusmote.core.label_sets import VotedPlan
from gpusmote.core.limits import check_epoch
from gpusmote.core.plan import Plan
from gpusmote.core.problem import prepare
from gpusmote.devices import Array, Cpu, Device

if TYPE_CHECKING:
    from gpusmote.samplers.base import OverSampler

Batch = tuple[Any, Any]
#: Gives some output rows, in order, as an array of a device.
Rows = Callable[[Device], Array]
_NO_SCOPE = contextlib.nullcontext()


class Resampled:
    """Every epoch of one plan. It pickles, and opens its containers again where it arrives."""

    #: The positions of the columns of X that are y itself.
    label_columns: Sequence[int] = ()

    def __init__(self, sampler: OverSampler, X: Any, y: Any, random_state: Any) -> None:
        with prepare(sampler, X, y) as problem:
            table, target = problem.container, problem.target
            check_epoch(table.n_rows + sum(problem.requested.values()))
            self.plan = sampler.plan(replace(problem, random_state=random_state, every_epoch=True))
            with target.table.scope():
                self._y_plan = target.plan_for_y(self.plan)
        self.X, self.y, self.shape, self.codes = X, y, table.shape, target.codes
        self._categorical = table.categorical, target.table.categorical
        self.label_columns = table.label_columns
        table.join_chunks()
        target.table.join_chunks()
        self._tables: tuple[Table, Table] | None = (table, target.table)
        self.on_gpu = any(table.device.is_gpu for table in self._tables)
        self._opened_at = self._place()

    def __getstate__(self) -> dict[str, Any]:
        shared = {"X": by_reference(self.X), "y": by_reference(self.y)}
        return vars(self) | shared | {"_tables": None}

    def take(self, epoch: int, rows: np.ndarray) -> Batch:
        """Some output rows of an epoch, and their labels."""
        make, _ = self._prepare(epoch, lambda _: rows)
        return make(slice(0, len(rows)))

    def batches(self, epoch: int, rows: Rows, size: int) -> Iterator[Batch]:
        """The same, ``size`` rows at a time. On a GPU, all their parents are drawn by this call."""
        if self.on_gpu:
            return self._run(epoch, rows, size)
        order, length = rows(Cpu()), size * max(1, Cpu.draw_rows // size)

        def run(start: int) -> Iterator[Batch]:
            return self._run(epoch, lambda _: order[start : start + length], size)

        return (batch for start in range(0, len(order), length) for batch in run(start))

    def _run(self, epoch: int, rows: Rows, size: int) -> Iterator[Batch]:
        make, n = self._prepare(epoch, rows)
        prepared = {self._place(): make}

        def batch(start: int) -> Batch:
            if (here := self._place()) not in prepared:
                prepared[here] = self._prepare(epoch, rows)[0]
            return prepared[here](slice(start, start + size))

        return map(batch, range(0, n, size))

    def _prepare(self, epoch: int, rows: Rows) -> tuple[Callable[[slice], Batch], int]:
        """Draw the parents of some rows. Return what makes a slice of them, and their number."""
        (table, target), plan = self._current(), self.plan.epoch(epoch)
        x_scope = _scope(table)
        # Seeds on X's GPU serve y only if it is sure to use the same stream.
        together = type(target) is type(table) and target.device.name == table.device.name
        together = self._y_plan.copies and (together or not table.device.is_gpu)
        with x_scope():
            # The host needs the rows' numbers to make noise, or to draw for y.
            order = rows(table.device if together and plan.noise is None else Cpu())
            executor = Executor(table, plan)
            parents = executor.parents(order)
            features = executor.slicer(order, parents)
        if self._y_plan.copies:
            seeds = parents.seed if together else Cpu().draw(plan.tables, order).seed
            labels = _copied_y(target, seeds, has_votes=plan.donors is not None)
        else:
            labels = _generated_y(target, self._y_plan.epoch(epoch), order)

        def make(part: slice) -> Batch:
            with x_scope():
                X = features(part)
            y = labels(part)
            return (X if self._y_plan.copies else table.with_labels(X, y)), y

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
            table.label_columns = self.label_columns
            if not self.plan.copies:
                table.declare(self._categorical[0], "This sampler")
            if not self._y_plan.copies:
                target.declare(self._categorical[1], "This sampler")
            table.join_chunks()
            target.join_chunks()
            self._tables = table, target
            self._opened_at = self._place()
        return self._tables


def _copied_y(target: Table, seeds: Array, has_votes: bool) -> Callable[[slice], Any]:
    """Gives the y of a slice of these seeds."""
    # Labels that are no bigger than an index are gathered once. So are all where a batch needs
    # its second launch for categories. Slicing a JAX array would be a launch of its own.
    scope = _scope(target)
    can_be_sliced = isinstance(target, ArrayTable) and not isinstance(target, JaxTable)
    if can_be_sliced and (target.row_bytes() <= 8 or (target.device.is_gpu and has_votes)):
        with scope():
            return target.take(seeds).__getitem__

    def take(part: slice) -> Any:
        with scope():
            return target.take(seeds[part])

    return take


def _generated_y(target: Table, plan: Plan, rows: np.ndarray) -> Callable[[slice], Any]:
    """Gives the y of a slice of these output rows, by a plan that does more than copy."""
    scope = _scope(target)
    with scope():
        if isinstance(plan, VotedPlan):
            slicer = plan.slicer(target, rows)
        else:
            executor = Executor(target, plan)
            slicer = executor.slicer(rows, executor.parents(rows))

    def take(part: slice) -> Any:
        with scope():
            return slicer(part)

    return take


def _scope(table: Table) -> Callable[[], Any]:
    """The host's scope only limits BLAS, which takes longer than a batch does."""
    return table.scope if table.device.is_gpu else lambda: _NO_SCOPE
