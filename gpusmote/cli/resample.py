"""``gpusmote resample``."""

from __future__ import annotations

import argparse
import contextlib
import json
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from gpusmote.cli import formats
from gpusmote.cli.classes import read_classes
from gpusmote.cli.console import Refusal, listed, progress, say
from gpusmote.cli.jobs import InMemory, Rows, Streaming
from gpusmote.cli.methods import categories, make_sampler
from gpusmote.cli.sink import PROVENANCE, Sink
from gpusmote.cli.source import Source
from gpusmote.cli.staging import Staging
from gpusmote.cli.versions import versions
from gpusmote.devices.threads import thread_count

_MOST_CLASSES_SHOWN = 20


def run(options: argparse.Namespace) -> int:
    seconds: dict[str, float] = {}
    pa.set_cpu_count(thread_count(None))
    with (
        _timed(seconds, "total"),
        Staging(formats.inputs(options), options.overwrite) as staging,
        contextlib.closing(formats.open_sink(options, staging)) as sink,
    ):
        with _timed(seconds, "scan"):
            source = formats.open_source(options, formats.kind_of(options.output))
            staging.watch(source.files)
            layout = _Layout(source, sink, options.provenance)
            sink.start(source, layout.schema)
            classes = read_classes(source)
        with _timed(seconds, "plan"):
            sampler = make_sampler(options, source, classes.labels)
            say(
                f"{source.n_rows:,} rows in {len(classes.first_rows):,} classes; "
                f"{type(sampler).__name__} with seed {options.seed}"
            )
            if options.only_new and sampler._has_sample_indices and options.method != "random-over":
                raise Refusal(f"--only-new does not apply to {options.method}, which adds no rows")
            streams = options.method in ("smote", "smotenc")
            job = (Streaming if streams else InMemory)(source, classes, sampler, options.only_new)
        with _timed(seconds, "write"):
            _write(job.output(), int(job.counts.sum()), layout, sink)
            staging.publish()

    summary = {
        "input": options.input,
        "output": options.output,
        "target": source.roles.target,
        "method": options.method,
        "categorical": categories(source),
        "excluded": source.roles.excluded,
        "seed": options.seed,
        "device": job.device,
        "engine": job.engine,
        "counts": {
            "before": classes.by_label(classes.labels.counts),
            "after": classes.by_label(job.counts),
        },
        "rows": {"read": source.n_rows, "written": int(job.counts.sum()), "new": job.n_new},
        "seconds": seconds,
    }
    _say_result(summary)
    if options.json:
        print(json.dumps(summary | {"versions": versions()}, indent=2))
    return 0


class _Layout:
    """Turns batches into the output's columns: stored text from CSV to CSV, and else values."""

    def __init__(self, source: Source, sink: Sink, provenance: bool) -> None:
        self._source, self._provenance, self._verbatim = source, provenance, sink.takes_text
        schema = (
            source.schema if self._verbatim else source.typed(source.schema.empty_table()).schema
        )
        if provenance and (taken := [name for name in PROVENANCE.names if name in schema.names]):
            raise Refusal(f"--provenance would add {listed(taken)}, which the input already has")
        self.schema = pa.schema([*schema, *(PROVENANCE if provenance else ())], schema.metadata)

    def table(self, rows: Rows) -> pa.Table:
        source = self._source
        tables = [rows.stored if self._verbatim else source.typed(rows.stored)]
        if rows.values is not None:
            tables.append(source.stored(rows.values) if self._verbatim else rows.values)
        if self._provenance:
            tables.append(pa.table(list(rows.provenance), PROVENANCE))
        columns = {n: c for t in tables for n, c in zip(t.column_names, t.columns, strict=True)}
        return pa.table([columns[name] for name in self.schema.names], self.schema)


def _write(batches: Iterator[Rows], total: int, layout: _Layout, sink: Sink) -> None:
    """A second thread writes each batch while this one makes the next."""
    writing: Future[None] | None = None
    with progress("writing", total) as count, ThreadPoolExecutor(1) as writer:
        for table in map(layout.table, batches):
            if writing:
                writing.result()
            writing = writer.submit(sink.write, table)
            count(len(table))
        if writing:
            writing.result()
    sink.finish()
    sink.close()


@contextlib.contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[step] = round(time.perf_counter() - start, 3)


def _say_result(summary: dict[str, Any]) -> None:
    before, after = summary["counts"].values()
    for label in list(before)[:_MOST_CLASSES_SHOWN]:
        say(f"class {label}: {before[label]:,} -> {after[label]:,}")
    if len(before) > _MOST_CLASSES_SHOWN:
        say(f"and {len(before) - _MOST_CLASSES_SHOWN:,} more classes, which --json lists")
    rows = summary["rows"]
    say(
        f"wrote {rows['written']:,} rows ({rows['new']:,} new) to {summary['output']} in "
        f"{summary['seconds']['total']:.1f} s on {summary['device']}"
    )
