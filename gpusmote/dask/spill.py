"""Parks rows on disk, as a cluster's workers do and Dask's local schedulers do not.

The output of a shuffle waits here, and so do the pieces of a large X that are being gathered.
Every group of classes needs a piece of every partition. Until the last partition has been read, all
of those pieces are waiting, and together they may be nearly all of X.
"""

from __future__ import annotations

import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any

import dask

from gpusmote.dask.pieces import join


class Spilled:
    """A piece in a file in Dask's ``temporary_directory``, which lasts as long as this object."""

    def __init__(self, piece: Any) -> None:
        folder = dask.config.get("temporary_directory", None)
        with tempfile.NamedTemporaryFile(prefix="gpusmote-", dir=folder, delete=False) as file:
            self._path = Path(file.name)
            weakref.finalize(self, self._path.unlink, missing_ok=True)
            pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)

    def load(self) -> Any:
        with self._path.open("rb") as file:
            return pickle.load(file)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process gets the piece itself, since it may not see the file.
        return pickle.loads, (self._path.read_bytes(),)


def join_spilled(*pieces: Any) -> Any:
    return join(*(piece.load() if isinstance(piece, Spilled) else piece for piece in pieces))
