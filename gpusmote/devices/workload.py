"""Estimates how long a job on host data takes on the CPU and on a GPU, for ``device="auto"``.

Only the work in which the two differ counts. The figures are fitted to the benchmark's times, and
an error in them costs only time, near the size at which both devices are level.
"""

from __future__ import annotations

from typing import NamedTuple

_PAIR_TERMS = 16  # Setting up a pair takes as long as adding this many terms.
# Trees and pruning leave a query about this many rows to measure, times two for each column.
_NEAR_ROWS = 256
# One CPU thread does this many multiply-adds of a search in a second, and spends this on a query.
_CPU_TERMS, _CPU_QUERY_SECONDS = 6e10, 2e-6
# A new row costs a thread the first time for its draw, and the second for each of its bytes.
_CPU_ROW_SECONDS, _CPU_BYTE_SECONDS = 5e-8, 8e-10
_THREAD_GAIN = 0.5  # Threads share Python's lock, so their gain is their number to this power.

_GPU_CALL_SECONDS = 1.5e-3
_GPU_TERMS = 2e12  # This is meant to hold for a small card.
_BUS_BYTES = 5e9
# A GPU scans a search of up to this many terms, with a few kernels. A larger one needs many more.
SCANNED_TERMS = 3e8
_SCAN_COMPILE_SECONDS, _ENGINE_COMPILE_SECONDS = 1.0, 3.0


class Workload(NamedTuple):
    """The size of a search, and of the rows that are made from it."""

    queries: int
    #: The sizes of all queries' pools, added up.
    pairs: int
    #: The numbers in a row, and its size.
    width: int
    row_bytes: int
    #: The rows that a GPU would be sent.
    rows: int
    new_rows: int = 0

    @property
    def _terms(self) -> float:
        measured = min(self.pairs, self.queries * _NEAR_ROWS * 2.0 ** min(self.width, 32))
        return measured * (self.width + _PAIR_TERMS)

    def compile_seconds(self) -> float:
        """The time to compile the kernels for such a job, if CuPy's cache has none of them."""
        is_scanned = self.pairs * (self.width + _PAIR_TERMS) <= SCANNED_TERMS
        return _SCAN_COMPILE_SECONDS if is_scanned else _ENGINE_COMPILE_SECONDS

    def cpu_seconds(self, threads: int) -> float:
        search = self._terms / _CPU_TERMS + self.queries * _CPU_QUERY_SECONDS
        making = self.new_rows * (_CPU_ROW_SECONDS + self.row_bytes * _CPU_BYTE_SECONDS)
        return (search + making) / threads**_THREAD_GAIN

    def gpu_seconds(self) -> float:
        moved = (self.rows + self.new_rows) * self.row_bytes
        return _GPU_CALL_SECONDS + self._terms / _GPU_TERMS + moved / _BUS_BYTES
