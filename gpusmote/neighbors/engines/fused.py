"""Shortlists from the kernels that fuse distance and selection: ``shortlist.cu``, ``tensor.cu``."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusmote.devices import kernels
from gpusmote.devices.base import Array, ceil_div
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.gpu import Card
from gpusmote.errors import Message
from gpusmote.neighbors.engines.base import Engine, Jobs, Points, cut, ranges

MOST_GROUPS = 512  # It is the same in kernels/groups.cu.
OLDEST_TENSOR_CORES = 75
_ROW_BYTES = 64  # The kernels read rows in steps of this size.
_MOST_HELD = 128  # A warp of the tensor kernel holds queries of up to this width in registers.
_MOST_MERGED = 4096  # The parts of a block may list this many candidates of a query together.
# Each part fills its lists afresh, so a block is cut into parts of fewer candidates than the second
# figure only if the card would otherwise stand idle, and never into parts of fewer than the first.
_SHORTEST_PART, _SHORT_PART = 512, 32768
_WAVES = 8  # With this many parts for each place on the card, its last ones end about together.
# A launch takes about this long at the full rate. Ctrl-C and the progress bar act between launches.
_LAUNCH_SECONDS = 0.1
_CPU_RATE = 8e9  # An engine with this rate has a `speed` of 1 on one column.


class Kernel(NamedTuple):
    name: str
    #: The shared memory of its tiles.
    stage_bytes: int
    #: The blocks that a multiprocessor has registers for.
    resident: int


class _Launch(NamedTuple):
    """The items from ``first`` to ``last``, and which share of their candidates."""

    first: int
    last: int
    turn: int
    turns: int


class Fused(Engine):
    """The native GPU engine, in float32 or float64."""

    device: Cuda
    spare = 10
    uses_norms = True
    block_rows, group_rows, most_groups = 128, 512, MOST_GROUPS

    def width(self, dims: int) -> int:
        step = _ROW_BYTES // self.dtype.itemsize
        return ceil_div(dims, step) * step

    def speed(self, dims: int) -> float:
        return self._rate / _CPU_RATE / self.width(dims)

    @property
    def _rate(self) -> float:
        """The multiply-adds a second that the card has for this engine."""
        card = self.device.card
        return card.float64_rate if self.dtype == np.float64 else card.float32_rate

    def _kernel(self, width: int) -> Kernel:
        name = f"shortlist<{kernels.C_TYPES[self.dtype.name]}>"
        return Kernel(name, self.block_rows * (2 * _ROW_BYTES + 4), 8 // self.dtype.itemsize)

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        device, xp, width = self.device, self.device.xp, points.coords.shape[1]
        kernel = self._kernel(width)

        # This is `Best` in kernels/best.cuh: a header, and for each query a threshold and an inbox.
        entry_bytes = self.block_rows * (self.sum_dtype.itemsize + 4)
        shared_bytes = kernel.stage_bytes + 64 + 9 * entry_bytes
        on_chip = shared_bytes + m * entry_bytes <= device.card.shared_bytes
        shared_bytes += on_chip * m * entry_bytes
        places = _places(device.card, kernel, shared_bytes)

        items, work, runs, entries = _plan(jobs, self.block_rows, m, places)
        values, ids = xp.empty(entries, self.sum_dtype), xp.empty(entries, np.int32)
        lists = points.norms, jobs.queries, ceiling, values, ids, m, on_chip
        spans = device.upload(jobs.spans.astype(np.int32)) if jobs.sizes is None else jobs.spans
        table, steps = device.upload(items), np.int32(width * self.dtype.itemsize // _ROW_BYTES)

        def launch(part: _Launch) -> None:
            if part.first or part.turn:
                device.synchronize()
            struct = kernels.pack(kernels.LISTS, *lists, part.turn, part.turns)
            args = points.coords, steps, struct, table[part.first : part.last], spans
            device.launch(kernel.name, (part.last - part.first,), *args, shared_bytes=shared_bytes)

        seconds = work * (self.block_rows * width / self._rate)
        device.map(launch, _launches(seconds, places), "neighbours")
        out = device.empty_lists(len(jobs.queries), m)
        device.merge(values, ids, runs, len(jobs.queries), None, out)
        return out


def _places(card: Card, kernel: Kernel, shared_bytes: int) -> int:
    """The blocks that the card runs at once."""
    reserved = card.processor_shared_bytes - card.shared_bytes  # Each block costs this much more.
    fitting = card.processor_shared_bytes // (shared_bytes + reserved)
    return card.processors * min(kernel.resident, fitting)


def _launches(seconds: np.ndarray, places: int) -> list[_Launch]:
    """Short launches for items that take these ``seconds`` of the whole card, longest first.

    A launch holds whole waves of blocks. Where those alone are too long, they take several turns.
    """
    firsts = np.arange(0, len(seconds), 2 * places)
    before = (seconds.cumsum() - seconds)[firsts] // _LAUNCH_SECONDS
    firsts = firsts[np.diff(before, prepend=-1) > 0].tolist()
    launches = []
    for first, last in zip(firsts, [*firsts[1:], len(seconds)], strict=True):
        # An item has only one of the card's places to itself.
        duration = max(seconds[first:last].sum(), seconds[first] * places)
        turns = max(1, int(duration / _LAUNCH_SECONDS))
        launches += [_Launch(first, last, turn, turns) for turn in range(turns)]
    return launches


def _plan(
    jobs: Jobs, block_rows: int, m: int, places: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Cut jobs into blocks of queries, and long blocks into parts, for a card with ``places``.

    Returns the parts, longest first, as rows of ``Item`` (kernels/tiles.cuh) and their numbers of
    candidates; the blocks as rows of ``Run`` (kernels/merge.cu); and the entries of all lists.
    """
    edges, job = cut(jobs.edges, block_rows)
    sizes = jobs.sizes
    if sizes is None:
        sizes = np.add.reduceat(jobs.spans[:, 1] - jobs.spans[:, 0], jobs.span_edges[:-1])
    sizes = sizes[job]
    even = sizes.sum() / places
    length = max(even / _WAVES, min(even, _SHORT_PART), _SHORTEST_PART)
    parts = np.clip((sizes / length).astype(np.int64), 1, max(1, _MOST_MERGED // m))
    entries = np.diff(edges) * parts * m
    offsets = entries.cumsum() - entries

    work = sizes // parts
    order = np.argsort(-work, kind="stable")
    block, part = order.repeat(parts[order]), ranges(0, parts[order])
    items = kernels.table(
        kernels.ITEM,
        first=edges[block],
        last=edges[block + 1],
        first_span=jobs.span_edges[job[block]],
        last_span=jobs.span_edges[job[block] + 1],
        part=part,
        parts=parts[block],
        offset=offsets[block] + part * m,
    )
    runs = kernels.table(kernels.RUN, first=edges[:-1], offset=offsets, length=parts * m)
    return items, work[block], runs, int(entries.sum())


class TensorCores(Fused):
    """The same on tensor cores: float16 points and float32 sums."""

    name = "tensor"
    block_rows = 256
    group_cost, query_cost = 40, 10_000

    def __init__(self, device: Cuda) -> None:
        super().__init__(device, np.float16)
        if (architecture := device.card.architecture) < OLDEST_TENSOR_CORES:
            raise RuntimeError(
                Message(
                    "{engine:tensor} needs compute capability 7.5 or later, and {place} has "
                    "{found}. Pass {engine:native}.",
                    place=device.name,
                    found=architecture / 10,
                )
            )

    def speed(self, dims: int) -> float:
        return 2.5 * super().speed(dims)

    @property
    def _rate(self) -> float:
        # Tensor cores have from 2 (GeForce) to 16 times the float32 rate.
        return 4 * super()._rate

    def _kernel(self, width: int) -> Kernel:
        stages = 2 if self.device.card.architecture >= 80 else 1
        # A staged row has 16 bytes of padding, and a candidate 8 more for its norm.
        if width > _MOST_HELD:
            stage_bytes = self.block_rows * (_ROW_BYTES + 16) + 64 * stages * (_ROW_BYTES + 24)
            return Kernel("tensor_wide<2>", stages * stage_bytes, 1)
        tile = 128 if width <= 64 else 64
        return Kernel(f"tensor<{width // 16}>", stages * tile * (2 * width + 24), stages)

    def _point_rounding(self) -> float:
        return super()._point_rounding() + 2.0**-23  # A point is first rounded to float32.

    def _sum_rounding(self) -> float:
        # Products of halves are exact. A tensor core aligns them to the largest exponent and
        # truncates, losing under 2**-23 of that term for each; the sum it passes on is truncated
        # once more. Twice 2**-23 a term covers both.
        return 2.0**-22
