"""Names the parts of a folder in a bucket, where they appear one by one.

Each part's name says which version it belongs to and how many parts that has. So new parts never
overwrite older ones, and a listing shows whether a folder holds exactly one whole version.
"""

from __future__ import annotations

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO

from gpusmote.io.notices import Refusal
from gpusmote.io.storage.buckets import Place

#: A folder in a bucket is complete if it holds this empty object, as in Spark and Hadoop.
SUCCESS = "_SUCCESS"
_PART = re.compile(r"part-\d+(?:-of-(?P<count>\d+)-(?P<version>[0-9a-f]{12}))?\..+")


def with_version(parts: dict[str, BinaryIO]) -> dict[str, BinaryIO]:
    """The same parts, under names such as ``part-00000-of-00003-5f2c9a41d07e.parquet``."""
    version = f"-of-{len(parts):05}-{secrets.token_hex(6)}"
    return {name.replace(".", f"{version}.", 1): file for name, file in parts.items()}


def refuse_unfinished(files: Iterable[Place]) -> None:
    """Refuse the files that a folder or a glob gave, if some are not of one whole version."""
    folders: dict[Place, list[re.Match[str]]] = defaultdict(list)
    for file in files:
        if part := _PART.fullmatch(file.name):
            folders[file.parent].append(part)
    for folder, parts in folders.items():
        versions = [part["version"] for part in parts]
        counts = {part["version"]: int(part["count"]) for part in parts if part["version"]}
        whole = [version for version, count in counts.items() if versions.count(version) == count]
        if counts and not (whole and len(set(versions)) == 1):
            patterns = " or ".join(f"'{folder}/*-{version}.*'" for version in whole)
            advice = f", or read one whole version as {patterns}" if whole else ""
            raise Refusal(
                f"{folder} is half written, so rows would be missing or read twice. Run the "
                f"command that wrote it again, with --overwrite{advice}."
            )
