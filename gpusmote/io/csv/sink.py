"""Writes CSV as UTF-8, with quotes only where they are needed."""

from __future__ import annotations

import io
import re
import uuid
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.columnar.parquet_types import JSON, UUID, extension_name, storage
from gpusmote.io.csv.cell_formats import TEXT
from gpusmote.io.csv.source import CsvSource
from gpusmote.io.notices import Refusal
from gpusmote.io.options import FileOptions
from gpusmote.io.sink import PROVENANCE, Sink
from gpusmote.io.source import Source

#: A spreadsheet evaluates these. A sign before nothing but digits and punctuation is harmless.
_FORMULA = r"(?s)^\s*(=.|[-+@].*[\pL+*/&^=])"
_SIGNED_NUMBER = r"(?i)^\s*[-+]([\d.,]+e[-+]?\d+|inf|infinity|nan)\s*$"
#: The extension types whose cells CSV can show.
_EXTENSIONS = (UUID, JSON, "arrow.bool8")


class _LeftOpen(io.RawIOBase):
    """Lets a compressor be closed without its file, which has yet to get its name."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


class CsvSink(Sink):
    """From CSV it keeps the cells, the separator and a byte-order mark."""

    format = "csv"

    def __init__(
        self, file: BinaryIO, options: FileOptions, tabs: bool, compression: str | None
    ) -> None:
        self._formulas, self._has_header = options.formulas, not options.no_header
        self._tabs = tabs
        self._stream = pa.output_stream(_LeftOpen(file), compression)

    def start(self, source: Source, schema: pa.Schema) -> None:
        header, self._separator, mark = schema.names, ",", ""
        #: The columns that hold someone's text, rather than numbers or dates.
        self._text = {field.name for field in schema if not pa.types.is_primitive(field.type)}
        if isinstance(source, CsvSource):
            first = source.files[0]
            header = source.header + header[len(source.header) :]
            typed = [name for name, form in source.cell_formats.items() if form != TEXT]
            self._text.difference_update(typed, PROVENANCE.names)
            mark = "\ufeff" if first.has_bom else ""
            if first.part.format != "tsv":
                self._separator = first.separator
        if self._tabs:
            self._separator = "\t"
        for field in schema:
            if not _has_text(field):
                kind = extension_name(field) or field.type
                raise Refusal(f"CSV cannot hold {field.name!r}, of type {kind}; write Parquet")
        self._stream.write(mark.encode())
        if self._has_header:
            names = pa.array([name or None for name in header], pa.string())
            cells = self._quoted(self._inert(names, "the header")).to_pylist()
            self._stream.write(f"{self._separator.join(cells)}\n".encode())

    def write(self, table: pa.Table) -> None:
        cells = []
        for field, column in zip(table.schema, table.columns, strict=True):
            name, text = field.name, _as_text(field, storage(column).combine_chunks())
            if name in self._text:
                text = self._inert(text, f"column {name!r}")
            cells.append(self._quoted(text))
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
        self._stream.write(_characters(pc.binary_join_element_wise(*cells, self._separator)))

    def close(self) -> None:
        self._stream.close()

    def _inert(self, text: Any, place: str) -> Any:
        """The text, under the policy for formulas."""
        if self._formulas == "keep":
            return text
        live = pc.match_substring_regex(text, _FORMULA)
        if live.true_count:
            live = pc.and_not(live, pc.match_substring_regex(text, _SIGNED_NUMBER))
        if not live.true_count:
            return text
        if self._formulas == "escape":
            return pc.if_else(live, pc.binary_join_element_wise("'", text, ""), text)
        raise Refusal(
            f"{place} has {text.filter(live)[0].as_py()[:60]!r}, which a spreadsheet would run as "
            "a formula. Write Parquet, or pass --formulas keep (as it is, for programs) or "
            "--formulas escape (after an apostrophe, for spreadsheets)."
        )

    def _quoted(self, text: Any) -> Any:
        """A null is an empty cell, and empty text is a pair of quotes."""
        special, everything = f'{self._separator}"\r\n', _characters(text).to_pybytes()
        if any(c in everything for c in special.encode()) or pc.equal(text, "").true_count:
            quoted = pc.binary_join_element_wise(
                '"', pc.replace_substring(text, '"', '""'), '"', ""
            )
            needs = pc.match_substring_regex(text, f'^$|[{re.escape(self._separator)}"\r\n]')
            text = pc.if_else(needs, quoted, text)
        return text.fill_null("")


def _has_text(field: pa.Field) -> bool:
    """Whether a cell's text would be its value. A duration or a period would be a bare count."""
    if extension := extension_name(field):
        return extension in _EXTENSIONS
    dtype = field.type
    return not (pa.types.is_nested(dtype) or pa.types.is_duration(dtype) or "binary" in str(dtype))


def _as_text(field: pa.Field, values: Any) -> Any:
    """Whole floats keep a ".0", so that they are read back as floats."""
    if extension_name(field) == UUID:
        return pa.array([v and str(uuid.UUID(bytes=v)) for v in values.to_pylist()], pa.string())
    text = values.cast(pa.string())
    if pa.types.is_temporal(values.type) and pc.starts_with(text, "<value out of").true_count:
        raise Refusal(
            f"CSV cannot hold {field.name!r}, which has an infinite or far-off date; write Parquet"
        )
    if pa.types.is_floating(values.type):
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        if whole.true_count:
            return pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
    return text


def _characters(text: Any) -> pa.Buffer:
    """The bytes of an array of strings, end to end."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]].tolist()
    return data[start:stop] if data else pa.py_buffer(b"")
