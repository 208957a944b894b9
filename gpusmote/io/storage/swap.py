"""Makes several changes to files or objects, and takes them all back if one fails.

No file system or store can change two names at once. So whatever a name is to hold, and a copy of
what it holds now, already wait under hidden names. Each step, forward or back, is then one rename
on a disk, or one copy inside a store.
"""

from __future__ import annotations

import contextlib
import errno
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpusmote.io.notices import Refusal, cause_of
from gpusmote.io.storage.buckets import BucketPath, Place

#: How a disk fails, how a store does, and how a copy that passes through memory does.
FAILURES = OSError, Refusal, MemoryError


class Change(NamedTuple):
    """A name, what it is to hold, and a copy of what it holds now. None stands for nothing."""

    place: Place
    new: Place | None
    old: Place | None


class NotPutBack(Refusal):
    """A change failed, and so did taking the others back. The older copies must be kept."""


def swap(changes: Sequence[Change]) -> None:
    """Make the changes in order. The caller holds signals back."""
    begun: list[Change] = []
    try:
        for change in changes:
            before = version_of(change.place)
            begun.append(change)
            _set(change.place, change.new)
    except FAILURES as error:
        cause = f"cannot write {change.place}: {cause_of(error)}"
        with contextlib.suppress(*FAILURES):  # A step that fails may have taken effect.
            if change in begun and version_of(change.place) == before:
                begun.pop()
        _discard([change.new for change in changes])  # A full store then has room again.
        with contextlib.suppress(*FAILURES):
            while begun:
                _set(begun[-1].place, begun[-1].old)
                begun.pop()
        if not begun:
            raise Refusal(cause) from error
        # A missing output does less harm than a new one beside an old one.
        _discard([change.place for change in begun])
        raise NotPutBack(cause) from error


def version_of(place: Place) -> tuple[int, ...] | None:
    """A value that changes when the file does. None if there is no file."""
    if isinstance(place, BucketPath):
        now = place.resolve()
        return (now.info.size, now.info.mtime_ns) if now.is_file() else None
    if not place.exists():
        return None
    status = place.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def remove(place: Place) -> None:
    """Delete a file or a whole folder, if it exists."""
    if isinstance(place, BucketPath):
        place.remove()
    elif place.is_dir():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)


def _discard(places: Sequence[Place | None]) -> None:
    for place in filter(None, places):
        with contextlib.suppress(*FAILURES):
            remove(place)


def _set(place: Place, source: Any) -> None:
    if source is None:
        remove(place)
    elif isinstance(place, Path):
        _rename(source, place)
    else:
        source.copy_to(place)


def _rename(source: Path, place: Path) -> None:
    try:
        source.replace(place)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        shutil.copyfile(source, place)  # A file that is a mount point can only be written into.
