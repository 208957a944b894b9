"""What a Parquet file says of its columns that their Arrow types do not."""

from __future__ import annotations

import base64
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpusmote.io.notices import Refusal

UUID, JSON, PERIOD = "arrow.uuid", "arrow.json", "pandas.period"
_ARROW_SCHEMA = b"ARROW:schema"


def extension_name(field: pa.Field) -> str | None:
    """The name of a column's extension type, which is in its metadata if pyarrow lacks the type."""
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() or None


def storage(column: Any) -> Any:
    """A column without its extension type, for which Arrow has few functions."""
    if isinstance(column.type, pa.BaseExtensionType):
        return pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    return column


def marked_categories(reader: pq.ParquetFile) -> set[str]:
    """The columns that were saved as categories. pyarrow restores only those that hold text."""
    columns = (reader.schema_arrow.pandas_metadata or {}).get("columns", [])
    names = {c.get("field_name", c["name"]) for c in columns if c["pandas_type"] == "categorical"}
    if saved := (reader.metadata.metadata or {}).get(_ARROW_SCHEMA):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))
        names |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    return names


def small_numbers(reader: pq.ParquetFile) -> set[str]:
    """The columns whose first row group varies, but stays under five digits, by its statistics."""
    if not reader.num_row_groups:
        return set()
    group, names = reader.metadata.row_group(0), set()
    for column in map(group.column, range(group.num_columns)):
        found = column.statistics
        is_number = column.physical_type in ("INT32", "INT64", "DOUBLE")
        if is_number and found and found.has_min_max and found.min_raw < found.max_raw < 10_000:
            names.add(column.path_in_schema)
    return names


def refuse_lost_types(path: str, reader: pq.ParquetFile) -> None:
    """Refuse a column that pyarrow reads as bare bytes, or otherwise without its meaning."""
    # Arrow's times of day have no zone, although its older versions marked them as UTC.
    by_arrow = _ARROW_SCHEMA in (reader.metadata.metadata or {})
    lost, has_uuids = {}, UUID in str(reader.schema_arrow.types)
    for column in reader.schema:
        logical = str(column.logical_type)
        if logical.startswith(("Interval", "BSON", "Enum", "Geometry", "Geography")):
            lost[column.path] = logical.partition("(")[0].upper()
        elif logical.startswith("Time(isAdjustedToUTC=true") and not by_arrow:
            lost[column.path] = "TIME WITH TIME ZONE"
        elif logical == "UUID" and not has_uuids:  # pyarrow restores these since version 21
            lost[column.path] = "UUID"
    groups = str(reader.schema)  # pyarrow shows the annotation of a group nowhere else
    if " (Variant" in groups:
        lost |= {n: "VARIANT" for n in reader.schema_arrow.names if f" {n} (Variant" in groups}
    if lost:
        name, kind = next(iter(lost.items()))
        raise Refusal(
            f"column {name!r} of {path} has the Parquet type {kind}, which the output would lose. "
            "Save the file with that column cast to text or a number, or without it."
        )
