"""Refuses, before any heavy work, a job whose shape or size cannot be served."""

from __future__ import annotations

from gpusmote.containers import RowSource, Table
from gpusmote.containers.arrays.dense import ArrayTable, ListTable
from gpusmote.devices.threads import host_memory
from gpusmote.errors import Either, Message, check_memory

MOST_ROWS = 2**31 - 2**12  # Kernels number the rows of a search in 32 bits.
_OR_BATCHES = Either(", or use batches(), which stores none")


def check_shapes(table: RowSource, target: Table, moves_rows: bool = False) -> None:
    """Raise unless X is a table of rows, and y has an entry for each.

    A series of vectors is such a table.
    A method that only ``moves_rows`` also takes a series, a list, or an array of texts or objects.
    """
    if len(table.shape) and not table.n_rows:
        raise ValueError(Message("{X} is empty: it has no rows."))
    if len(table.shape) == 1 and not moves_rows and table.schema.text and not table.schema.widths:
        raise ValueError(
            "X is one column of text, so it has no numbers to measure. Turn free text into "
            "numbers with a vectoriser, such as TfidfVectorizer. For categories, pass "
            f"{table.as_one_column} to SMOTEN."
        )
    if not table.shape or (len(table.shape) == 1 and not _is_one_column(table, moves_rows)):
        raise ValueError(
            f"X must have a row of features for each sample, but has shape {table.shape}. For one "
            f"feature, pass {table.as_one_column}."
        )
    if not table.n_features:
        raise ValueError(Message("{X} is empty: it has no columns."))
    if target.shape[:1] != (table.n_rows,):
        raise ValueError(f"X has {table.n_rows:,} rows, but y has shape {target.shape}.")
    if table.n_rows > MOST_ROWS:
        template = "{X} has {n:,} rows, and at most {most:,} are supported."
        raise ValueError(Message(template, n=table.n_rows, most=MOST_ROWS))


def _is_one_column(flat: RowSource, moves_rows: bool) -> bool:
    """As in scikit-learn, a flat array of numbers is not: it might be one row or one column."""
    is_array = isinstance(flat, ArrayTable) and not isinstance(flat, ListTable)
    if is_array and not flat.schema.text:
        return False
    return moves_rows or bool(flat.schema.widths)


def check_room(table: Table, target: Table, n_rows: int) -> None:
    """Raise unless an output of ``n_rows`` could fit where X is."""
    size = n_rows * (table.row_bytes() + target.row_bytes())
    if table.framework_allocates:  # CUDA does not report a framework's idle memory as free.
        return
    what, free = "The output would have {n_rows:,} rows and take", table.device.free_bytes(size)
    advice = "Ask for fewer rows in {sampling_strategy}{other}."
    check_memory(size, free, table.device.name, what, advice, n_rows=n_rows, other=_OR_BATCHES)


def check_neighbor_lists(n_rows: int, k: int) -> None:
    """Raise unless the host could hold ``k`` neighbours for each of ``n_rows``."""
    size = 16 * n_rows * k  # at the least: the lists as they are found, and as they are kept
    what = "{k:,} neighbours for each of {n_rows:,} rows would take over"
    advice = "Ask for fewer neighbours."
    check_memory(size, host_memory(), "the host", what, advice, k=k, n_rows=n_rows)


def check_epoch(n_rows: int) -> None:
    """Raise unless the host could hold the order of an epoch of ``n_rows``."""
    size = 16 * n_rows  # at the least: each row's number, and its draw
    what = "An epoch would have {n_rows:,} rows, and their order alone would take"
    advice = "Ask for fewer rows in {sampling_strategy}."
    check_memory(size, host_memory(), "the host", what, advice, n_rows=n_rows)
