"""Resampled data that is never stored: X, y and a plan, from which any rows are made."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import Table, as_table, read_once
from gpusmote.containers.arrays.memmaps import by_reference
from gpusmote.containers.arrays.tensors import place_watcher
from gpusmote.core.limits import check_epoch
from gpusmote.core.planner import make_plan
from gpusmote.core.strategy import OVER
from gpusmote.devices import Array, Cpu, Device, Parents
from gpusmote.schema import Schema
from gpusmote.training.blocks import MOST_BATCHES, Batch, Blocks, RowNumbers
from gpusmote.training.subsets import Subsets


class Given(NamedTuple):
    """The user's containers, each with an entry for every row."""

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None


class Resampled:
    """Every epoch of one plan. It pickles, and opens its containers again where it arrives.

    An epoch's rows are numbered from 0, in the order that ``fit_resample`` gives those of epoch 0.
    """

    #: For an under-sampler, the rows of each epoch. Its plan then has only the original rows.
    subsets: Subsets | None = None
    #: A pickle of 0.3.0 or before has none, but lists the columns that are not interpolated.
    _schema: Schema | None = None
    _tables: list[Table] | None

    def __init__(self, sampler: Any, given: Given, random_state: Any) -> None:
        self.given = given = Given(*map(read_once, given))
        with sampler.prepare(given.X, given.y, groups=given.groups) as problem:
            table, target = problem.container, problem.target
            tables = [target.table, *_weight_tables(given.weights, table.n_rows)]
            every_epoch = replace(problem, random_state=random_state, every_epoch=True)
            if sampler.traits.sampling_type == OVER:
                check_epoch(table.n_rows + sum(problem.requested.values()))
                self.plan = every_epoch.solved_by(sampler.plan)
            else:
                first = every_epoch.solved_by(sampler.plan).rows
                self.subsets = Subsets(every_epoch, first, sampler.replacement)
                self.plan = make_plan(every_epoch, [])
            with target.table.scope():
                self._y_plan = target.plan_for_y(self.plan)
        self.shape, self.codes = table.shape, target.codes
        # Copies need no roles, and a container may have to read its columns to give them.
        self._schema = table.untyped_schema if sampler.copies_rows else table.schema
        self.on_gpu = table.device.is_gpu or target.table.device.is_gpu
        self._use([table.with_schema(self._schema), *tables])

    def __getstate__(self) -> dict[str, Any]:
        given = tuple(map(by_reference, self.given))
        return vars(self) | {"given": given, "_tables": None, "_place": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Up to 0.3.0, a pickle had X and y by those names.
        given = state.pop("given", None) or (state.pop("X"), state.pop("y"))
        vars(self).update(state, given=Given(*given))

    def __len__(self) -> int:
        return len(self.plan if self.subsets is None else self.subsets)

    def parents(self, epoch: int, rows: np.ndarray) -> Parents:
        """The parents of some rows of an epoch, on the host."""
        if self.subsets is not None:
            rows = self.subsets.rows(epoch, rows)
        return Cpu().parents(self.plan.epoch(epoch).tables, rows)

    def take(self, epoch: int, rows: np.ndarray) -> Batch:
        """Some rows of an epoch, and their labels."""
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
        def output_rows(device: Device) -> Array:
            if self.subsets is None:
                return rows(device)
            return device.upload(self.subsets.rows(epoch, rows(Cpu())))

        return Blocks(self.tables(), self.plan.epoch(epoch), self._y_plan.epoch(epoch), output_rows)

    def _use(self, tables: list[Table]) -> list[Table]:
        """Serve from these tables for as long as the caller stays in the present place."""
        self._tables = tables
        self._place: Callable[[], Hashable] = place_watcher(*tables)
        self._opened_at = self._place()
        return tables

    def tables(self) -> list[Table]:
        """The tables of X, y and any weights, opened again if they belong to another place."""
        if self._tables is not None and self._place() == self._opened_at:
            return self._tables
        table, target = as_table(self.given.X, Cpu(), "X"), as_table(self.given.y, Cpu(), "y")
        if table.shape != self.shape or target.n_rows != table.n_rows:
            raise ValueError("X or y has changed its shape since the neighbours were found.")
        if self._schema is None:
            copied, labels = vars(self)["_categorical"][0], vars(self).get("label_columns", ())
            self._schema = table.schema.without(copied, labels)
        weights = _weight_tables(self.given.weights, table.n_rows)
        return self._use([table.with_schema(self._schema), target, *weights])


def _weight_tables(weights: Any, n_rows: int) -> list[Table]:
    """The table of ``sample_weight`` in a list, which is empty if there are no weights."""
    if weights is None:
        return []
    table = as_table(weights, Cpu(), "sample_weight")
    if table.shape[:1] != (n_rows,):
        raise ValueError(f"X has {n_rows:,} rows, but sample_weight has shape {table.shape}.")
    if table.schema.text:
        raise TypeError("sample_weight must hold numbers, one for each row of X.")
    return [table]
