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

from gpusmote.cli.methods import as_columns, as_input, categories, in_file_terms
from gpusmote.containers import as_table
from gpusmote.core.executor import Executor
from gpusmote.core.plan import Provenance
from gpusmote.core.problem import prepare
from gpusmote.devices import Cpu
from gpusmote.io.classes import Classes
from gpusmote.io.console import progress
from gpusmote.io.source import Source, batch_rows
from gpusmote.neighbors import statistics
from gpusmote.neighbors.metric import Metric


class Rows(NamedTuple):
    """A batch of output, either all original or all new."""

    #: Stored cells. For new rows they are the seed's, and need not include the features.
    stored: pa.Table
    #: The values of the features, where they are not the seed's.
    values: pa.Table | None
    provenance: Provenance


def numbered(source: Source) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Each batch, after its row numbers."""
    start = 0
    for batch in source.batches():
        yield np.arange(start, start + len(batch)), batch
        start += len(batch)


def originals(source: Source) -> Iterator[Rows]:
    for numbers, batch in numbered(source):
        none = np.zeros(len(batch))
        yield Rows(batch, None, Provenance(numbers, numbers, none, none > 0))


def read_all(source: Source) -> pa.Table:
    batches = []
    with progress("reading", source.n_rows) as count:
        for batch in source.batches():
            batches.append(batch)
            count(len(batch))
    return pa.concat_tables(batches).combine_chunks()


class Streaming:
    """Holds the expanded classes, and the sample from which columns get their scales."""

    def __init__(self, source: Source, classes: Classes, sampler: Any, only_new: bool) -> None:
        self._source = source
        requested = sampler.requested_counts(classes.labels)
        added = np.array([requested.get(code, 0) for code in range(len(classes.first_rows))])
        self.counts = added if only_new else added + classes.labels.counts
        self.n_new = int(added.sum())

        wanted = (added > 0)[classes.codes]
        wanted[classes.first_rows] = True  # so that every class keeps its code
        self._rows = np.flatnonzero(wanted)
        schema = as_table(as_input(source, source.empty()), Cpu(), "X")
        schema.declare(schema.positions(categories(source)), type(sampler).__name__)
        needs_sample = Metric(sampler.scale).divides(schema)
        sample = statistics.scale_sample(source.n_rows if needs_sample else 0, len(schema.numeric))
        held, sampled = self._read(self._rows, sample)
        self._copied = held.select([source.roles.target, *dict.fromkeys(source.roles.excluded)])
        X, y = as_input(source, held), classes.labels.classes[classes.codes[self._rows]]

        scale_rows = as_input(source, sampled) if needs_sample else None
        with (
            in_file_terms(self._rows),
            prepare(sampler, X, y, requested=requested, scale_rows=scale_rows) as problem,
        ):
            self._plan = sampler.plan(problem)
            self._executor = Executor(problem.container, self._plan)
        self.device, self.engine = sampler.device_, sampler.engine_

    def _read(self, *selections: np.ndarray) -> list[pa.Table]:
        """The rows of each ascending selection, in one pass."""
        kept: list[list[pa.Table]] = [[] for _ in selections]
        with progress("reading", self._source.n_rows) as count:
            for numbers, batch in numbered(self._source):
                for rows, tables in zip(selections, kept, strict=True):
                    first, last = rows.searchsorted([numbers[0], numbers[-1] + 1])
                    if last > first or not tables:
                        tables.append(batch.take(rows[first:last] - numbers[0]))
                count(len(batch))
        return [pa.concat_tables(tables).combine_chunks() for tables in kept]

    def output(self) -> Iterator[Rows]:
        """The new rows alone, which are to follow :func:`originals`."""
        size, new = batch_rows(self._source.schema), range(self._plan.n_rows, len(self._plan))
        for start in range(0, len(new), size):
            rows = new[start : start + size]
            with self._executor.table.scope():
                parents = self._executor.parents(rows)
                values = as_columns(self._source, self._executor.take(rows, parents))
            seed, neighbor = self._rows[parents.seed], self._rows[parents.neighbor]
            provenance = Provenance(seed, neighbor, parents.step, np.ones(len(rows), bool))
            yield Rows(self._copied.take(parents.seed), values, provenance)


class InMemory:
    """Holds all rows and the output, for the methods that look across classes."""

    def __init__(self, source: Source, classes: Classes, sampler: Any, only_new: bool) -> None:
        self._source, self._stored = source, read_all(source)
        X, y = as_input(source, self._stored), classes.labels.classes[classes.codes]
        with in_file_terms(range(source.n_rows)):
            X, _ = sampler.fit_resample(X, y)
        self._values = as_columns(source, X) if sampler.traits.measures else None
        self._provenance, self._only_new = sampler.provenance_, only_new
        seed, _, _, synthetic = self._provenance
        written = classes.codes[seed[synthetic] if only_new else seed]
        self.counts = np.bincount(written, minlength=len(classes.first_rows))
        self.n_new = int(synthetic.sum())
        self.device, self.engine = sampler.device_, sampler.engine_

    def output(self) -> Iterator[Rows]:
        synthetic, size = self._provenance.synthetic, batch_rows(self._source.schema)
        edges = {*range(0, len(synthetic), size), *np.flatnonzero(np.diff(synthetic)) + 1}
        for start, stop in itertools.pairwise([*sorted(edges), len(synthetic)]):
            if synthetic[start] or not self._only_new:
                provenance = Provenance(*(column[start:stop] for column in self._provenance))
                values = self._values if synthetic[start] else None
                values = None if values is None else values[start:stop]
                yield Rows(self._stored.take(provenance.seed), values, provenance)
