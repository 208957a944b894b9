"""What a name on the command line stands for: a place, and a format."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from gpusmote.io.notices import Refusal, without_secrets
from gpusmote.io.storage import foreign
from gpusmote.io.storage.buckets import BucketPath, Place

FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".npy": "npy",
}
CSV = ("csv", "tsv")
#: The extensions that may follow a CSV file's, and pyarrow's name for each codec.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
#: What to do with a URL of another service, by a pattern for its scheme.
_OTHER_SERVICES = {
    "gs|gcs": "Copy it with `gcloud storage cp`, or write s3:// with an HMAC key and "
    "AWS_ENDPOINT_URL=https://storage.googleapis.com",
    "az|azure|abfss?|wasbs?": "Copy it with `azcopy copy`, or mount its container with blobfuse2",
    "https?": "Download it with `curl -LO`. For an object in a bucket, write s3://BUCKET/KEY",
}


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
        ways = [way for schemes, way in _OTHER_SERVICES.items() if re.fullmatch(schemes, scheme)]
        raise Refusal(
            f"{name} is neither s3://BUCKET/KEY nor file:///PATH, the URLs that are supported. "
            f"{ways[0] if ways else 'Use a local file'}."
        )
    if without_secrets(name) != name:
        raise Refusal(
            f"{name} holds credentials or settings. Leave them out, and set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        )
    if not re.fullmatch(r"\w[\w.-]*", path.partition("/")[0]):
        raise Refusal(f"{name} does not start with a bucket's name, as s3://BUCKET/KEY does")
    return BucketPath.connect(path)


def compression_of(name: str) -> str | None:
    return COMPRESSIONS.get(Path(name).suffix.lower())


def named_format(place: Place) -> str | None:
    """The format that the extension gives."""
    name = Path(place.name.lower())
    if name.suffix not in COMPRESSIONS:
        return FORMATS.get(name.suffix)
    kind = FORMATS.get(Path(name.stem).suffix)
    return kind if kind in CSV else None


def file_format(place: Place, given: str | None, default: str | None = None) -> str:
    """The format that the extension gives, or else the one that ``--format`` gave."""
    if kind := named_format(place) or given:
        return kind
    foreign.refuse_by_name(str(place))
    if default:
        return default
    if isinstance(place, Path) and place.is_file():
        with place.open(encoding="latin-1") as file:
            foreign.refuse_by_start(str(place), file.read(1 << 16))
    raise Refusal(
        f"{place} must be a folder or end in one of {', '.join(FORMATS)}; or pass --format"
    )


def is_folder(name: str, place: Place, given: str | None) -> bool:
    """Whether an output is a folder of parts. A new name with no extension or format is one."""
    if name.endswith(("/", os.sep)) or place.is_dir():
        return True
    return not (given or Path(place.name).suffix or place.exists())
