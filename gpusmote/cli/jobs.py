"""The two ways to resample a file: streaming, or with all rows in memory.

SMOTE and SMOTENC look only at the classes that they expand, and a new row depends on its class's
code and rows, not on where those lie. So a plan made for just these rows gives the same new rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpusmote.core.executor import Executor
from gpusmote.core.plan import Provenance
from gpusmote.errors import rows_numbered
from gpusmote.io.classes import Classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.notices import Refusal, progress
from gpusmote.io.source import Source, concatenated, rows_like
from gpusmote.io.targets import MadeTarget
from gpusmote.neighbors.distance import statistics
from gpusmote.neighbors.distance.columns import Metric


class OutputBatch(NamedTuple):
    """A batch of output, either all original or all new."""

    #: Stored cells. For new rows they are the seed's, and need not include the features.
    stored: pa.Table
    #: The values that are not the seed's.
    values: pa.Table | None
    provenance: Provenance


def numbered(source: Source) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Each batch, after its row numbers."""
    start = 0
    for batch in source.batches():
        yield np.arange(start, start + len(batch)), batch
        start += len(batch)


def originals(source: Source) -> Iterator[OutputBatch]:
    for numbers, batch in numbered(source):
        none = np.zeros(len(batch))
        yield OutputBatch(batch, None, Provenance(numbers, numbers, none, none > 0))


def read_all(source: Source) -> pa.Table:
    batches = []
    with progress("reading", source.n_rows) as count:
        for batch in source.batches():
            batches.append(batch)
            count(len(batch))
    return concatenated(batches)


class Streaming:
    """Holds the expanded classes, and the sample from which columns get their scales."""

    def __init__(
        self, features: FileFeatures, classes: Classes, sampler: Any, only_new: bool
    ) -> None:
        self._features = features
        requested = sampler.requested_counts(classes.labels)
        added = np.array([requested.get(code, 0) for code in range(len(classes.first_rows))])
        self.counts = added if only_new else added + classes.labels.counts
        self.n_written, self.n_new = int(self.counts.sum()), int(added.sum())

        wanted = (added > 0)[classes.codes]
        wanted[classes.first_rows] = True  # so that every class keeps its code
        self._rows = np.flatnonzero(wanted)
        held, sampled = self._read(Metric(sampler.scale, missing=sampler.missing))
        self._batch_rows = rows_like(held)
        X, y = features.as_input(held), classes.labels.classes[classes.codes[self._rows]]
        if sampler.missing == "keep":
            features.note_missing(X)
        scale_rows = features.as_input(sampled) if len(sampled) else None
        with (
            rows_numbered(self._rows),
            sampler.prepare(X, y, requested=requested, scale_rows=scale_rows) as problem,
        ):
            self._plan = sampler.plan(problem)
            self._executor = Executor(problem.container, self._plan)
        self.device, self.engine = sampler.device_, sampler.engine_

    def _read(self, metric: Metric) -> list[pa.Table]:
        """In one pass, the rows to hold, and the sample of all rows that the metric needs."""
        source, batches = self._features.source, numbered(self._features.source)
        start, head = next(batches)
        with rows_numbered(start):
            widths, header = self._features.vector_widths(head), self._features.header(head[:1])
        n_sampled = source.n_rows if metric.divides(header) else 0
        selections = self._rows, statistics.scale_sample(n_sampled, header.schema.n_numbers)
        kept: list[list[pa.Table]] = [[], []]
        with progress("reading", source.n_rows) as count:
            for numbers, batch in itertools.chain([(start, head)], batches):
                with rows_numbered(numbers):
                    self._check_vectors(batch, numbers[0], widths)
                for rows, tables in zip(selections, kept, strict=True):
                    first, last = rows.searchsorted([numbers[0], numbers[-1] + 1])
                    if last - first == len(batch):
                        tables.append(batch)
                    elif last > first or not tables:
                        tables.append(batch.take(rows[first:last] - numbers[0]))
                count(len(batch))
        return list(map(concatenated, kept))

    def _check_vectors(self, batch: pa.Table, first_row: int, usual: list[int]) -> None:
        """The sampler checks only the rows that are held."""
        widths = self._features.vector_widths(batch)
        for name, width, other in zip(self._features.vectors, widths, usual, strict=True):
            if width != other:
                raise Refusal(
                    f"{name!r} has a vector of length {width} in data row {first_row + 1:,}, where "
                    f"the usual length is {other}. Mend such rows, or name the column in --exclude."
                )

    def output(self) -> Iterator[OutputBatch]:
        """The new rows alone, which are to follow :func:`originals`."""
        new = range(self._plan.n_rows, len(self._plan))
        for start in range(0, len(new), self._batch_rows):
            rows = new[start : start + self._batch_rows]
            with self._executor.table.scope():
                parents = self._executor.parents(rows)
                X = self._executor.take(rows, parents)
            seed, neighbor = self._rows[parents.seed], self._rows[parents.neighbor]
            provenance = Provenance(seed, neighbor, parents.step, np.ones(len(rows), bool))
            yield OutputBatch(X.select(self._features.copied), self._features.values(X), provenance)


class InMemory:
    """Holds all rows and the output, for the methods that look across classes."""

    def __init__(
        self, features: FileFeatures, target: Classes | MadeTarget, sampler: Any, only_new: bool
    ) -> None:
        self._features, self._stored = features, read_all(features.source)
        X = features.as_input(self._stored) if sampler.traits.measures else self._stored
        if sampler.make_steps()[0].missing == "keep":
            features.note_missing(X)
        self._X, y = sampler.fit_resample(X, target.y)
        self._provenance, self._copies = sampler.provenance_, sampler.copies_rows
        seed, _, _, synthetic = self._provenance
        self._written = np.flatnonzero(synthetic) if only_new else np.arange(len(seed))
        self._y = None
        if isinstance(target, MadeTarget):
            self.counts, self._y = target.counts(y, self._written), target.values(y)
        else:
            codes = target.codes[seed[self._written]]
            self.counts = np.bincount(codes, minlength=len(target.first_rows))
        self.n_written, self.n_new = len(self._written), int(synthetic.sum())
        self.device, self.engine = sampler.device_, sampler.engine_

    def output(self) -> Iterator[OutputBatch]:
        synthetic, size = self._provenance.synthetic[self._written], rows_like(self._stored)
        edges = {*range(0, len(synthetic), size), *np.flatnonzero(np.diff(synthetic)) + 1}
        for start, stop in itertools.pairwise([*sorted(edges), len(synthetic)]):
            rows = self._written[start:stop]
            provenance = Provenance(*(column[rows] for column in self._provenance))
            if self._copies or not synthetic[start]:
                yield OutputBatch(self._stored.take(provenance.seed), None, provenance)
                continue
            X = self._X.take(rows)
            values = self._features.values(X)
            if self._y is not None:
                y = self._y.take(rows)
                columns = [*values.columns, *y.columns]
                values = pa.Table.from_arrays(columns, values.column_names + y.column_names)
            yield OutputBatch(X.select(self._features.copied), values, provenance)
