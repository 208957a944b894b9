"""A multilabel target, whose labels act as classes that overlap.

y is held as a sparse matrix on the host, whatever its container, so the cost of a vote follows the
labels that the voters have and not the labels that exist.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import Lineage, Table, indicators
from gpusmote.core.plan import Plan
from gpusmote.core.targets.base import Target, host_values
from gpusmote.devices import Cpu, DrawTables, Parents
from gpusmote.errors import Either, Message, Row

_ACCEPTED = "MLSMOTE takes a matrix of 0s and 1s as {y}, with a column for each label"
_FROM_LISTS = "scikit-learn's MultiLabelBinarizer makes the matrix from lists of labels."


class LabelSets(Target):
    """A column of 0s and 1s for each label. A class is a label that some row has.

    It goes by its column's name if the names are distinct, and also by its position. A row's code
    is that of its first label, or -1.
    """

    noun, plural, overlaps = "label", "labels", True

    def __init__(self, table: Table) -> None:
        self._flags = flags = _flags(table)
        if not flags.nnz:
            raise ValueError(Message("{y} is all 0: no row has a label."))
        self._by_label = flags.tocsc()
        counts = np.diff(self._by_label.indptr).astype(np.int64)
        self._columns = np.flatnonzero(counts)
        classes, names = self._columns, table.names
        if names is not None and len(set(names)) == flags.shape[1]:
            classes = np.fromiter(names, object, len(names))[self._columns]
        code_of_column = np.cumsum(counts > 0) - 1
        first = code_of_column.take(flags.indices.take(flags.indptr[:-1], mode="clip"))
        codes = np.where(np.diff(flags.indptr) > 0, first, -1)
        super().__init__(table, classes, codes, counts[self._columns])

    def rows(self, code: int) -> np.ndarray:
        column, starts = self._columns[code], self._by_label.indptr
        return self._by_label.indices[starts[column] : starts[column + 1]].astype(np.int64)

    def code_of(self, label: Any) -> int | None:
        code = super().code_of(label)
        is_position = isinstance(label, (int, np.integer)) and label not in (self.table.names or ())
        if code is None and is_position and label in self._columns:
            return int(self._columns.searchsorted(label))
        return code

    def rare(self) -> list[int]:
        """The codes of the labels whose imbalance ratio is above the mean of those ratios.

        A label's ratio is the largest count over its own. Whole numbers keep a tie a tie.
        """
        counts, repeats = (part.tolist() for part in np.unique(self.counts, return_counts=True))
        unit = math.lcm(*counts)
        total = sum(unit // count * times for count, times in zip(counts, repeats, strict=True))
        rare_counts = [count for count in counts if unit // count * len(self.counts) > total]
        return np.flatnonzero(self.counts <= max(rare_counts, default=0)).tolist()

    def shared_rows(self, codes: Sequence[int]) -> Any:
        """A CSR array of how many rows each of these labels shares with each label, by code."""
        by_code = self._by_label[:, self._columns]
        return sparse.csr_array(by_code[:, codes].T.astype(np.int64) @ by_code)

    def new_rows_with(self, plan: Plan) -> Any:
        """The same for the new rows of each of a plan's class plans."""
        voted = self.plan_for_y(plan)
        made = voted.label_sets_of(Cpu().parents(plan.tables, range(plan.n_rows, len(plan))))
        starts = np.append(0, plan.counts.cumsum())
        members = sparse.csr_array((np.ones(starts[-1], np.int64), np.arange(starts[-1]), starts))
        return members @ voted.label_sets[made][:, self._columns]

    def plan_for_y(self, plan: Plan) -> VotedPlan:
        sets = sparse.vstack([self._flags, _majorities(self._flags, plan.tables)], format="csr")
        return VotedPlan(**vars(plan), label_sets=sets)

    def resampled(self, plan: Plan) -> Any:
        with self.table.scope():
            return self.plan_for_y(plan).slicer(self.table, range(len(plan)))(slice(None))


@dataclass(frozen=True)
class VotedPlan(Plan):
    """The plan of a multilabel y. A seed's children have the labels that won its vote.

    A child whose features are exactly a parent's has that parent's labels instead.
    """

    #: A boolean CSR array: the labels of each original row, and then those of each slot.
    label_sets: Any = None

    def label_sets_of(self, parents: Parents) -> np.ndarray:
        """For each of some output rows, its row of :attr:`label_sets`."""
        seed, neighbor, step, slot = parents
        found = np.where(slot < 0, seed, self.n_rows + slot)
        if self.copy_steps is not None:
            new = np.flatnonzero(slot >= 0)
            rank = (self.tables.neighbors[slot[new]] == neighbor[new, None]).argmax(axis=1)
            for parent, end in ((neighbor, 1), (seed, 0)):
                is_copy = abs(step[new] - end) <= self.copy_steps[end, slot[new], rank]
                found[new[is_copy]] = parent[new[is_copy]]
        return found

    def slicer(self, table: Table, rows: range | np.ndarray) -> Callable[[slice], Any]:
        """Gives the y of any slice of these output rows. Use it inside the table's scope."""
        table, parents = indicators.as_sparse_if_stored_so(table), Cpu().parents(self.tables, rows)
        sources = self.label_sets_of(parents)

        def take(part: slice) -> Any:
            def draw() -> Parents:
                return Parents(*map(table.device.upload, parents.part(part)))

            lineage = Lineage(draw, donors=None, cosine=False, xp=table.device.xp)
            return indicators.write(table, self.label_sets[sources[part]], lineage)

        return take


def _majorities(flags: Any, tables: DrawTables) -> Any:
    """For each slot, the labels that over half of its seed and that seed's neighbours have."""
    n_voters = 1 + tables.slot_ks()
    voters = np.column_stack([tables.seeds, tables.neighbors])
    voters = voters[np.arange(voters.shape[1]) < n_voters[:, None]]
    ballots = sparse.csr_array(
        (np.ones(len(voters), np.int32), voters, np.append(0, n_voters.cumsum())),
        (len(n_voters), flags.shape[0]),
    )
    tally = ballots @ flags
    tally.data = 2 * tally.data > np.repeat(n_voters, np.diff(tally.indptr))
    tally.eliminate_zeros()
    tally.sort_indices()
    return tally


def _flags(table: Table) -> Any:
    """y as a boolean CSR array. Raises unless it is a matrix of 0s and 1s."""
    if table.n_features == 1 and table.schema.widths and not table.schema.text:
        return _flags_of_vectors(table)
    if len(table.shape) != 2 or table.n_features < 2:
        raise ValueError(
            Message(
                _ACCEPTED + ", but {y} has shape {shape}.{lists} For one class label a row, "
                "use {SMOTE}.",
                shape=table.shape,
                lists=Either(" " + _FROM_LISTS),
            )
        )
    table = indicators.as_sparse_if_stored_so(table)
    values = table.columns[0].block.data if table.sparse else host_values(table)
    if values.dtype.kind not in "biuf":
        raise ValueError(
            Message(_ACCEPTED + ", but {y} holds text or categories. Convert it to integers.")
        )
    flags = indicators.ones(values)
    if flags.nnz != np.count_nonzero(values.data if table.sparse else values):
        rows, columns = ((values != 0) != (values == 1)).nonzero()
        row, column = int(rows[0]), int(columns[0])
        raise ValueError(
            Message(
                _ACCEPTED + ", but {y} has {value} in {row}, column {column}. Write 1 where a row "
                "has the label, and 0 elsewhere.",
                value=values[row, column],
                row=Row(row),
                column=table.schema.spell(column),
            )
        )
    return flags


def _flags_of_vectors(table: Table) -> Any:
    """The same for one column of vectors of one length."""
    values = table.device.download(table.gather(np.arange(table.n_rows)))
    is_stray = ((values != 0) & (values != 1)).any(axis=1)
    if is_stray.any() or values.shape[1] < 2:
        raise ValueError(
            Message(
                _ACCEPTED + ", or one column of such vectors, but {row} of {y} is not two or more "
                "0s and 1s.{lists}",
                row=Row(int(is_stray.argmax())),
                lists=Either(" " + _FROM_LISTS),
            )
        )
    return indicators.ones(values)
