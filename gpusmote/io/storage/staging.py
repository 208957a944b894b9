"""Output that appears whole or not at all.

On Linux a file has no name while it is written, so even SIGKILL leaves nothing. Where the file
system cannot do that, it has a hidden name. Once all files are on the disk, they are renamed.
An output in a bucket waits in the temporary folder, and is uploaded in place of the renaming.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

from gpusmote.io.notices import Refusal, abandon
from gpusmote.io.storage.buckets import BucketPath, Place, upload
from gpusmote.io.storage.versions import SUCCESS, FolderUpload, ObjectUpload

_SEND_BYTES = 16 << 20
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
#: What a folder may hold, if it is to be replaced: the files that a run of this command leaves.
_OURS = re.compile(
    rf"(\.gpusmote-\w+-)?part-.*\.(parquet|arrow|[ct]sv(\.(gz|bz2|zst|lz4))?)|{SUCCESS}"
)


class _Output(io.BufferedWriter):
    """Sends what is written on to the disk as it goes, so that the last fsync has little to do."""

    _sent = 0

    def write(self, data: Any) -> int:
        count = super().write(data)
        if hasattr(os, "posix_fadvise") and (fresh := self.tell() - self._sent) >= _SEND_BYTES:
            os.posix_fadvise(self.fileno(), self._sent, fresh, os.POSIX_FADV_DONTNEED)
            self._sent += fresh
        return count


class Staging:
    """The outputs of one run, none of which may be, hold or lie in one of the ``inputs``."""

    def __init__(self, inputs: Sequence[Place], overwrite: bool) -> None:
        self._inputs, self._overwrite = inputs, overwrite
        #: By output: each file, its name if the output is a folder, and its hidden path if any.
        self._files: dict[Place, list[tuple[BinaryIO, str, Path | None]]] = {}
        self._cleanup = contextlib.ExitStack()
        self._watched: dict[Path, tuple[int, int, int]] = {}
        self._uses_tmpdir = False
        self._uploads: list[FolderUpload | ObjectUpload] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with contextlib.suppress(OSError):  # closing flushes, which fails again on a full disk
            self._cleanup.close()
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            cause = f"cannot write {next(iter(self._files))}: {error.strerror}"
            if self._uses_tmpdir:
                cause += f". Copies are kept in {tempfile.gettempdir()}; TMPDIR can name another."
            raise Refusal(cause) from error

    def scratch(self) -> Path:
        """A new private folder, which is removed when the run ends."""
        self._uses_tmpdir = True
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpusmote-")))

    def temporary_file(self) -> BinaryIO:
        """A new file with no name, which is gone once it is closed or the run ends."""
        self._uses_tmpdir = True
        return self._cleanup.enter_context(tempfile.TemporaryFile())

    def n_bytes(self) -> int:
        """How much has been written to the outputs."""
        return sum(
            file.seek(0, os.SEEK_END) for files in self._files.values() for file, _, _ in files
        )

    def watch(self, files: Sequence[Place]) -> None:
        """Publish nothing if one of these changes, since they are read more than once."""
        self._watched = {file: _version(file) for file in files if isinstance(file, Path)}
        for file in self._watched:  # a folder's files may be links to anywhere
            if any(_is_within(file.resolve(), output) for output in self._files):
                raise Refusal(f"writing the output would change the input {file}; write elsewhere")

    def claim(self, path: Place, folder: bool = False) -> Place:
        """Check that ``path`` may be written, and return its real location."""
        real = path.resolve()
        for given in self._inputs:
            if _overlap(real, given.resolve()):
                raise Refusal(f"writing {path} would change the input {given}; write elsewhere")
        if real in self._files:
            raise Refusal(f"{path} is named as two outputs")
        if others := [other for other in self._files if _overlap(real, other)]:
            raise Refusal(f"one of the outputs {path} and {others[0]} would hold the other")
        if isinstance(real, BucketPath):
            _check_bucket(real)
        elif not (above := _nearest_above(real)).is_dir():
            raise Refusal(f"{path} cannot be written, because {above} is not a folder")
        elif not os.access(above, os.W_OK):
            raise Refusal(f"the folder {above} is not writable")
        self._check_replaceable(real, folder)
        self._files[real] = []
        return real

    def _check_replaceable(self, path: Place, folder: bool) -> None:
        if not path.exists():
            return
        if not (path.is_dir() if folder else path.is_file()):
            raise Refusal(f"{path} exists and is not a {'folder' if folder else 'plain file'}")
        inside: list[Place] = list(path.iterdir()) if folder else [path]
        if folder and not all(p.is_file() and _OURS.fullmatch(p.name) for p in inside):
            raise Refusal(f"{path} holds more than part-* files, so it is never replaced")
        if inside and not self._overwrite:
            raise Refusal(
                f"the output {path} exists; name a new one, or pass --overwrite to replace it"
            )

    def open(self, output: Place, part: str = "") -> BinaryIO:
        """The file of a claimed output, or a ``part`` of a claimed folder. Leave it open."""
        file: BinaryIO
        hidden = None
        if isinstance(output, BucketPath):
            file = self.temporary_file()
        else:
            try:
                descriptor = _open_unnamed(_nearest_above(output))
            except (AttributeError, OSError):
                hidden = self._hidden(output)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
                private = output.is_file()  # until it gets the mode of the file that it replaces
                descriptor = os.open(hidden, flags, 0o600 if private else 0o666)
            file = _Output(io.FileIO(descriptor, "wb"))
        self._cleanup.enter_context(file)
        self._files[output].append((file, part, hidden))
        return file

    def _hidden(self, output: Path) -> Path:
        path = _nearest_above(output) / f".gpusmote-{secrets.token_hex(8)}.partial"
        self._cleanup.callback(_remove, path)
        return path

    def publish(self) -> None:
        """Give all the outputs their names, or none. The first one claimed is last."""
        for path, version in self._watched.items():
            if _version(path) != version:
                raise Refusal(f"{path} changed while it was being read")
        local = [output for output in reversed(self._files) if isinstance(output, Path)]
        for output in local:
            for file, _, _ in self._files[output]:
                file.flush()
                os.fsync(file.fileno())
        with _on_stop(self._abandon):
            for place in reversed(self._files):
                if isinstance(place, BucketPath):
                    self._upload(place, is_last=not local and place == next(iter(self._files)))
        with _on_stop(signal.SIG_IGN):  # A request to stop is too late once renaming has begun.
            ready = {output: self._assemble(output) for output in local}
            with contextlib.ExitStack() as undo:
                for output, staged in ready.items():
                    _rename(staged, output, None if output == local[-1] else undo)
                undo.pop_all()
            with contextlib.ExitStack() as each:  # Each finishes, even if another cannot.
                for sent in self._uploads:
                    each.callback(sent.finish)

    def _upload(self, output: BucketPath, is_last: bool) -> None:
        """Unless it is the last step, an upload can be undone."""
        parts = [(part, file) for file, part, _ in self._files[output]]
        name, file = parts[0]
        self._check_replaceable(output.resolve(), folder=bool(name))
        if is_last and not name:
            upload(file, output)
            return
        self._uploads.append(sent := FolderUpload(output) if name else ObjectUpload(output))
        self._cleanup.callback(sent.undo)
        sent.send(parts)

    def _abandon(self, number: int, _: Any) -> None:
        """Stop in the middle of an upload."""
        with _on_stop(signal.SIG_IGN):
            try:
                self._cleanup.close()
            finally:
                abandon(f"stopped by {signal.Signals(number).name}", 128 + number)

    def _assemble(self, output: Path) -> Path:
        """The finished file or folder under a hidden name."""
        staged, folder = self._hidden(output), bool(self._files[output][0][1])
        self._check_replaceable(output, folder)
        if folder:
            staged.mkdir()
        for file, part, hidden in self._files[output]:
            if hidden:
                file.close()
                hidden.rename(staged / part)
            else:  # a directory descriptor makes Python call linkat, which follows the link
                number = file.fileno()
                os.link(f"/proc/self/fd/{number}", staged / part, src_dir_fd=number)
        if output.exists():
            shutil.copymode(output, staged)
        return staged


def _is_within(inner: Place, outer: Place) -> bool:
    return inner == outer or outer in inner.parents


def _overlap(a: Place, b: Place) -> bool:
    """Whether two real locations are one, or one holds the other."""
    is_link = isinstance(a, Path) and isinstance(b, Path) and a.exists() and a.samefile(b)
    return is_link or _is_within(a, b) or _is_within(b, a)


def _nearest_above(path: Path) -> Path:
    """The deepest of its parents that exists. The others are made when the output is published."""
    return next(parent for parent in path.parents if parent.exists())


def _check_bucket(place: BucketPath) -> None:
    """Find a mistyped bucket before the work. Some users may write to one but not ask about it."""
    try:
        exists = place.bucket.exists()
    except Refusal:
        return
    if not exists:
        raise Refusal(
            f"the bucket {place.bucket} does not exist; check its name, and AWS_ENDPOINT_URL"
        )


def _version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _open_unnamed(folder: Path) -> int:
    os.stat("/proc/self/fd")  # through which it gets its name
    return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _rename(staged: Path, output: Path, undo: contextlib.ExitStack | None) -> None:
    """Give an output its name. With ``undo``, what it replaces is kept, so that it can return."""
    output.parent.mkdir(parents=True, exist_ok=True)
    if output.is_dir() or (undo and output.exists()):
        _exchange(staged, output)
        if undo:
            undo.callback(_exchange, staged, output)
    else:
        staged.replace(output)
        if undo:
            undo.callback(output.rename, staged)


def _exchange(new: Path, old: Path) -> None:
    """Swap two folders or files, by way of a third name."""
    aside = old.rename(new.with_suffix(".old"))
    try:
        new.rename(old)
    except OSError:
        aside.rename(old)
        raise
    aside.rename(new)


@contextlib.contextmanager
def _on_stop(handler: Any) -> Iterator[None]:
    """Handle requests to stop in another way, for a while."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # only the main thread is ever interrupted
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
