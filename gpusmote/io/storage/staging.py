"""The one way to publish: a run stages all its outputs, and then swaps them in together.

Until the swap, a failure or a signal changes nothing that a reader sees. During it, signals are
ignored, and a failure puts back what was there. Only SIGKILL, a power cut or the loss of the disk
or store can end it halfway. The hidden ``.gpusmote-*`` work folders then remain, and the next run
names them. So outputs belong together if none has such a folder beside it or in it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

from gpusmote.io.notices import Refusal, abandon, listed, stop_handlers
from gpusmote.io.storage.buckets import BucketPath, Place, upload
from gpusmote.io.storage.outputs import StagedOutput, clear, nearest_existing
from gpusmote.io.storage.swap import FAILURES, Change, NotPutBack, swap, version_of
from gpusmote.io.storage.versions import SUCCESS

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Staging:
    """The outputs of one run, none of which may be, hold or lie in one of the ``inputs``."""

    def __init__(self, inputs: Sequence[Place], overwrite: bool) -> None:
        self._inputs, self._overwrite = inputs, overwrite
        self._outputs: dict[Place, StagedOutput] = {}
        self._cleanup = contextlib.ExitStack()
        self._watched: dict[Path, object] = {}
        #: The caller's handlers of the requests to stop.
        self._handlers = stop_handlers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._clean_up()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:  # An output raises a Refusal.
            raise Refusal(
                f"cannot write a temporary copy in {tempfile.gettempdir()}: {error.strerror}; "
                "TMPDIR can name another folder"
            ) from error

    def scratch(self) -> Path:
        """A new private folder, which is removed when the run ends."""
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpusmote-")))

    def temporary_file(self) -> BinaryIO:
        """A new file with no name, which is gone once it is closed or the run ends."""
        return self._cleanup.enter_context(tempfile.TemporaryFile())

    def n_bytes(self) -> int:
        """How much has been written to the outputs."""
        files = [file for output in self._outputs.values() for file in output.files.values()]
        return sum(file.seek(0, os.SEEK_END) for file in files)

    def watch(self, files: Sequence[Place]) -> None:
        """Publish nothing if one of these changes, since they are read more than once."""
        self._watched = {file: version_of(file) for file in files if isinstance(file, Path)}
        for file in self._watched:  # A folder's files may be links to anywhere.
            if any(_is_within(file.resolve(), output) for output in self._outputs):
                raise Refusal(f"writing the output would change the input {file}; write elsewhere")

    def claim(self, path: Place, folder: bool = False) -> Place:
        """Check that ``path`` may be written, and return its real location."""
        real = path.resolve()
        for given in self._inputs:
            if _overlap(real, given.resolve()):
                raise Refusal(f"writing {path} would change the input {given}; write elsewhere")
        if real in self._outputs:
            raise Refusal(f"{path} is named as two outputs")
        if others := [other for other in self._outputs if _overlap(real, other)]:
            raise Refusal(f"one of the outputs {path} and {others[0]} would hold the other")
        if isinstance(real, BucketPath):
            _check_bucket(real)
        elif not (above := nearest_existing(real if real.is_dir() else real.parent)).is_dir():
            raise Refusal(f"{path} cannot be written, because {above} is not a folder")
        elif not os.access(above, os.W_OK):
            raise Refusal(f"the folder {above} is not writable")
        self._outputs[real] = StagedOutput(real, folder, self._cleanup)
        self._outputs[real].older(self._overwrite)
        return real

    def open(self, place: Place, part: str = "") -> BinaryIO:
        """The file of a claimed output, or a ``part`` of a claimed folder. Leave it open."""
        output, name = self._outputs[place], part or place.name
        file = self.temporary_file() if isinstance(place, BucketPath) else output.open_local(name)
        output.files[name] = file
        return file

    def publish(self) -> None:
        """Give all the outputs their names, or none. The first one claimed is last."""
        for path, version in self._watched.items():
            if version_of(path) != version:
                raise Refusal(f"{path} changed while it was being read")
        outputs = list(reversed(self._outputs.values()))
        last = outputs[-1]
        if len(outputs) == 1 and isinstance(last.place, BucketPath) and not last.is_folder:
            # A store shows an object only when it is whole, so a lone one needs no second copy.
            last.older(self._overwrite)
            self._on_stop(self._abandon)
            upload(last.files[last.place.name], last.place, when_sent=self._hold_signals)
        else:
            self._swap([change for output in outputs for change in output.stage(self._overwrite)])
        for output in outputs:
            for leftover in output.leftovers:
                clear(leftover)

    def _swap(self, changes: list[Change]) -> None:
        self._hold_signals()
        try:
            swap(sorted(changes, key=_turn))
        except NotPutBack as error:
            for output in self._outputs.values():
                output.keeps_work = True
            kept = listed(str(output.work) for output in self._outputs.values())
            raise Refusal(
                f"{str(error).rstrip('.')}. Putting the older outputs back failed too, so some may "
                f"be missing. They are kept in old/ in {kept}. Run again with --overwrite."
            ) from error

    def _on_stop(self, handler: Any) -> None:
        for number in self._handlers:
            signal.signal(number, handler)

    def _hold_signals(self) -> None:
        """From here to the end of the run, a request to stop is too late."""
        self._on_stop(signal.SIG_IGN)

    def _clean_up(self) -> None:
        self._hold_signals()
        with contextlib.suppress(*FAILURES):  # Closing flushes, which fails again on a full disk.
            self._cleanup.close()

    def _abandon(self, number: int, _: Any) -> None:
        self._clean_up()
        abandon(f"stopped by {signal.Signals(number).name}", 128 + number)


def _turn(change: Change) -> int:
    """Every folder loses its marker before any output changes, and gets one when all have."""
    if change.place.name != SUCCESS:
        return 1
    return 2 if change.new else 0


def _is_within(inner: Place, outer: Place) -> bool:
    return inner == outer or outer in inner.parents


def _overlap(a: Place, b: Place) -> bool:
    """Whether two real locations are one, or one holds the other."""
    if isinstance(a, Path) and isinstance(b, Path) and a.exists() and b.exists() and a.samefile(b):
        return True
    return _is_within(a, b) or _is_within(b, a)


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
