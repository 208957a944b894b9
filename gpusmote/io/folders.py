"""Lists the data files of a Parquet folder, and refuses a folder whose files are not its rows."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from gpusmote.io.console import Refusal

#: These formats keep deleted and uncommitted rows in their files, and only a log says which count.
#: Each is known by a pattern that matches below its root.
_TABLE_FORMATS = {
    "a Delta Lake table": "_delta_log",
    "an Apache Iceberg table": "metadata/[v0-9]*.metadata.json*",
    "an Apache Hudi table": ".hoodie",
    "an Apache Paimon table": "manifest/manifest-list-*",
    "a DuckLake table": "ducklake-*-*-*-*-*.parquet",
    "a Spark streaming table": "_spark_metadata",
}


def data_files(folder: Path) -> list[Path]:
    """The files below a folder, in order of their paths."""
    for parent in folder.resolve().parents:
        _refuse_table_format(parent)
    if files := sorted(_walk(folder)):
        return files
    raise Refusal(f"the folder {folder} has no Parquet files")


def _walk(folder: Path) -> Iterator[Path]:
    """Every file but markers and checksums, whose names start with _ or a dot."""
    _refuse_table_format(folder)
    for path in folder.iterdir():
        if not path.name.startswith((".", "_")) or "=" in path.name:
            yield from _walk(path) if path.is_dir() else [path]
        elif path.match("_*.parquet") or path.match("_*.pq"):
            raise Refusal(
                f"{path} is named like data, but its _ marks a file to leave out. Rename it to "
                "have its rows read, or move it out of the folder."
            )


def _refuse_table_format(folder: Path) -> None:
    for name, pattern in _TABLE_FORMATS.items():
        if any(folder.glob(pattern)):
            raise Refusal(
                f"{folder} is {name}, whose files may hold deleted or uncommitted rows. Export "
                "its current rows to a Parquet file, and resample that."
            )
