"""Reads a table of 0s and 1s as a CSR array on the host, and writes such arrays as that table."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import Lineage, Table, is_instance
from gpusmote.devices import numbers


def as_sparse_if_stored_so(table: Table) -> Table:
    """The table on the sparse route, if it is a pandas frame of one sparse dtype that omits 0."""
    frame: Any = getattr(table, "frame", None)
    if not is_instance(getattr(frame, "data", None), "pandas", "DataFrame"):
        return table
    from gpusmote.containers.frames.pandas_sparse import SparseFrameTable, omits_zeros

    is_uniform = omits_zeros(frame.dtypes[0]) and len(set(frame.dtypes)) == 1
    return SparseFrameTable(frame) if is_uniform else table


def ones(values: Any) -> Any:
    """A boolean CSR array of where a host matrix, dense or CSR, is 1."""
    if sparse.issparse(values):
        return values == 1
    # SciPy's own conversion takes several times as long to find the cells.
    rows, columns = np.divmod(np.flatnonzero(values == 1), values.shape[1])
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), values.shape)


def write(table: Table, flags: Any, lineage: Lineage) -> Any:
    """The user's kind of container, in its dtypes, with 1 where a CSR array is true and else 0."""
    if table.sparse:
        return table.assemble([flags.astype(table.columns[0].block.data.dtype)], lineage)
    outs = table.empty_blocks(flags.shape[0])
    for (block, positions, _), out in zip(table.columns, outs, strict=True):
        own = flags if len(outs) == 1 else flags[:, np.array(positions)]
        out[...] = table.device.upload(own.toarray())
        if block.kind == "bfloat16":  # Such a block holds its numbers' bits, as integers.
            out *= int(numbers.narrow(np.ones(1), block.kind)[0])
    return table.assemble(outs, lineage)
