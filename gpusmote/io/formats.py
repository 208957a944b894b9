"""Chooses a reader and a writer by extension."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from gpusmote.io.console import Refusal, listed, say
from gpusmote.io.sink import Sink
from gpusmote.io.source import Source
from gpusmote.io.staging import Staging

_KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".csv.gz": "csv",
    ".tsv.gz": "csv",
    ".npy": "npy",
}


def kind_of(name: str) -> str:
    path = Path(name)
    if path.is_dir() or name.endswith(("/", os.sep)) or not (path.suffix or path.exists()):
        return "folder"
    for ending, kind in _KINDS.items():
        if path.name.lower().endswith(ending):
            return kind
    raise Refusal(f"{name} must be a folder or end in one of {', '.join(_KINDS)}")


def path_of(name: str) -> Path:
    """The path that an argument names. A dash means a stream to other programs, and is refused."""
    if name in ("-", ""):
        raise Refusal(
            f"{name!r} is not a file's name, and standard input and output are not supported; "
            "name a file"
        )
    return Path(name)


def inputs(options: argparse.Namespace) -> list[Path]:
    """What will be read, once it is known to be there."""
    path = path_of(options.input)
    if not path.is_file() and not path.is_dir():
        raise Refusal(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}")
    labels = Path(options.target)
    return [path, labels] if kind_of(options.input) == "npy" and labels.is_file() else [path]


def open_source(options: argparse.Namespace, output_kind: str) -> Source:
    path, kind = Path(options.input), kind_of(options.input)
    source: Source
    if kind == "csv":
        from gpusmote.io.csv_source import CsvSource

        source = CsvSource(path, options, verbatim=output_kind == "csv")
    elif kind == "npy":
        from gpusmote.io.npy import NpySource

        source = NpySource(path, options, packed=output_kind == "npy")
    else:
        from gpusmote.io.parquet import ParquetSource

        source = ParquetSource(path, options)
    if not source.n_rows:
        raise Refusal(f"{path} has no rows")
    if not source.features:
        raise Refusal(f"{path} has no columns left to resample")
    if source.ids:
        say(f"taken as ids: {listed(source.ids)}; --numeric or --categorical overrules that")
    if source.roles.excluded:
        say(f"copied from the seed row, and not measured: {listed(source.roles.excluded)}")
    return source


def open_sink(options: argparse.Namespace, staging: Staging) -> Sink:
    path, kind = path_of(options.output), kind_of(options.output)
    if kind == "npy":
        from gpusmote.io.npy import NpySink

        labels = path_of(options.labels_output) if options.labels_output else None
        return NpySink(staging, path, labels, options.provenance)
    if options.labels_output:
        raise Refusal("--labels-output is only for a .npy OUTPUT; a table holds its own labels")
    if kind == "csv":
        from gpusmote.io.csv_sink import CsvSink

        return CsvSink(staging, path, options.formulas)
    from gpusmote.io.parquet import ParquetSink

    return ParquetSink(staging, path, folder=kind == "folder")
