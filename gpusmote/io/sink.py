"""What the commands ask of an output file, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod

import pyarrow as pa

from gpusmote.io.source import Source

#: The columns that ``--provenance`` adds, in the order of :class:`gpusmote.Provenance`.
PROVENANCE = pa.schema(
    {
        "gpusmote_seed": pa.int64(),
        "gpusmote_neighbor": pa.int64(),
        "gpusmote_step": pa.float64(),
        "gpusmote_synthetic": pa.bool_(),
    }
)


class Sink(ABC):
    """Takes batches of rows. Making one claims its files, so a clash is found before any work."""

    #: "parquet", "arrow", "npy" or "csv". CSV takes a CSV file's cells as they were stored.
    format: str

    @abstractmethod
    def start(self, source: Source, schema: pa.Schema) -> None:
        """Get ready for batches of that schema, or refuse it."""

    @abstractmethod
    def write(self, table: pa.Table) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Called after the last batch."""

    def close(self) -> None:  # noqa: B027
        """Called last, after a failure too."""
