"""Replaces a folder in a bucket, which has no renaming, so that one whole version always exists.

Each part's name says which version it belongs to and how many parts that has. So new parts never
overwrite older ones, and a listing shows whether a folder holds exactly one whole version.
"""

from __future__ import annotations

import contextlib
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from gpusmote.io.notices import Refusal
from gpusmote.io.storage.buckets import BucketPath, Place, upload

#: A folder in a bucket is complete if it holds this empty object, as in Spark and Hadoop.
SUCCESS = "_SUCCESS"
_PART = re.compile(r"part-\d+(?:-of-(?P<count>\d+)-(?P<version>[0-9a-f]{12}))?\..+")


class FolderUpload:
    """Call :meth:`send`, and then :meth:`finish`. Between the two, both versions are whole."""

    def __init__(self, folder: BucketPath) -> None:
        self._folder, self._version = folder, secrets.token_hex(6)
        found = folder.iterdir()
        self._older = [place for place in found if place.name != SUCCESS]
        self._was_marked = len(self._older) < len(found)
        self._can_undo = True

    def send(self, parts: Sequence[tuple[str, BinaryIO]]) -> None:
        """The marker goes first, since other readers would take it to cover both versions."""
        if self._was_marked:
            (self._folder / SUCCESS).unlink()
        for name, file in parts:
            stem, extension = name.split(".", 1)
            upload(file, self._folder / f"{stem}-of-{len(parts):05}-{self._version}.{extension}")

    def undo(self) -> None:
        """Unless :meth:`finish` has begun, restore the folder as far as the store allows."""
        if not self._can_undo:
            return
        with contextlib.suppress(Refusal):
            for place in self._folder.iterdir():
                if self._version in place.name:
                    place.unlink()
            if self._was_marked:
                self._mark()

    def finish(self) -> None:
        self._can_undo = False
        try:
            for place in self._older:
                place.unlink()
            self._mark()
        except Refusal as error:
            raise Refusal(
                f"the new parts, {self._folder}/*-{self._version}.*, are whole, but the folder "
                f"is unfinished; run again with --overwrite. {error}"
            ) from None

    def _mark(self) -> None:
        with (self._folder / SUCCESS).requests() as store:
            store.open_output_stream(str(self._folder.path / SUCCESS)).close()


class ObjectUpload:
    """The same for one object. Until :meth:`finish`, the store keeps a copy of any older one."""

    def __init__(self, place: BucketPath) -> None:
        self._place, self._is_sent = place, False
        self._older: BucketPath | None = None

    def send(self, parts: Sequence[tuple[str, BinaryIO]]) -> None:
        if self._place.resolve().exists():
            older = self._place.parent / f".gpusmote-{secrets.token_hex(8)}.old"
            self._place.copy_to(older)
            self._older = older
        upload(parts[0][1], self._place)
        self._is_sent = True

    def undo(self) -> None:
        with contextlib.suppress(Refusal):
            if self._is_sent and self._older:
                self._older.copy_to(self._place)
            elif self._is_sent:
                self._place.unlink()
            self.finish()

    def finish(self) -> None:
        older, self._older, self._is_sent = self._older, None, False
        if older:
            with contextlib.suppress(Refusal):  # The outputs are whole, and readers skip the copy.
                older.unlink()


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
