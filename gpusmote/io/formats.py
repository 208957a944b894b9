"""Chooses a reader and a writer."""

from __future__ import annotations

import re
from pathlib import Path

from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.options import FileOptions
from gpusmote.io.sink import Sink
from gpusmote.io.source import Source
from gpusmote.io.storage.inputs import Inputs
from gpusmote.io.storage.names import CSV, compression_of, file_format, is_folder, place_of
from gpusmote.io.storage.staging import Staging


def open_source(
    options: FileOptions, inputs: Inputs, staging: Staging, output_format: str
) -> Source:
    staging.watch(inputs.files)
    parts, name = inputs.fetch(staging.scratch), inputs.name
    source: Source
    if parts[0].format in CSV:
        from gpusmote.io.csv.source import CsvSource

        source = CsvSource(name, parts, options, verbatim=output_format == "csv")
    elif parts[0].format == "npy":
        from gpusmote.io.npy import NpySource

        source = NpySource(parts, options, packed=output_format == "npy")
    else:
        from gpusmote.io.columnar.source import ColumnarSource

        source = ColumnarSource(name, parts, options, fixed_levels=output_format == "arrow")
    if not source.n_rows:
        raise Refusal(f"{name} has no rows")
    if source.only_copies:
        return source
    if not source.features:
        raise Refusal(
            f"{name} has no columns left to measure; to copy whole rows, use --method random-over"
        )
    if source.ids:
        say(f"taken as ids: {listed(source.ids)}; --numeric or --categorical overrules that")
    if source.codes:
        say(f"taken as codes: {listed(source.codes)}; --numeric or --exclude overrules that")
    if source.roles.excluded:
        say(f"copied from the seed row, and not measured: {listed(source.roles.excluded)}")
    return source


def _is_next_part(name: str, others: list[str]) -> bool:
    """Whether they differ only in digits, as when a shell's glob is given with no output."""
    return len({re.sub(r"\d+", "0", each) for each in [name, *others]}) == 1


def open_sink(options: FileOptions, inputs: Inputs, staging: Staging) -> Sink:
    place, given = place_of(options.output), options.format
    if len(options.input) > 1 and _is_next_part(options.output, options.input) and place.exists():
        raise Refusal(
            f"the last name is the output, but {place} exists and is named like the inputs. Add "
            "the output's name after it, or delete it if it is to be replaced."
        )
    folder = is_folder(options.output, place, given)
    kind = file_format(place, given, "parquet" if folder else None)
    if given and given not in (kind, *inputs.formats):
        raise Refusal(
            f"--format is for a name with no known extension, but {place} is named as {kind}"
        )
    compression = compression_of(place.name)
    if compression and kind not in CSV and not folder:
        raise Refusal(f"{place} is named as compressed, which only a CSV output can be")
    if folder and kind == "npy":
        raise Refusal(f"{place} is a folder, and a .npy output is a single file")
    if kind == "npy":
        from gpusmote.io.npy import NpySink

        labels = place_of(options.labels_output) if options.labels_output else None
        return NpySink(staging, place, labels, options.provenance)
    if options.labels_output:
        raise Refusal("--labels-output is only for a .npy OUTPUT; a table holds its own labels")
    output = staging.claim(place, folder)
    if kind == "parquet":
        from gpusmote.io.columnar.parquet import ParquetSink

        return ParquetSink(staging, output, folder)
    ending = Path(place.name).suffix.lower() if compression and kind in CSV else ""
    file = staging.open(output, f"part-00000.{kind}{ending}" if folder else "")
    if kind in CSV:
        from gpusmote.io.csv.sink import CsvSink

        return CsvSink(file, options, tabs=kind == "tsv", compression=compression)
    from gpusmote.io.columnar.ipc import IpcSink

    return IpcSink(file)
