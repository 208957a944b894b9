"""What a name on the command line stands for: a place, and a format."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from gpusmote.io.notices import Refusal, without_secrets
from gpusmote.io.storage.buckets import BucketPath, Place

FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".csv.gz": "csv",
    ".tsv.gz": "tsv",
    ".npy": "npy",
}
CSV = ("csv", "tsv")


def place_of(name: str) -> Place:
    """A path or a URL. A dash means a stream to other programs, and is refused."""
    if name in ("-", ""):
        raise Refusal(
            f"{name!r} is not a file's name, and standard input and output are not supported; "
            "name a file"
        )
    if not (url := re.fullmatch(r"([A-Za-z][\w+.-]+)://(.*)", name, re.S)):
        return Path(name)
    scheme, path = url[1].lower(), url[2]
    if scheme == "file" and path.startswith(("/", "localhost/")):
        return Path(unquote(path.removeprefix("localhost")))
    if scheme not in ("s3", "s3a"):
        raise Refusal(f"{name}: the URLs that are supported are s3://BUCKET/KEY and file:///PATH")
    if without_secrets(name) != name:
        raise Refusal(
            f"{name} holds credentials or settings. Leave them out, and set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        )
    if not re.fullmatch(r"\w[\w.-]*", path.partition("/")[0]):
        raise Refusal(f"{name} does not start with a bucket's name, as s3://BUCKET/KEY does")
    return BucketPath.connect(path)


def named_format(place: Place) -> str | None:
    """The format that the extension gives."""
    name = place.name.lower()
    return next((kind for ending, kind in FORMATS.items() if name.endswith(ending)), None)


def file_format(place: Place, given: str | None) -> str:
    """The format that the extension gives, or else the one that ``--format`` gave."""
    if kind := named_format(place) or given:
        return kind
    raise Refusal(
        f"{place} must be a folder or end in one of {', '.join(FORMATS)}; or pass --format"
    )


def is_folder(name: str, place: Place, given: str | None) -> bool:
    """Whether an output is a folder of parts. A new name with no extension or format is one."""
    if name.endswith(("/", os.sep)) or place.is_dir():
        return True
    return not (given or Path(place.name).suffix or place.exists())
