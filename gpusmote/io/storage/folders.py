"""Lists the data files of a folder or a glob, and refuses a folder whose files are not its rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gpusmote.io.notices import Refusal
from gpusmote.io.storage.buckets import Place
from gpusmote.io.storage.names import named_format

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


def data_files(place: Place) -> Iterator[Place]:
    """A file itself, or the files below a folder in order of their paths."""
    if not place.is_dir():
        yield place
        return
    for child in _children(place):
        if not is_marker(child):
            yield from data_files(child)


def matching(place: Place, patterns: Sequence[str]) -> Iterator[Place]:
    """What a glob matches below a place. It has a pattern for each level, or ``**`` for any."""
    if not patterns or list(patterns) == ["**"]:
        yield place
    elif place.is_dir():
        pattern, rest = patterns[0], patterns[1:]
        if pattern == "**":
            yield from matching(place, rest)
            rest = patterns
        for child in _children(place):
            fits = child.is_dir() if pattern == "**" else fnmatchcase(child.name, pattern)
            if fits and (pattern.startswith((".", "_")) or not is_marker(child)):
                yield from matching(child, rest)


def is_marker(place: Place) -> bool:
    """Whether it is hidden, a marker or a checksum, whose names start with _ or a dot."""
    # Hadoop's connectors for S3 leave the first beside a folder, and a disk's root has the second.
    if place.name.endswith(("_$folder$", "lost+found")):
        return True
    if fnmatchcase(place.name, ".gpusmote-*part[s-]*"):  # A run keeps new parts under this name.
        raise Refusal(
            f"{place.parent} is half written. Run the command that wrote it again, with "
            "--overwrite."
        )
    if not place.name.startswith((".", "_")) or "=" in place.name:
        return False
    if place.name.startswith("_") and named_format(place):
        raise Refusal(
            f"{place} is named like data, but its _ marks a file to leave out. Rename it to "
            "have its rows read, or move it out of the folder."
        )
    return True


def refuse_inside_table(folders: Sequence[Place]) -> None:
    """Refuse folders that are part of a table. What may not be listed cannot be checked."""
    real = [folder.resolve() for folder in dict.fromkeys(folders)]
    for folder in dict.fromkeys(above for place in real for above in (place, *place.parents)):
        _refuse_table_format(folder, entries_of(folder))


def entries_of(folder: Place, prefix: str = "") -> list[Place]:
    """Those with that prefix, or none in a folder that the user may use but not list."""
    with contextlib.suppress(OSError, Refusal):
        return [entry for entry in folder.iterdir() if entry.name.startswith(prefix)]
    return []


def _children(folder: Place) -> list[Place]:
    children: list[Place] = sorted(folder.iterdir(), key=lambda child: child.name)
    _refuse_table_format(folder, children)
    return children


def _refuse_table_format(folder: Place, children: list[Place]) -> None:
    for name, pattern in _TABLE_FORMATS.items():
        outer, _, inner = pattern.partition("/")
        found = [child for child in children if fnmatchcase(child.name, outer)]
        if inner:
            below = [entry for child in found if child.is_dir() for entry in child.iterdir()]
            found = [entry for entry in below if fnmatchcase(entry.name, inner)]
        if found:
            raise Refusal(
                f"{folder} is {name}, whose files may hold deleted or uncommitted rows. Export "
                "its current rows to a Parquet file, and resample that."
            )
