"""DuckDB, kept to the one file that it is asked to read."""

from __future__ import annotations

import functools
from typing import Any

import pyarrow as pa

#: No extension is fetched or loaded, and nothing is spilled into the working folder.
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}


@functools.cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config=_SETTINGS)


def connect() -> Any:
    """A connection for one thread."""
    connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def apply(function: str, values: Any, argument: str) -> Any:
    """``function(value, argument)`` for each of some Arrow values."""
    import duckdb

    call = duckdb.FunctionExpression(
        function, duckdb.ColumnExpression("v"), duckdb.ConstantExpression(argument)
    )
    with connect() as connection:
        return connection.from_arrow(pa.table({"v": values})).select(call).to_arrow_table()[0]
