"""The ways to resample a file, among which a sampler's traits choose.

A method that looks at each class alone needs only the classes that it expands. A new row depends
on its class's code and rows, not on where those lie, so a plan made for just these rows gives the
same new rows. A method that only picks rows needs nothing but the labels.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpusmote.cli.output import OutputBatch
from gpusmote.cli.profiles import with_profiles
from gpusmote.core import strategy
from gpusmote.core.executor import Executor
from gpusmote.core.growing import sample_rows
from gpusmote.core.plan import Provenance
from gpusmote.core.problem import Counts, Problem, Settings
from gpusmote.errors import Message, Row, rows_numbered
from gpusmote.io.classes import Classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.source import Numbers, among, concatenated, rows_like
from gpusmote.io.targets import MadeTarget, NumberTarget
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.index import NeighborIndex


class Task(NamedTuple):
    """What is to be resampled. Rows are counted among those of the features' source."""

    features: FileFeatures
    target: Classes | MadeTarget
    sampler: Any
    #: Each row's group, if the sampler is to keep to groups.
    groups: np.ndarray | None
    only_new: bool
    #: By class, the share of its rows that were set aside for testing.
    test_shares: dict[str, float]


class Job:
    """Its output is the input's rows that it keeps, and then the batches that its search gives."""

    #: The input's rows that are copied, ascending, and their places unless they stay in order.
    #: They are known from the start, so they can be written during the search.
    kept: Numbers = range(0)
    places: np.ndarray | None = None
    #: Once it has searched: by class, the rows that are written; all of those; and the new rows.
    counts: np.ndarray
    n_written: int
    n_new: int

    def __init__(self, task: Task) -> None:
        self._task, self._features, self._source = task, task.features, task.features.source

    def search(self) -> None:
        """Do the slow part, while the kept rows are copied."""

    def batches(self) -> Iterator[OutputBatch]:
        return iter(())

    def _in_input(self, provenance: Provenance) -> Provenance:
        """The same parents, by their numbers in the input."""
        seed, neighbor = map(self._source.numbers_of, provenance[:2])
        return provenance._replace(seed=seed, neighbor=neighbor)


def job_for(task: Task) -> Job:
    traits = task.sampler.traits
    if traits.sampling_type != strategy.OVER:
        return Picking(task) if task.sampler.copies_rows else InMemory(task)
    # All of a regression or multilabel y decides its strata, but each is then searched alone.
    return Streaming(task) if traits.within_class or traits.target != "classes" else InMemory(task)


def from_labels(sampler: Any, y: Any, requested: Counts) -> AbstractContextManager[Problem]:
    """The sampler's problem for an X that holds nothing."""
    X = np.zeros((len(y), 1), np.int8)
    return sampler.prepare(X, y, requested=requested, schema=lambda X: X.schema)


class Picking(Job):
    """Holds the labels, and the numbers of the rows that stay."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        assert isinstance(task.target, Classes)
        labels, codes, sampler = task.target.labels, task.target.codes, task.sampler
        with from_labels(sampler, codes, sampler.requested_counts(labels)) as problem:
            kept = problem.solved_by(sampler.plan).rows
        self.counts = np.bincount(codes[kept], minlength=len(labels.classes))
        self.n_written, self.n_new = len(kept), 0
        self.places = kept.argsort()
        self.kept = self._source.numbers_of(kept[self.places])


class Streaming(Job):
    """Holds the expanded classes, and the sample from which columns get their scales."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if not task.only_new:
            self.kept = self._source.numbers

    def search(self) -> None:
        task = self._task
        features, target, sampler = task.features, task.target, task.sampler
        requested = sampler.requested_counts(target.labels)
        self._rows = target.rows_of([code for code, count in requested.items() if count])
        with closing(self._source.scan("reading")) as batches:  # An error must clear the bar.
            held, sampled = self._read(batches)
        self._batch_rows = rows_like(held)
        X = held if sampler.copies_rows else features.as_input(held)
        if sampler.missing == "keep":
            features.note_missing(X)
        if isinstance(target, NumberTarget):  # The held rows alone would give other ranges.
            sampler.set_params(bins=target.labels.edges.tolist())
        with (
            rows_numbered(self._rows),
            sampler.prepare(
                X,
                target.y_of(self._rows),
                groups=None if task.groups is None else task.groups[self._rows],
                requested=requested,
                scale_rows=features.as_input(sampled) if len(sampled) else None,
                index=functools.partial(self._index, held),
            ) as problem,
        ):
            self._plan = plan = problem.solved_by(sampler.plan)
            self._executor = Executor(problem.container, plan)

        self.n_new, self._y = len(plan) - plan.n_rows, None
        if isinstance(target, MadeTarget):
            y = problem.target.resampled(plan)
            added = target.counts(y, np.arange(plan.n_rows, len(plan)))
            self._y = target.values(y)
        else:
            added = np.array([requested.get(code, 0) for code in range(len(target.first_rows))])
        self.counts = added if task.only_new else added + target.labels.counts
        self.n_written = len(self.kept) + self.n_new

    def _index(self, held: pa.Table, distance: Distance, _: Any, settings: Settings) -> Any:
        if distance.metric.value_difference:
            assert isinstance(self._task.target, Classes)
            distance = with_profiles(self._features, self._task.target, held, distance)
        return NeighborIndex(distance, settings.device, settings.engine)

    def _read(self, batches: Iterator[tuple[int, pa.Table]]) -> list[pa.Table]:
        """In one pass, the rows to hold, and the sample of all rows that the metric needs."""
        source, sampler = self._source, self._task.sampler
        _, head = next(batches)
        widths, sample = None, np.arange(0)
        if not sampler.copies_rows:
            header = self._features.header(head[:1])
            sample = sample_rows(sampler.choose_metric(header), header, source.n_rows)
            widths = self._features.vector_widths(head)
        kept: list[list[pa.Table]] = [[], []]
        for start, batch in itertools.chain([(0, head)], batches):
            if widths:
                with rows_numbered(range(start, start + len(batch))):
                    self._check_vectors(batch, widths)
            for rows, tables in zip((self._rows, sample), kept, strict=True):
                if len(some := among(rows, batch, start)[1]) or not tables:
                    tables.append(some)
        return list(map(concatenated, kept))

    def _check_vectors(self, batch: pa.Table, usual: list[int]) -> None:
        """The sampler checks only the rows that are held."""
        widths = self._features.vector_widths(batch)
        for name, width, other in zip(self._features.vectors, widths, usual, strict=True):
            if width != other:
                template = (
                    "{column!r} has a vector of length {width} in {row}, where the usual length is "
                    "{usual}. Mend such rows, or name the column in {exclude}."
                )
                facts = {"column": name, "width": width, "row": Row(0), "usual": other}
                raise ValueError(Message(template, **facts))

    def batches(self) -> Iterator[OutputBatch]:
        new = range(self._plan.n_rows, len(self._plan))
        for start in range(0, len(new), self._batch_rows):
            rows = new[start : start + self._batch_rows]
            with self._executor.table.scope():
                parents = self._executor.parents(rows)
                X = self._executor.take(rows, parents)
            seed, neighbor = self._rows[parents.seed], self._rows[parents.neighbor]
            made = self._in_input(Provenance(seed, neighbor, parents.step, np.ones(len(X), bool)))
            if self._task.sampler.copies_rows:
                yield OutputBatch(X, None, made)
                continue
            values = self._features.values(X)
            if self._y is not None:
                y = self._y.slice(rows.start, len(rows))
                columns = [*values.columns, *y.columns]
                values = pa.Table.from_arrays(columns, values.column_names + y.column_names)
            yield OutputBatch(X.select(self._features.copied), values, made)


class InMemory(Job):
    """Holds all rows and the output, for the methods that look across classes."""

    def search(self) -> None:
        task = self._task
        features, target, sampler = task.features, task.target, task.sampler
        assert isinstance(target, Classes)
        self._stored = self._source.read_all()
        X = features.as_input(self._stored)
        if sampler.make_steps()[0].missing == "keep":
            features.note_missing(X)
        self._X, _ = sampler.fit_resample(X, target.y, task.groups)
        self._provenance = sampler.provenance_
        seed, _, _, synthetic = self._provenance
        self._written = np.flatnonzero(synthetic) if task.only_new else np.arange(len(seed))
        codes = target.codes[seed[self._written]]
        self.counts = np.bincount(codes, minlength=len(target.first_rows))
        self.n_written, self.n_new = len(self._written), int(synthetic.sum())

    def batches(self) -> Iterator[OutputBatch]:
        synthetic, size = self._provenance.synthetic[self._written], rows_like(self._stored)
        edges = {*range(0, len(synthetic), size), *np.flatnonzero(np.diff(synthetic)) + 1}
        for start, stop in itertools.pairwise([*sorted(edges), len(synthetic)]):
            rows = self._written[start:stop]
            parents = Provenance(*(column[rows] for column in self._provenance))
            if synthetic[start]:
                X = self._X.take(rows)
                stored, values = X.select(self._features.copied), self._features.values(X)
            else:
                stored, values = self._stored.take(parents.seed), None
            yield OutputBatch(stored, values, self._in_input(parents))
