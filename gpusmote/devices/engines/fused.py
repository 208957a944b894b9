"""Shortlists from the fused distance and top-m kernel, ``kernels/shortlist.cu``."""

from __future__ import annotations

import numpy as np

from gpusmote.devices.base import Array
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.engines.base import Engine, Jobs, Points, cut

_TILE = 128  # as in kernels/best.cuh
_ROW_BYTES = 64  # the kernel reads rows in steps of this size
_BLOCKS_TO_FILL = 512  # about twice what the largest cards hold at once
_MOST_MERGED = 4096  # candidates of one query that the split blocks may list together
_WORK_PER_LAUNCH = 2e12  # multiply-adds; Ctrl-C and the progress bar act between launches
_PRODUCTS = {"float16": "Tensor", "float32": "Scalar<float>", "float64": "Scalar<double>"}


class Fused(Engine):
    """The native GPU engine, in float32 or float64."""

    device: Cuda
    spare = 10
    block_rows, group_rows = _TILE, 2048

    def width(self, dims: int) -> int:
        step = _ROW_BYTES // self.dtype.itemsize
        return -(-dims // step) * step

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        edges, job = cut(jobs.edges, _TILE)
        blocks = np.stack(
            [edges[:-1], edges[1:], jobs.span_edges[job], jobs.span_edges[job + 1]], 1
        )
        sizes = np.add.reduceat(jobs.spans[:, 1] - jobs.spans[:, 0], jobs.span_edges[:-1])[job]
        most_tiles = int(sizes.max()) // _TILE
        splits = max(1, min(_BLOCKS_TO_FILL // len(blocks), _MOST_MERGED // m, most_tiles // 4))

        queries, blocks, spans = (
            device.upload(a.astype(np.int32)) for a in (jobs.queries, blocks, jobs.spans)
        )
        own_norms = points.norms[queries]  # the kernel leaves them out: they change no order
        bar = (ceiling - own_norms).astype(self.sum_dtype)
        values = xp.empty((len(queries), splits * m), self.sum_dtype)
        ids = xp.empty(values.shape, np.int32)
        coords = points.coords.view(np.uint16) if self.dtype == np.float16 else points.coords
        steps = np.int32(coords.shape[1] * coords.itemsize // _ROW_BYTES)
        per_block = float(sizes.mean()) * _TILE * coords.shape[1]
        per_launch = max(4 * _BLOCKS_TO_FILL, int(_WORK_PER_LAUNCH / per_block))

        def launch(first: int) -> None:
            if first:
                xp.cuda.get_current_stream().synchronize()
            some = blocks[first : first + per_launch]
            device.launch(
                f"shortlist<{_PRODUCTS[self.dtype.name]}>",
                (len(some), splits),
                *(coords, steps, points.norms, queries, bar, some, spans, np.int32(m), values, ids),
            )

        device.map(launch, range(0, len(blocks), per_launch), "neighbours")
        full = xp.where(ids < 0, np.inf, values.astype(np.float64) + own_norms[:, None])
        return device.smallest(full, ids.astype(np.int64), m)


class TensorCores(Fused):
    """The same kernel on tensor cores: float16 points and float32 sums."""

    name = "tensor"

    def __init__(self, device: Cuda) -> None:
        super().__init__(device, np.float16)
        major, minor = divmod(int(device.xp.cuda.Device(device.ordinal).compute_capability), 10)
        if (major, minor) < (7, 5):
            raise RuntimeError(
                f"engine='tensor' needs compute capability 7.5 or later, and {device.name} has "
                f"{major}.{minor}. Pass engine='native'."
            )

    def _sum_rounding(self) -> float:
        # Products of halves are exact. A tensor core aligns them to the largest exponent and
        # truncates, losing under 2**-23 of that term for each; the sum it passes on is truncated
        # once more. Twice 2**-23 a term covers both.
        return 2.0**-22
