"""``gpusmote resample``."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import pyarrow as pa

from gpusmote.cli.jobs import InMemory, OutputBatch, Streaming, originals
from gpusmote.cli.methods import announce, make_sampler, read_target
from gpusmote.cli.versions import versions
from gpusmote.core import strategy
from gpusmote.core.targets.base import Target
from gpusmote.devices.threads import thread_count
from gpusmote.io import formats
from gpusmote.io.features import FileFeatures
from gpusmote.io.notices import Refusal, listed, progress, say
from gpusmote.io.sink import PROVENANCE, Sink
from gpusmote.io.source import Source
from gpusmote.io.storage.inputs import Inputs
from gpusmote.io.storage.staging import Staging

_MOST_CLASSES_SHOWN = 20


def run(options: argparse.Namespace) -> int:
    seconds: dict[str, float] = {}
    pa.set_cpu_count(thread_count(None))
    inputs = Inputs(options)
    with (
        _timed(seconds, "total"),
        Staging(inputs.named, options.overwrite) as staging,
        contextlib.closing(formats.open_sink(options, inputs, staging)) as sink,
    ):
        with _timed(seconds, "scan"):
            source = formats.open_source(options, inputs, staging, sink.format)
            layout = _Layout(source, sink, options.provenance)
            sink.start(source, layout.schema)
            features, target = FileFeatures(source), read_target(options, source)
        announce(options, features)
        # Not read from the sampler's traits, so that copying can begin while it is imported.
        streams = options.method in ("smote", "smotenc")
        copies = streams and not options.only_new
        with _Writer(layout, sink) as writer:
            if copies:  # while the neighbours are sought
                writer.copy(originals(source), source.n_rows)
            with _timed(seconds, "plan"):
                sampler = make_sampler(options, features, target.labels, features.copied)
                adds_rows = sampler.traits.sampling_type == strategy.OVER
                if options.only_new and not (adds_rows or options.method == "cluster-centroids"):
                    raise Refusal(
                        f"--only-new does not apply to {options.method}, which adds no rows"
                    )
                kind: Any = Streaming if streams else InMemory
                job = kind(features, target, sampler, options.only_new)
            with _timed(seconds, "write"):
                n_copied = source.n_rows if copies else 0
                writer.write(job.output(), job.n_written - n_copied)
                sink.finish()
                sink.close()
                staging.publish()

    labels, targets = list(map(str, target.labels.classes.tolist())), source.roles.targets
    summary = {
        "input": options.input if len(options.input) > 1 else options.input[0],
        "output": options.output,
        "target": targets if len(targets) > 1 else targets[0],
        "method": options.method,
        "categorical": features.categories,
        "excluded": source.roles.excluded,
        "seed": options.seed,
        "device": job.device,
        "engine": job.engine,
        "counts": {
            "before": dict(zip(labels, target.labels.counts.tolist(), strict=True)),
            "after": dict(zip(labels, job.counts.tolist(), strict=True)),
        },
        "rows": {"read": source.n_rows, "written": job.n_written, "new": job.n_new},
        "seconds": seconds,
    }
    if options.method == "smoter":
        summary["bins"] = sampler.bins_.tolist()
    _say_result(summary, target.labels)
    if options.json:
        print(json.dumps(summary | {"versions": versions()}, indent=2))
    return 0


class _Layout:
    """Turns batches into the output's columns: stored text from CSV to CSV, and else values."""

    def __init__(self, source: Source, sink: Sink, provenance: bool) -> None:
        self._source, self._provenance, self._verbatim = source, provenance, sink.format == "csv"
        schema = source.schema if self._verbatim else source.typed(source.empty()).schema
        if provenance and (taken := [name for name in PROVENANCE.names if name in schema.names]):
            raise Refusal(f"--provenance would add {listed(taken)}, which the input already has")
        self.schema = pa.schema([*schema, *(PROVENANCE if provenance else ())], schema.metadata)

    def table(self, rows: OutputBatch) -> pa.Table:
        source = self._source
        tables = [rows.stored if self._verbatim else source.typed(rows.stored)]
        if rows.values is not None:
            tables.append(source.stored(rows.values) if self._verbatim else rows.values)
        elif not self._provenance:
            return tables[0]
        if self._provenance:
            tables.append(pa.table(list(rows.provenance), PROVENANCE))
        columns = {n: c for t in tables for n, c in zip(t.column_names, t.columns, strict=True)}
        return pa.table([columns[name] for name in self.schema.names], self.schema)


class _Writer:
    """Writes on a second thread, in order. Leaving it stops that thread after its batch."""

    def __init__(self, layout: _Layout, sink: Sink) -> None:
        self._layout, self._sink, self._thread = layout, sink, ThreadPoolExecutor(1)
        self._busy: Future[None] = self._thread.submit(lambda: None)
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._thread.shutdown()

    def copy(self, batches: Iterator[OutputBatch], total: int) -> None:
        """Start to read and write these, and return."""

        def work() -> None:
            with progress("copying", total) as count:
                for rows in itertools.takewhile(lambda _: not self._stopped, batches):
                    self._sink.write(self._layout.table(rows))
                    count(len(rows.stored))

        self._busy = self._thread.submit(work)

    def write(self, batches: Iterator[OutputBatch], total: int) -> None:
        """Make each batch while the last is written, and return when all are."""
        self._busy.result()
        with progress("writing", total) as count:
            for table in map(self._layout.table, batches):
                self._busy.result()
                self._busy = self._thread.submit(self._sink.write, table)
                count(len(table))
            self._busy.result()


@contextlib.contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[step] = round(time.perf_counter() - start, 3)


def _say_result(summary: dict[str, Any], target: Target) -> None:
    before, after = summary["counts"].values()
    for code, label in enumerate(list(before)[:_MOST_CLASSES_SHOWN]):
        name = target.name(code) if target.noun == "range" else label
        say(f"{target.noun} {name}: {before[label]:,} -> {after[label]:,}")
    if len(before) > _MOST_CLASSES_SHOWN:
        say(f"and {len(before) - _MOST_CLASSES_SHOWN:,} more, which --json lists")
    rows = summary["rows"]
    say(
        f"wrote {rows['written']:,} rows ({rows['new']:,} new) to {summary['output']} in "
        f"{summary['seconds']['total']:.1f} s on {summary['device']}"
    )
