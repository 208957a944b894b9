"""A plan says which rows make the output. It holds indices on the host, and no feature data."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusmote import draws
from gpusmote.devices import Cpu, Lottery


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


@dataclass
class Brood:
    """A method's rule for ``count`` new rows of class ``code``.

    Each takes a seed from ``seeds`` and moves towards one of that seed's nearest in ``pool``. Both
    are ascending row numbers, and the seeds are in the pool. With no pool, the rows are copies.
    """

    code: int
    count: int
    seeds: np.ndarray
    pool: np.ndarray | None = None
    #: The number of neighbours, or a neighbours object.
    neighbors: Any = None
    #: Positions in ``seeds`` that take turns in this order. Without it, seeds are drawn evenly.
    turns: np.ndarray | None = None
    #: Gives what λ is multiplied by, from a column of seeds and the rows of their neighbours.
    reach: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    #: The distance between two categories.
    mismatch: float | None = None
    #: Whether a seed votes on its children's categories, beside its neighbours.
    seed_votes: bool = False
    #: The standard deviation of the noise added to each column.
    noise: np.ndarray | None = None


@dataclass(frozen=True)
class Plan:
    """All ``n_rows`` original rows, then each brood's. Row i depends only on the key and on i."""

    n_rows: int
    #: Each brood's class and number of rows.
    codes: np.ndarray
    counts: np.ndarray
    tables: Lottery
    #: For each slot and category column, the row that gives its value.
    donors: np.ndarray | None = None
    #: For each brood and column, the standard deviation of the noise.
    noise: np.ndarray | None = None
    cosine: bool = False
    #: Whether every new row is an unchanged copy.
    copies: bool = False

    def __len__(self) -> int:
        return self.n_rows + int(self.counts.sum())

    def epoch(self, number: int) -> Plan:
        """This plan with fresh draws, and its turns taken up where the last epoch left them."""
        if not number:
            return self
        broods = self.tables.broods.copy()
        broods[:, 1] = draws.words(broods[:, 1].view(np.uint64), 2**63 + number).view(np.int64)
        turns = np.maximum(broods[: len(self.counts), 6], 1)
        broods[: len(self.counts), 7] = (self.counts % turns) * (number % turns) % turns
        tables = self.tables._replace(broods=broods, picks=None, steps=None)
        return dataclasses.replace(self, tables=tables)

    def digest(self, *others: Any) -> str:
        """A hash of all that decides the rows, and of ``others``; the same on every device."""
        total = hashlib.sha256()
        for part in (self.counts, *self.tables, self.donors, self.noise, self.cosine, *others):
            array = np.ascontiguousarray(() if part is None else part)
            total.update(f"{array.dtype.name}{array.shape}".encode())
            total.update(array.data)
        return total.hexdigest()

    def compact(self) -> tuple[np.ndarray, Plan]:
        """The rows that new rows are made from, and this plan for a table of those rows alone."""
        used = np.zeros(self.n_rows, bool)
        used[self.tables.seeds] = used[self.tables.neighbors] = True
        rows = np.flatnonzero(used)
        return rows, self.excerpt(slice(None), rows)

    def excerpt(self, which: slice, rows: np.ndarray) -> Plan:
        """The plan of some broods, for a table of only the ascending ``rows``.

        It holds only for their new rows, which keep their output row numbers.
        """
        tables, broods = self.tables, self.tables.broods[which].copy()
        start, first_slot = int(broods[0, 0]), int(broods[0, 2])
        slots = slice(first_slot, int(broods[-1, 2] + broods[-1, 3]))
        broods[:, 2] -= first_slot
        tables = tables._replace(
            broods=broods,
            seeds=rows.searchsorted(tables.seeds[slots]),
            neighbors=rows.searchsorted(tables.neighbors[slots]),
            reach=None if tables.reach is None else tables.reach[slots],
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
        )

    def shifts(self, rows: np.ndarray) -> np.ndarray:
        """The noise of each cell of some output rows. The host makes it, for every device."""
        assert self.noise is not None
        starts, keys = self.tables.broods[:, :2].T
        shifts = np.zeros((len(rows), self.noise.shape[1]))
        new = np.flatnonzero(rows >= self.n_rows)
        brood = starts.searchsorted(rows[new], side="right") - 1
        row_keys = draws.words(keys[brood].view(np.uint64), 2**62 + rows[new] - starts[brood])
        words = draws.words(row_keys[:, None], np.arange(shifts.shape[1]))
        shifts[new] = draws.normals(words) * self.noise[brood]
        return shifts

    def provenance(self) -> Provenance:
        host, n = Cpu(), len(self)
        seed, neighbor, step = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
        for start in range(0, n, host.draw_rows):
            part = slice(start, start + host.draw_rows)
            seed[part], neighbor[part], step[part], _ = host.draw(self.tables, range(n)[part])
        return Provenance(seed, neighbor, step, np.arange(n) >= self.n_rows)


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
    tables = Lottery(*(fields.pop(name) for name in Lottery._fields))
    plan = Plan(tables=tables, **fields)
    return plan if stored["rows"] is None else Selection(stored["rows"], plan)
