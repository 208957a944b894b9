"""Makes one schema of those of parts that differ harmlessly, as different writers leave them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from gpusmote.containers.frames.arrow import VIEWS, index_columns
from gpusmote.io.columnar.parquet_types import JSON, UUID
from gpusmote.io.notices import Refusal, say
from gpusmote.io.source import refuse_other_columns, refuse_repeats
from gpusmote.schema.names import is_unnamed_index

#: Metadata that more rows or columns leave true: a frame's ``attrs``, and GeoParquet's. Any other
#: may be stale, as Spark's list of columns is, by which Spark would overlook those that we add.
_LASTING_KEYS = b"PANDAS_ATTRS", b"geo"
_HUGGING_FACE = b"huggingface"
_EXTENSION_KEYS = b"ARROW:extension:name", b"ARROW:extension:metadata"


def index_range(schema: pa.Schema) -> dict[str, Any] | None:
    """pandas keeps evenly spaced ids as a mere range. More rows void it, so it becomes a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        is_named = isinstance(index, dict) and isinstance(index["name"], str)
        if is_named and index["name"] not in schema.names:
            return index
    return None


def merged(names: Sequence[str], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The columns in the first part's order, each with a type that holds every part's values."""
    parts: list[dict[str, pa.Field]] = []
    index: dict[str, None] = {}
    for name, schema in zip(names, schemas, strict=True):
        refuse_repeats(name, schema.names)
        parts.append(dict(zip(schema.names, schema, strict=True)))
        index |= dict.fromkeys(index_columns(schema))
        if spaced := index_range(schema):
            parts[-1][spaced["name"]] = pa.field(spaced["name"], pa.int64())
            index[spaced["name"]] = None
        refuse_other_columns(names[0], parts[0], name, parts[-1], optional=index)

    fields = []
    for column in dict.fromkeys(column for part in parts for column in part):
        found = {name: p[column] for name, p in zip(names, parts, strict=True) if column in p}
        if len(found) == len(parts):
            fields.append(_merged_field(found))
        elif is_unnamed_index(column):
            say("an unnamed pandas index is stored in only some files, and is left out")
            index.pop(column, None)
        else:
            fields.append(_merged_field(found).with_nullable(True))
    return pa.schema(fields, _metadata(fields, schemas, list(index)))


def differing(schemas: Sequence[pa.Schema]) -> set[str]:
    """The columns whose type is not the same in every part."""
    first: dict[str, pa.DataType] = {}
    fields = (field for schema in schemas for field in schema)
    return {f.name for f in fields if first.setdefault(f.name, f.type) != f.type}


def _merged_field(found: dict[str, pa.Field]) -> pa.Field:
    """One column, from its field in each part."""
    (first_name, first), *others = found.items()
    field = first.with_type(_without_views(first.type))
    for name, other in others:
        if other.equals(first, check_metadata=True):
            continue
        dtype = _wider(field.type, _without_views(other.type))
        if dtype is None or _extension(other) != _extension(first):
            raise Refusal(
                f"the files differ in their column types: {first.name!r} is {first.type} in "
                f"{first_name}, but {other.type} in {name}"
            )
        field = field.with_type(dtype).with_nullable(field.nullable or other.nullable)
    return field


def _extension(field: pa.Field) -> list[bytes | None]:
    """What marks an extension type that pyarrow lacks, such as a period and its frequency."""
    return [(field.metadata or {}).get(key) for key in _EXTENSION_KEYS]


def _without_views(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _without_views(dtype.value_type), dtype.ordered)
    inner = [dtype.field(i) for i in range(dtype.num_fields)]
    inner = [field.with_type(_without_views(field.type)) for field in inner]
    if pa.types.is_struct(dtype):
        return pa.struct(inner)
    if pa.types.is_large_list(dtype):
        return pa.large_list(inner[0])
    if pa.types.is_list(dtype) or pa.types.is_fixed_size_list(dtype):
        return pa.list_(inner[0], getattr(dtype, "list_size", -1))
    return VIEWS.get(dtype.id, dtype)


def _wider(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """The type that holds the values of both, with their meaning."""
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_dictionary(a) and pa.types.is_dictionary(b):
        indices, values = _wider(a.index_type, b.index_type), _wider(a.value_type, b.value_type)
        return values and pa.dictionary(indices, values, a.ordered and b.ordered)
    a, b = _plain(a), _plain(b)
    if _is_text(a) != _is_text(b):
        return None
    if pa.types.is_timestamp(a) and pa.types.is_timestamp(b) and a.tz and b.tz:
        b = pa.timestamp(b.unit, a.tz)  # Both hold instants, and writers spell UTC in many ways.
    try:
        both = [pa.schema({"column": a}), pa.schema({"column": b})]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _plain(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(dtype):
        return dtype.value_type
    return dtype.storage_type if getattr(dtype, "extension_name", "") in (JSON, UUID) else dtype


def _is_text(dtype: pa.DataType) -> bool:
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype)


def _metadata(
    fields: list[pa.Field], schemas: Sequence[pa.Schema], index: list[str]
) -> dict[bytes, Any] | None:
    """The first part's metadata that stays true, with pandas' account of the merged columns."""
    first = schemas[0].metadata or {}
    kept = {key: value for key, value in first.items() if key in _LASTING_KEYS}
    if _HUGGING_FACE in first:  # Its other entries, such as a fingerprint, describe the rows.
        features = json.loads(first[_HUGGING_FACE]).get("info", {}).get("features")
        kept[_HUGGING_FACE] = json.dumps({"info": {"features": features}})
    accounts = [(schema, about) for schema in schemas if (about := schema.pandas_metadata)]
    if not accounts:
        return kept or None
    types, described = {field.name: field.type for field in fields}, {}
    for schema, about in reversed(accounts):
        stored = dict(zip(schema.names, schema.types, strict=True))
        for column in about["columns"]:
            name = column.get("field_name", column["name"])
            if name in types and stored.get(name) == types[name]:
                described[name] = column
    # With such an entry, pandas goes by the column's Arrow type.
    unknown = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    columns = [described.get(name, {"name": name, "field_name": name} | unknown) for name in types]
    about = accounts[0][1] | {"columns": columns, "index_columns": index}
    return kept | {b"pandas": json.dumps(about)}
