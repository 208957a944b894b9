"""Over-sampled data that is never stored: X, y and a plan, from which any rows are made."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpusmote.containers import Table, as_table, read_once
from gpusmote.containers.arrays.memmaps import by_reference
from gpusmote.containers.arrays.tensors import place_watcher
from gpusmote.core.limits import check_epoch
from gpusmote.core.problem import Method
from gpusmote.devices import Cpu
from gpusmote.schema import Schema
from gpusmote.training.blocks import MOST_BATCHES, Batch, Blocks, RowNumbers


class Resampled:
    """Every epoch of one plan. It pickles, and opens its containers again where it arrives."""

    #: A pickle of 0.3.0 or before has none, but lists the columns that are not interpolated.
    _schema: Schema | None = None
    _tables: tuple[Table, Table] | None

    def __init__(self, sampler: Method, X: Any, y: Any, random_state: Any) -> None:
        X, y = read_once(X), read_once(y)
        with sampler.prepare(X, y) as problem:
            table, target = problem.container, problem.target
            check_epoch(table.n_rows + sum(problem.requested.values()))
            self.plan = sampler.plan(replace(problem, random_state=random_state, every_epoch=True))
            with target.table.scope():
                self._y_plan = target.plan_for_y(self.plan)
        self.X, self.y, self.shape, self.codes = X, y, table.shape, target.codes
        # Copies need no roles, and a container may have to read its columns to give them.
        plain = Schema(table.n_features).without(labels=table.label_columns)
        self._schema = plain if sampler.copies_rows else table.schema
        self.on_gpu = table.device.is_gpu or target.table.device.is_gpu
        self._use(table.with_schema(self._schema), target.table)

    def __getstate__(self) -> dict[str, Any]:
        shared = {"X": by_reference(self.X), "y": by_reference(self.y)}
        return vars(self) | shared | {"_tables": None, "_place": None}

    def take(self, epoch: int, rows: np.ndarray) -> Batch:
        """Some output rows of an epoch, and their labels."""
        return self._blocks(epoch, lambda _: rows).whole()

    def batches(self, epoch: int, rows: RowNumbers, size: int) -> Iterator[Batch]:
        """The same, ``size`` rows at a time.

        A block serves only in the place where it was made, so the rest of it is dropped when the
        caller moves to another stream. Blocks then start again from one batch and double, so a
        caller who moves at every step wastes no rows.
        """
        by_place: dict[Hashable, Blocks] = {}
        start, count = 0, MOST_BATCHES
        while True:
            self.tables()
            place, opened_at = self._place, self._opened_at
            if opened_at not in by_place:
                by_place[opened_at] = self._blocks(epoch, rows)
            blocks = by_place[opened_at]
            if start >= len(blocks):
                return
            count = min(count, blocks.most_batches(size))
            for batch in blocks.batches(start, count, size):
                yield batch
                start += size
                if place() != opened_at:
                    count = 1
                    break
            else:
                count *= 2

    def _blocks(self, epoch: int, rows: RowNumbers) -> Blocks:
        return Blocks(*self.tables(), self.plan.epoch(epoch), self._y_plan.epoch(epoch), rows)

    def _use(self, table: Table, target: Table) -> tuple[Table, Table]:
        """Serve from these tables for as long as the caller stays in the present place."""
        table.join_chunks()
        target.join_chunks()
        self._tables = table, target
        self._place: Callable[[], Hashable] = place_watcher(table, target)
        self._opened_at = self._place()
        return self._tables

    def tables(self) -> tuple[Table, Table]:
        """The tables of X and y, opened again if those at hand belong to another place."""
        if self._tables is not None and self._place() == self._opened_at:
            return self._tables
        table, target = as_table(self.X, Cpu(), "X"), as_table(self.y, Cpu(), "y")
        if table.shape != self.shape or target.n_rows != table.n_rows:
            raise ValueError("X or y has changed its shape since the neighbours were found.")
        if self._schema is None:
            copied, labels = vars(self)["_categorical"][0], vars(self).get("label_columns", ())
            self._schema = table.schema.without(copied, labels)
        return self._use(table.with_schema(self._schema), target)
