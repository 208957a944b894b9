"""Output that appears whole or not at all.

On Linux a file has no name while it is written, so even SIGKILL leaves nothing. Where the file
system cannot do that, it has a hidden name. Once all files are on the disk, they are renamed.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import secrets
import shutil
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

from gpusmote.io.console import Refusal

_SEND_BYTES = 16 << 20
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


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

    def __init__(self, inputs: Sequence[Path], overwrite: bool) -> None:
        self._inputs, self._overwrite = inputs, overwrite
        #: By output: each file, its name if the output is a folder, and its hidden path if any.
        self._files: dict[Path, list[tuple[BinaryIO, str, Path | None]]] = {}
        self._cleanup = contextlib.ExitStack()
        self._watched: dict[Path, tuple[int, int, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with contextlib.suppress(OSError):  # closing flushes, which fails again on a full disk
            self._cleanup.close()
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise Refusal(f"cannot write {next(iter(self._files))}: {error.strerror}") from error

    def watch(self, files: Sequence[Path]) -> None:
        """Publish nothing if one of these changes, since they are read more than once."""
        self._watched = {file: _version(file) for file in files}
        for file in files:  # a folder's files may be links to anywhere
            if any(file.resolve().is_relative_to(output) for output in self._files):
                raise Refusal(f"writing the output would change the input {file}; write elsewhere")

    def claim(self, path: Path, folder: bool = False) -> Path:
        """Check that ``path`` may be written, and return its real location."""
        real = path.resolve()
        for given in self._inputs:
            source = given.resolve()
            nested = real.is_relative_to(source) or source.is_relative_to(real)
            if nested or (real.exists() and real.samefile(source)):
                raise Refusal(f"writing {path} would change the input {given}; write elsewhere")
        if real in self._files:
            raise Refusal(f"{path} is named as two outputs")
        if not real.parent.is_dir():
            raise Refusal(f"the folder {path.parent} does not exist")
        if not os.access(real.parent, os.W_OK):
            raise Refusal(f"the folder {real.parent} is not writable")
        self._check_replaceable(real, folder)
        self._files[real] = []
        return real

    def _check_replaceable(self, path: Path, folder: bool) -> None:
        if not path.exists():
            return
        if not (path.is_dir() if folder else path.is_file()):
            raise Refusal(f"{path} exists and is not a {'folder' if folder else 'plain file'}")
        inside = list(path.iterdir()) if folder else [path]
        if folder and not all(p.is_file() and p.match("part-*.parquet") for p in inside):
            raise Refusal(f"{path} holds more than part-*.parquet files, so it is never replaced")
        if inside and not self._overwrite:
            raise Refusal(f"{path} exists; pass --overwrite to replace it")

    def open(self, output: Path, part: str = "") -> BinaryIO:
        """The file of a claimed output, or a ``part`` of a claimed folder. Leave it open."""
        hidden = None
        try:
            descriptor = _open_unnamed(output.parent)
        except (AttributeError, OSError):
            hidden = self._hidden(output)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            private = output.is_file()  # until it gets the mode of the file that it replaces
            descriptor = os.open(hidden, flags, 0o600 if private else 0o666)
        file = self._cleanup.enter_context(_Output(io.FileIO(descriptor, "wb")))
        self._files[output].append((file, part, hidden))
        return file

    def _hidden(self, output: Path) -> Path:
        path = output.with_name(f".gpusmote-{secrets.token_hex(8)}.partial")
        self._cleanup.callback(_remove, path)
        return path

    def publish(self) -> None:
        """Give the outputs their names, the first one claimed last."""
        for path, version in self._watched.items():
            if _version(path) != version:
                raise Refusal(f"{path} changed while it was being read")
        for files in self._files.values():
            for file, _, _ in files:
                file.flush()
                os.fsync(file.fileno())
        with _uninterrupted():
            ready = {output: self._assemble(output) for output in reversed(self._files)}
            for output, staged in ready.items():
                if output.is_dir():
                    _exchange(staged, output)
                else:
                    staged.replace(output)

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


def _exchange(new: Path, old: Path) -> None:
    """Swap two folders, by way of a third name."""
    aside = old.rename(new.with_suffix(".old"))
    try:
        new.rename(old)
    except OSError:
        aside.rename(old)
        raise
    aside.rename(new)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore requests to stop, which come too late once renaming has begun."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # only the main thread is ever interrupted
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield
