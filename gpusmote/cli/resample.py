"""``gpusmote resample``."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import time

import numpy as np
import pyarrow as pa

from gpusmote.cli import split, summary
from gpusmote.cli.jobs import Job, Task, job_for
from gpusmote.cli.methods import announce, choose_seed, make_sampler, read_target
from gpusmote.cli.output import Originals, Output, copying
from gpusmote.cli.record import record_of
from gpusmote.core import strategy
from gpusmote.devices import rng
from gpusmote.devices.threads import thread_count
from gpusmote.errors import rows_numbered
from gpusmote.io import formats
from gpusmote.io.classes import labelled
from gpusmote.io.features import FileFeatures
from gpusmote.io.groups import read_groups
from gpusmote.io.notices import Refusal, progress
from gpusmote.io.options import FileOptions
from gpusmote.io.source import Source
from gpusmote.io.storage.inputs import Inputs
from gpusmote.io.storage.staging import Staging


class _Clock:
    """The seconds of each step, which ends when it is named, and their total."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._start = self._last = time.perf_counter()

    def lap(self, step: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.seconds[step] = round(self._last - last, 3)
        self.seconds["total"] = round(self._last - self._start, 3)


def run(options: argparse.Namespace) -> int:
    clock, files = _Clock(), FileOptions.among(vars(options))
    pa.set_cpu_count(thread_count(None))
    inputs = Inputs(files)
    choose_seed(options)
    with Staging(inputs.named, options.overwrite) as staging, contextlib.ExitStack() as opened:
        sinks = [formats.open_sink(each, inputs, staging) for each in _outputs(files, options)]
        for sink in sinks:
            opened.callback(sink.close)
        if sinks[0].format != sinks[-1].format:
            raise Refusal(f"--test-output must have the format of the output, {sinks[0].format}")
        whole = formats.open_source(files, inputs, staging, sinks[0].format)
        task, test = _make_task(options, whole)
        record = record_of(options, task, inputs.sizes)
        outputs = [Output(sink, whole, options.provenance, record) for sink in sinks]
        for output in outputs:
            opened.callback(output.close)
        clock.lap("scan")
        if options.dry_run:
            # One batch is written, to learn the size of a row, and is never given a name.
            first = next(whole.batches())
            Originals(outputs[0], range(len(first))).copy(first, 0)
            outputs[0].finish()
            opened.close()
            results = summary.of_dry_run(task, staging.n_bytes() / len(first))
        else:
            with rows_numbered(task.features.source.numbers):
                job = job_for(task)
                _choose_order(outputs[0], job, options, staging)
                _write(job, outputs, whole, test, clock)
            opened.close()
            staging.publish()
            clock.lap("write")
            results = summary.of_job(task, job)
        results |= summary.of_files(options, whole, task, test, results["rows"])
        summary.show(record | results | {"seconds": clock.seconds}, task.target.labels, options)
    return 0


def _outputs(files: FileOptions, options: argparse.Namespace) -> list[FileOptions]:
    """The options for the output, and then those for the test rows if there are any."""
    if options.test_output is None:
        return [files]
    return [files, dataclasses.replace(files, output=options.test_output, labels_output=None)]


def _make_task(options: argparse.Namespace, whole: Source) -> tuple[Task, Source | None]:
    """What is to be resampled, and the rows that are set aside before any is measured."""
    source = labelled(whole) if options.drop_unlabelled else whole
    test, shares = None, {}
    with rows_numbered(source.numbers):
        target, groups = read_target(options, source), read_groups(source)
    if options.test_size:
        strata = target.strata()
        is_test = split.held_out(strata, groups, options.test_size, options.seed)
        unit = "row" if groups is None else "group"
        shares = split.checked_shares(is_test, strata, target.labels, options.test_size, unit)
        source, test = source.only(~is_test), source.only(is_test)
        target, groups = read_target(options, source), None if groups is None else groups[~is_test]

    features = FileFeatures(source)
    announce(options, features)
    sampler = make_sampler(options, features, target.labels, features.copied)
    if sampler.traits.sampling_type != strategy.OVER:
        if options.only_new and options.method != "cluster-centroids":
            raise Refusal(f"--only-new does not apply to {options.method}, which adds no rows")
        if groups is not None and not test:
            raise Refusal(
                f"{options.method} has no use for --groups but to split by them. Add --test-size, "
                "or name the column in --exclude instead."
            )
        groups = None
    return Task(features, target, sampler, groups, options.only_new, shares), test


def _choose_order(output: Output, job: Job, options: argparse.Namespace, staging: Staging) -> None:
    """Have the output sort its rows, if they are to be shuffled or do not come in order."""
    if options.shuffle:
        key = rng.subkey(options.seed, split.SHUFFLE_STREAM)
        output.sort_by(functools.partial(rng.words, key), staging.temporary_file)
    elif job.places is not None:
        spacing = np.uint64((2**64 - 1) // max(1, len(job.places)))
        output.sort_by(lambda places: places.astype(np.uint64) * spacing, staging.temporary_file)


def _write(
    job: Job, outputs: list[Output], whole: Source, test: Source | None, clock: _Clock
) -> None:
    """Do the job, and fill the outputs. The test rows and the kept rows are copied in one pass."""
    routes = [Originals(outputs[1], test.numbers)] if test else []
    if len(job.kept):
        routes.append(Originals(outputs[0], job.kept, job.places))
    with copying(whole, routes):
        job.search()
        clock.lap("plan")
    with progress("writing", job.n_written - len(job.kept)) as count:
        for rows in job.batches():
            outputs[0].add(rows)
            count(len(rows.stored))
    for output in reversed(outputs):
        output.finish()
