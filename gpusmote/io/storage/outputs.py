"""One output, from its first byte until it is ready to be swapped in.

On Linux a file has no name while it is written, so even SIGKILL leaves nothing. Once it is whole,
it goes to ``new/`` in a hidden work folder, and a copy of what it replaces goes to ``old/``. Where
files must have names, as on NFS, it is written in ``new/`` from the start.

The work folder lies beside a file, and beside a local folder that does not exist yet, which then
appears whole. Any other folder has it inside, and its parts are swapped one by one: the folder may
be a mount point, or in a bucket, and neither can be renamed.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.storage.buckets import BucketPath, Place, upload
from gpusmote.io.storage.folders import entries_of
from gpusmote.io.storage.swap import FAILURES, Change, remove
from gpusmote.io.storage.versions import SUCCESS, with_version

_SEND_BYTES = 16 << 20
_HIDDEN = ".gpusmote-"
#: What a folder may hold, if it is to be replaced: the files that a run of this command leaves.
_OURS = re.compile(rf"part-.*\.(parquet|arrow|[ct]sv(\.(gz|bz2|zst|lz4))?)|{SUCCESS}")


class StagedOutput:
    """A file or a folder of parts. ``cleanup`` removes what it makes, and must ignore failures."""

    def __init__(self, place: Place, is_folder: bool, cleanup: contextlib.ExitStack) -> None:
        self.place, self.is_folder, self._cleanup = place, is_folder, cleanup
        #: By the name that each is to have.
        self.files: dict[str, BinaryIO] = {}
        #: Whether the work folder outlasts the run, since it has the only copy of an older output.
        self.keeps_work = False
        self._by_parts = is_folder and (isinstance(place, BucketPath) or place.is_dir())
        self._home = place if self._by_parts else place.parent
        # A checksum says whose work folder it is, since the name itself could be too long.
        own = f"{_HIDDEN}{zlib.crc32(os.fsencode(place.name)):08x}-"
        # `folders.is_marker` knows by this word that a local folder may be half written.
        prefix = f"{_HIDDEN}parts-" if self._by_parts and isinstance(place, Path) else own
        self.work: Any = self._home / f"{prefix}{secrets.token_hex(6)}"
        #: The work folders of earlier runs.
        self.leftovers = [found for above in place.parents[:1] for found in entries_of(above, own)]
        self.leftovers += entries_of(place, _HIDDEN) if is_folder else []
        if self.leftovers:
            say(
                f"warning: an unfinished run left {listed(map(str, self.leftovers))}, so {place} "
                "may be incomplete, or not belong with the other outputs. Anything that was "
                "replaced is in old/ there. Finishing this run, with --overwrite, clears that up."
            )

    def older(self, overwrite: bool) -> list[Place]:
        """The files that the output replaces. Raises unless it may."""
        place = self.place.resolve()
        if not place.exists():
            return []
        if not (place.is_dir() if self.is_folder else place.is_file()):
            kind = "folder" if self.is_folder else "plain file"
            raise Refusal(f"{place} exists and is not a {kind}")
        found: list[Place] = [place]
        if self.is_folder:  # The root of a disk has lost+found.
            found = [p for p in place.iterdir() if not p.name.startswith((_HIDDEN, "lost+found"))]
            if not all(p.is_file() and _OURS.fullmatch(p.name) for p in found):
                raise Refusal(f"{place} holds more than part-* files, so it is never replaced")
        if found and not overwrite:
            raise Refusal(
                f"the output {place} exists; name a new one, or pass --overwrite to replace it"
            )
        return found

    def open_local(self, name: str) -> BinaryIO:
        """A new file on the output's own disk."""
        assert isinstance(self._home, Path)
        with _writing(self.place):
            try:
                os.stat("/proc/self/fd")  # The file gets its name through this folder.
                flags = os.O_TMPFILE | os.O_WRONLY
                target: Any = os.open(nearest_existing(self._home), flags, 0o666)
            except (AttributeError, OSError):
                self._make_work()
                target = self.work / "new" / name
            file = io.BufferedWriter(_DiskFile(target, self.place))
        return self._cleanup.enter_context(file)

    def stage(self, overwrite: bool) -> list[Change]:
        """Fill the work folder, which changes nothing that a reader sees. Returns the swap."""
        older, files = self.older(overwrite), self.files
        if self._by_parts and isinstance(self.place, BucketPath):
            files = with_version(files) | {SUCCESS: io.BytesIO()}
        with _writing(self.place):
            self._make_work()
            new = {name: self._put(file, name) for name, file in files.items()}
            old = {place.name: self._keep(place) for place in older}
        if self.is_folder and not self._by_parts:
            return [Change(self.place, self.work / "new", None)]
        marker = old.pop(SUCCESS, None) if self.is_folder else None
        unmarked = [Change(self._home / SUCCESS, None, marker)] if marker else []
        # The new parts come before the older ones go, so a bucket always has one whole version.
        names = new | old
        return unmarked + [Change(self._home / n, new.get(n), old.get(n)) for n in names]

    def _make_work(self) -> None:
        if isinstance(self.work, BucketPath):
            self._cleanup.callback(self._remove_work)
        elif not self.work.exists():
            for above in reversed([p for p in self.work.parents if not p.exists()]):
                above.mkdir(exist_ok=True)
                self._cleanup.callback(above.rmdir)  # This fails, unseen, if it holds an output.
            self._cleanup.callback(self._remove_work)
            self.work.mkdir(0o700)
            (self.work / "new").mkdir()
            (self.work / "old").mkdir()

    def _remove_work(self) -> None:
        if not self.keeps_work:
            clear(self.work)

    def _put(self, file: BinaryIO, name: str) -> Place:
        """Give a whole file its name in the work folder, and the mode of the one it replaces."""
        staged = self.work / "new" / name
        if isinstance(staged, BucketPath):
            upload(file, staged)
            return staged
        file.flush()
        os.fsync(number := file.fileno())
        if not staged.exists():  # A directory descriptor makes Python follow the link in /proc.
            os.link(f"/proc/self/fd/{number}", staged, src_dir_fd=number)
        file.close()
        if not self.is_folder and isinstance(self.place, Path) and self.place.exists():
            shutil.copymode(self.place, staged)
        return staged

    def _keep(self, older: Place) -> Place:
        kept = self.work / "old" / older.name
        if isinstance(older, BucketPath):
            older.copy_to(kept)
            return kept
        try:
            os.link(older, kept)
        except OSError:  # Some file systems have no hard links.
            shutil.copy2(older, kept)
        return kept


class _DiskFile(io.FileIO):
    """Sends what is written on to the disk as it goes, so that the last fsync has little to do."""

    def __init__(self, target: int | Path, output: Place) -> None:
        super().__init__(target, "xb")
        self._output, self._sent = output, 0

    def write(self, data: Any) -> int:
        with _writing(self._output):
            count = super().write(data)
        if hasattr(os, "posix_fadvise") and (fresh := self.tell() - self._sent) >= _SEND_BYTES:
            os.posix_fadvise(self.fileno(), self._sent, fresh, os.POSIX_FADV_DONTNEED)
            self._sent += fresh
        return count


@contextlib.contextmanager
def _writing(output: Place) -> Iterator[None]:
    """A disk's error names no file, or a hidden one. This names the output."""
    try:
        yield
    except OSError as error:
        raise Refusal(f"cannot write {output}: {error.strerror or error}") from error


def nearest_existing(path: Path) -> Path:
    """The path itself, or the deepest of its parents that exists."""
    return next(each for each in (path, *path.parents) if each.exists())


def clear(work: Place) -> None:
    """Remove a work folder. The outputs do not depend on that, so a failure is only a warning."""
    try:
        remove(work)
    except FAILURES:
        say(f"warning: {work} could not be removed")
