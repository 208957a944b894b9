"""Objects in S3, through Arrow's file system.

An input is read several times, so it is downloaded once. An output is uploaded once it is whole,
because Arrow cannot take back an upload: a stream that is closed, or only collected, is published.

Arrow tries a request three times, and a try ends after a minute's silence. It uploads in pieces of
10 MiB, and S3 allows 10,000 pieces, so an output of more than 100 GB must be a folder. An upload
that fails can leave unseen pieces, which a lifecycle rule for incomplete uploads removes.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gpusmote.io.notices import Refusal, abandon, cause_of, progress

_CHUNK_BYTES, _CONNECTIONS = 64 << 20, 4
_MOST_COPIED_BYTES = 5 << 30  # S3 copies no larger object in one request.
_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID")
_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
#: The setting that is most likely at fault, by the first pattern that a store's error matches.
_LIKELY_SETTINGS = {
    r"curlCode: (60|77)\b|certificate": "AWS_CA_BUNDLE, for the store's certificate",
    r"(?i)\bregion\b|redirect|status 301": "AWS_REGION, which must be the bucket's",
    "NETWORK_CONNECTION": "AWS_ENDPOINT_URL and AWS_REGION, and that the store can be reached",
    r"(?i)expired|invalid_?token": "AWS_SESSION_TOKEN, which may have expired",
    r"(?i)denied|signature|access_?key|status 40[13]": f"{_CREDENTIALS}, and their permissions",
    "NO_SUCH_BUCKET": "the bucket's name, and AWS_ENDPOINT_URL",
    "status 400": "AWS_REGION and AWS_SESSION_TOKEN",
}


@dataclass(frozen=True, order=True)
class BucketPath:
    """An object or a prefix, with the methods of ``pathlib.Path`` that the command uses."""

    #: The bucket and the key.
    path: PurePosixPath
    store: Any = field(compare=False)
    #: What the listing of its folder said of it, which saves a request.
    listed: Any = field(default=None, compare=False)

    @classmethod
    def connect(cls, path: str) -> BucketPath:
        """Not by ``FileSystem.from_uri``, which may ask Amazon for a private store's region."""
        from pyarrow import fs

        setting = os.environ.get
        store = fs.S3FileSystem(
            endpoint_override=setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL") or None,
            region=setting("AWS_REGION") or setting("AWS_DEFAULT_REGION") or None,
            tls_ca_file_path=setting("AWS_CA_BUNDLE") or None,
            connect_timeout=10,
            request_timeout=60,
            allow_delayed_open=True,  # A small object then takes one request.
        )
        return cls(PurePosixPath(path), store)

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def __truediv__(self, name: str) -> BucketPath:
        return BucketPath(self.path / name, self.store)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> BucketPath:
        return BucketPath(self.path.parent, self.store)

    @property
    def parents(self) -> list[BucketPath]:
        """The folders above it, of which the bucket is the last."""
        return [BucketPath(path, self.store) for path in self.path.parents[:-1]]

    @property
    def bucket(self) -> BucketPath:
        return BucketPath(PurePosixPath(self.path.parts[0]), self.store)

    def resolve(self) -> BucketPath:
        """The same place, of which nothing is remembered."""
        return BucketPath(self.path, self.store)

    @functools.cached_property
    def info(self) -> Any:
        with self.requests() as store:
            return self.listed or store.get_file_info(str(self.path))

    def is_file(self) -> bool:
        return self.info.is_file

    def is_dir(self) -> bool:
        return self.info.type.name == "Directory"

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> list[BucketPath]:
        from pyarrow import fs

        with self.requests() as store:
            found = store.get_file_info(fs.FileSelector(str(self.path), allow_not_found=True))
        return [BucketPath(PurePosixPath(info.path), store, info) for info in found]

    def copy_to(self, other: BucketPath) -> None:
        if self.info.size > _MOST_COPIED_BYTES:
            with tempfile.NamedTemporaryFile(prefix="gpusmote-") as file:
                download({self: Path(file.name)})
                upload(file, other)
            return
        with other.requests() as store:
            store.copy_file(str(self.path), str(other.path))

    def remove(self) -> None:
        """Delete an object or a whole folder, if it exists."""
        now = self.resolve()
        if now.exists():
            with self.requests() as store:
                (store.delete_dir if now.is_dir() else store.delete_file)(str(self.path))

    @contextlib.contextmanager
    def requests(self) -> Iterator[Any]:
        """Yields the store. A failure, which the library has already retried, names this place."""
        try:
            yield self.store
        except OSError as error:
            cause = " ".join(str(error).split())
            for secret in filter(None, map(os.environ.get, _SECRETS)):  # A server may echo them.
                cause = cause.replace(secret, "***")
            answer = cause.rpartition("AWS Error")[2]  # What precedes it holds the key.
            likely = [name for sign, name in _LIKELY_SETTINGS.items() if re.search(sign, answer)]
            advice = f". Check {likely[0]}." if likely else ""
            raise Refusal(f"{self}: {cause.rstrip('.')}{advice}") from None


Place = Path | BucketPath


def download(copies: dict[BucketPath, Path]) -> None:
    """Copy each object to its local file, several pieces at a time."""

    def copy_piece(source: BucketPath, start: int) -> int:
        with source.requests() as store, store.open_input_file(str(source.path)) as remote:
            piece = remote.read_at(_CHUNK_BYTES, start)
        with copies[source].open("r+b") as local:
            local.seek(start)
            return local.write(piece)

    def refuse_if_changed(source: BucketPath) -> None:
        before, after = source.info, source.resolve().info
        # A listing gives the time in milliseconds, and a request for one object in seconds.
        if before.size != after.size or abs(before.mtime_ns - after.mtime_ns) >= 10**9:
            raise Refusal(f"{source} changed while it was being read")

    for path in copies.values():
        path.touch()
    pieces = [(s, start) for s in copies for start in range(0, s.info.size, _CHUNK_BYTES)]
    total = sum(source.info.size for source in copies)
    with progress("downloading", total, "bytes") as count, ThreadPoolExecutor(_CONNECTIONS) as pool:
        for size in pool.map(lambda piece: copy_piece(*piece), pieces):
            count(size)
        list(pool.map(refuse_if_changed, copies))


def upload(file: IO[bytes], place: BucketPath, when_sent: Callable[[], None] | None = None) -> None:
    """Make an object of a whole file. ``when_sent`` is called just before the store shows it."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    with (
        progress("uploading", size, "bytes") as count,
        place.requests() as store,
        store.open_output_stream(str(place.path), compression=None) as stream,
    ):
        while piece := _read_piece(file):
            stream.write(piece)
            stream.flush()  # Otherwise the whole file queues up in memory.
            count(len(piece))
        if when_sent:
            when_sent()


def _read_piece(file: IO[bytes]) -> bytes:
    try:
        return file.read(_CHUNK_BYTES)
    except (OSError, MemoryError) as error:
        abandon(f"cannot read the output back from TMPDIR: {cause_of(error)}", 1)
