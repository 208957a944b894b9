"""Recognises ids by a column's name. A value between two ids is another thing's id, or no id."""

from __future__ import annotations

import pyarrow as pa

from gpusmote.containers.id_names import is_id_name


def is_id(name: str, dtype: pa.DataType) -> bool:
    return not pa.types.is_boolean(dtype) and is_id_name(name, pa.types.is_integer(dtype))
