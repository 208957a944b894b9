"""A plan says which rows make the output. It holds indices on the host, and no feature data."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices import Cpu, DrawTables, rng
from gpusmote.devices.base import as_words
from gpusmote.neighbors.request import union


class Provenance(NamedTuple):
    """Where each output row came from, as NumPy arrays with one entry a row.

    Attributes
    ----------
    seed, neighbor : ndarray of int64
        Row numbers in X. For an original row, and for a copy of one, both are that row.
    step : ndarray of float64
        The number columns are ``X[seed] + step * (X[neighbor] - X[seed])``.
    synthetic : ndarray of bool
        Whether the sampler added the row.
    """

    seed: np.ndarray
    neighbor: np.ndarray
    step: np.ndarray
    synthetic: np.ndarray


#: The two ends of a step's range: numbers, or arrays that broadcast against the neighbours.
StepRange = tuple[Any, Any]


@dataclass
class ClassPlan:
    """A method's rule for ``count`` new rows of class ``code``. A class may have several.

    Each row takes a seed row from ``seeds`` and moves towards one of that seed row's nearest in
    ``pool``. Both are ascending row numbers. There is at least one seed row. With no pool, the rows
    are copies. A plan cannot forbid one pair of a seed row and its neighbour.
    """

    code: int
    count: int
    seeds: np.ndarray
    pool: np.ndarray | None = None
    #: The number of neighbours, or a neighbours object.
    neighbors: Any = None
    #: Positions in ``seeds``, which are used in this order, over and over. Repeat one to give it
    #: more rows. Without it, seeds are drawn evenly.
    seed_order: np.ndarray | None = None
    #: Where steps lie if not in (0, 1): ``(low, high)``, which may be any finite numbers. A
    #: function gets seed rows of shape ``(n, 1)`` and their neighbours of shape ``(n, k)``, and
    #: returns the ends for each pair.
    step_range: StepRange | Callable[[np.ndarray, np.ndarray], StepRange] | None = None
    #: Whether a seed's neighbours vote on its children's categories, which are otherwise its own.
    votes: bool = False
    #: Whether the seed votes too.
    seed_votes: bool = False
    #: The standard deviation of the noise added to each column.
    noise: np.ndarray | None = None


@dataclass(frozen=True)
class Plan:
    """All ``n_rows`` original rows, then the new ones. Row i depends only on the key and on i."""

    n_rows: int
    #: Each class plan's class and number of rows.
    codes: np.ndarray
    counts: np.ndarray
    tables: DrawTables
    #: For each slot and category column, the row that gives its value. None means the seed.
    donors: np.ndarray | None = None
    #: For each class plan and column, the standard deviation of the noise.
    noise: np.ndarray | None = None
    cosine: bool = False
    #: Whether every new row is an unchanged copy.
    copies: bool = False
    #: Whether a parent may lack a number. The child then has the seed's cell.
    keeps_gaps: bool = False
    #: For a y that is voted on: how near a step must be to 0, and to 1, for a new row to be an
    #: exact copy of its seed, and of its neighbour. Both have an entry for each slot and rank.
    copy_steps: np.ndarray | None = None

    def __len__(self) -> int:
        return self.n_rows + int(self.counts.sum())

    def epoch(self, number: int) -> Plan:
        """This plan with fresh draws. Each ``seed_order`` goes on from the last epoch."""
        if not number or not len(self.counts):
            return self
        plans = self.tables.class_plans.copy()
        plans["key"] = rng.words(plans["key"], 2**63 + number)
        length = np.maximum(plans["order_length"], 1)
        plans["order_offset"] = (self.counts % length) * (number % length) % length
        tables = self.tables._replace(class_plans=plans, picks=None, steps=None)
        return dataclasses.replace(self, tables=tables)

    def digest(self, *others: Any) -> str:
        """A hash of all that decides the rows, and of ``others``; the same on every device.

        Checkpoints hold it, so a new part may count only in the plans that have that part.
        """
        tables = self.tables
        parts = [self.counts, as_words(tables.class_plans), tables.seeds, tables.neighbors]
        parts += [tables.step_scale, tables.seed_order, tables.picks, tables.steps]
        parts += [self.donors, self.noise, self.cosine, *others]
        parts += [part for part in (tables.step_offset, tables.n_neighbors) if part is not None]
        total = hashlib.sha256()
        for part in parts:
            array = np.ascontiguousarray(() if part is None else part)
            total.update(f"{array.dtype.name}{array.shape}".encode())
            total.update(array.data)
        return total.hexdigest()

    def parent_rows(self) -> np.ndarray:
        """The rows that new rows are made from, ascending."""
        return union([self.tables.seeds, self.tables.neighbors], self.n_rows)

    def excerpt(self, which: slice, rows: np.ndarray) -> Plan:
        """The plan of some class plans, for a table of only the ascending ``rows``.

        It holds only for their new rows, which keep their output row numbers.
        """
        tables, plans = self.tables, self.tables.class_plans[which].copy()
        start, first_slot = int(plans["start"][0]), int(plans["first_slot"][0])
        slots = slice(first_slot, first_slot + int(plans["n_slots"].sum()))
        plans["first_slot"] -= first_slot
        tables = tables._replace(
            class_plans=plans,
            seeds=rows.searchsorted(tables.seeds[slots]),
            neighbors=rows.searchsorted(tables.neighbors[slots]),
            step_scale=None if tables.step_scale is None else tables.step_scale[slots],
            step_offset=None if tables.step_offset is None else tables.step_offset[slots],
            n_neighbors=None if tables.n_neighbors is None else tables.n_neighbors[slots],
        )
        if tables.picks is not None and tables.steps is not None:
            new = slice(start - self.n_rows, start - self.n_rows + int(self.counts[which].sum()))
            picks = tables.picks[new] - first_slot * tables.neighbors.shape[1]
            tables = tables._replace(picks=picks, steps=tables.steps[new])
        return dataclasses.replace(
            self,
            n_rows=start,
            codes=self.codes[which],
            counts=self.counts[which],
            tables=tables,
            donors=None if self.donors is None else rows.searchsorted(self.donors[slots]),
            noise=None if self.noise is None else self.noise[which],
            copy_steps=None,
        )

    def shifts(self, rows: np.ndarray) -> np.ndarray:
        """The noise of each cell of some output rows. The host makes it, for every device."""
        assert self.noise is not None
        starts, keys = self.tables.class_plans["start"], self.tables.class_plans["key"]
        shifts = np.zeros((len(rows), self.noise.shape[1]))
        new = np.flatnonzero(rows >= self.n_rows)
        which = starts.searchsorted(rows[new], side="right") - 1
        row_keys = rng.words(keys[which], 2**62 + rows[new] - starts[which])
        words = rng.words(row_keys[:, None], np.arange(shifts.shape[1]))
        shifts[new] = rng.normals(words) * self.noise[which]
        return shifts

    def provenance(self) -> Provenance:
        seed, neighbor, step, slot = Cpu().parents(self.tables, range(len(self)))
        return Provenance(seed, neighbor, step, slot >= 0)


@dataclass(frozen=True)
class Selection:
    """Some rows of X, or of an ``earlier`` plan's output."""

    rows: np.ndarray
    earlier: Plan | None = None

    def provenance(self) -> Provenance:
        if self.earlier is not None:
            return Provenance(*(column[self.rows] for column in self.earlier.provenance()))
        n = len(self.rows)
        return Provenance(self.rows.copy(), self.rows.copy(), np.zeros(n), np.zeros(n, bool))


def to_arrays(trace: Plan | Selection) -> dict[str, Any]:
    """What a pickle holds of a plan or a selection. To change it, add a step to the migrations."""
    plan, rows = (trace, None) if isinstance(trace, Plan) else (trace.earlier, trace.rows)
    if plan is None:
        return {"plan": None, "rows": rows}
    fields = vars(plan) | plan.tables._asdict()
    del fields["tables"]
    return {"plan": fields, "rows": rows}


def from_arrays(stored: dict[str, Any]) -> Plan | Selection:
    """The inverse of :func:`to_arrays`."""
    if stored["plan"] is None:
        return Selection(stored["rows"])
    fields = dict(stored["plan"])
    tables = DrawTables(*(fields.pop(name) for name in DrawTables._fields))
    plan = Plan(tables=tables, **fields)
    return plan if stored["rows"] is None else Selection(stored["rows"], plan)
