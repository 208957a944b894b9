"""What the layers above may ask of a device.

Algorithms are written once over ``device.xp`` (NumPy or CuPy). The primitives declared here exist
twice, as a kernel and as its NumPy twin. Both give the same bits, because of these rules:

- A draw is a function of a key and a counter (``rng.py``).
- Kernels compile with ``--fmad=false``. CuPy always flushes float32 subnormals, so float32
  arithmetic is inline PTX, and CuPy's own float32 operations never touch a result.
- Sums that feed a decision have a fixed order (:func:`fixed_sum`), and quotas are integers.
- Logarithms, powers and normal noise are computed on the host.

On a GPU, each array operation costs the host about 10 µs and, the first time, a compilation. A
reduction of a whole array, such as ``all()`` or ``max()``, compiles for a second or more. So each
step of ``SMOTE`` is one kernel, and rules test ``len(xp.flatnonzero(flags))``, not ``any()``.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

#: A NumPy or CuPy array.
Array = Any
T = TypeVar("T")


class Block(NamedTuple):
    """A 2-D array of one number type.

    ``kind`` is the type's name. It differs from the array's own only for bfloat16, which travels
    as uint16.
    """

    data: Array
    kind: str

    def empty(self, n: int, xp: Any, order: str = "C") -> Array:
        """Room for ``n`` rows like this block's."""
        return xp.empty((n, self.data.shape[1]), self.data.dtype, order)


class Parents(NamedTuple):
    """For each of some output rows: its parents, its step and its seed's slot (-1: original)."""

    seed: Array
    neighbor: Array
    step: Array
    slot: Array

    def part(self, rows: slice) -> Parents:
        return Parents(self.seed[rows], self.neighbor[rows], self.step[rows], self.slot[rows])


#: One class plan, as ``struct ClassPlan`` in ``kernels/draw.cu`` has it. Its rows begin at output
#: row ``start``. Its seeds are ``n_slots`` slots from ``first_slot``, with ``k`` neighbours each.
#: If ``order_length`` is not zero, they are used in the order of that many entries of
#: ``seed_order`` from ``order_start``, the first ``order_offset`` of which come last.
CLASS_PLAN = np.dtype(
    [
        ("start", np.int64),
        ("key", np.uint64),
        ("first_slot", np.int64),
        ("n_slots", np.int64),
        ("k", np.int64),
        ("order_start", np.int64),
        ("order_length", np.int64),
        ("order_offset", np.int64),
    ]
)


class DrawTables(NamedTuple):
    """The tables from which the parents of any output row are drawn.

    A *slot* is a seed's row in these tables, and a *pick* is a flat index into ``neighbors``.
    """

    #: An array of ``CLASS_PLAN``.
    class_plans: Array
    seeds: Array
    neighbors: Array
    #: For each pick, the step is ``step_offset + λ * step_scale``. None means 0 and 1.
    step_scale: Array | None = None
    step_offset: Array | None = None
    seed_order: Array | None = None
    #: Each new row's pick and λ, if they were drawn beforehand.
    picks: Array | None = None
    steps: Array | None = None
    #: For each slot, how many neighbours it has, if that may be fewer than its class plan's k.
    n_neighbors: Array | None = None

    def slot_ks(self) -> np.ndarray:
        """That number for each slot of host tables. A seed with none is its own neighbour."""
        if self.n_neighbors is not None:
            return self.n_neighbors
        return np.repeat(self.class_plans["k"], self.class_plans["n_slots"])


class Features(NamedTuple):
    """Rows in the form in which their exact distance is defined.

    That distance adds up, from left to right in float64: the squared differences of ``values``;
    for each column of ``codes``, half the squared L1 distance between the two rows of ``profiles``
    that the codes name; and ``penalty`` times the number of codes that differ.
    """

    values: Array
    codes: Array | None = None
    profiles: Array | None = None
    penalty: float = 0.0


@dataclass(frozen=True)
class Device(ABC):
    """A place to compute, with the caller's wishes about threads and progress."""

    threads: int = 1
    progress: bool = False
    is_gpu: ClassVar[bool] = False
    #: How many rows to draw parents for at once, so that they stay in the cache.
    draw_rows: ClassVar[int]

    @property
    @abstractmethod
    def name(self) -> str:
        """``"cpu"`` or ``"cuda:N"``."""

    @property
    @abstractmethod
    def xp(self) -> Any:
        """The array module."""

    @property
    @abstractmethod
    def tile(self) -> int:
        """How many numbers one step of tiled work should hold."""

    def slices(self, n: int, width: int) -> list[slice]:
        """Cut ``n`` rows, each of ``width`` numbers, into tiles."""
        size = max(1, self.tile // max(1, width))
        return [slice(start, min(start + size, n)) for start in range(0, n, size)]

    def kernel_slices(self, n: int, width: int) -> list[slice]:
        """The same for a primitive, which needs tiles only where NumPy makes temporary arrays."""
        return self.slices(n, width)

    @abstractmethod
    def scope(self) -> Any:
        """A context manager inside which this device's work runs.

        On a GPU, running out of memory inside it is a MemoryError, whichever library ran out.
        """

    @abstractmethod
    def map(self, task: Callable[[Any], T], items: Sequence[Any], label: str = "") -> list[T]:
        """``task`` of each item, in parallel where that helps. A label allows a progress bar."""

    @abstractmethod
    def free_bytes(self, wanted: int = 0) -> int:
        """The most memory that could be allocated now, after making room for ``wanted``."""

    def work_space(self) -> Any:
        """A context, inside :meth:`scope`, for arrays that do not outlast the user's call."""
        return contextlib.nullcontext()

    def expect(self, n_bytes: int) -> None:
        """Say how much work space the next steps are likely to need."""
        return None

    def make_room(self, n_bytes: int) -> None:
        """Give up work space, if an output of that size would not fit beside it."""
        return None

    @abstractmethod
    def upload(self, array: Any, rows: np.ndarray | slice | None = None) -> Array:
        """A NumPy array on this device. Anything else is returned as it is.

        With ``rows``, it is those rows of a table's block, which travel in their own type. Other
        long arrays may travel in a narrower one, and arrive unchanged.
        """

    @abstractmethod
    def download(self, array: Array, out: np.ndarray | None = None) -> np.ndarray:
        """An array on the host, in ``out`` if that is given. It may be there already."""

    @abstractmethod
    def take(self, array: Array, rows: Array) -> Array:
        """``array[rows]``."""

    @abstractmethod
    def extend(self, array: Array, rows: np.ndarray, counts: np.ndarray, out: Array) -> None:
        """Write all of ``array``, and then ``counts[i]`` times its row ``rows[i]``."""

    def count(self, codes: Array, n: int) -> np.ndarray:
        """On the host, how often each number below ``n`` is among ``codes``."""
        return np.bincount(codes, minlength=n)

    @abstractmethod
    def deviations(self, values: Array) -> Array:
        """The standard deviation of the finite values in each column of float64."""

    @abstractmethod
    def extent(self, values: Array, edges: np.ndarray, tiny: float) -> tuple[float, bool]:
        """Half the widest range of a column, which is not finite if some value is not.

        Also whether, of several pools between ``edges``, one's own is positive but under ``tiny``.
        """

    @abstractmethod
    def permutation(self, key: int, n: int) -> Array:
        """A random order of ``range(n)``."""

    @abstractmethod
    def others(self, ids: Array, queries: Array, rows: Array) -> Array:
        """The ``rows`` at each query's list of positions, less the query itself.

        A list that lacks its query loses its last entry instead, and -1 becomes the query's row.
        """

    @abstractmethod
    def gather(self, block: Block, rows: Array) -> Array:
        """The given rows as float64, or as float32 where that is exact and the device likes it."""

    @abstractmethod
    def distances(self, features: Features, queries: Array, ids: Array) -> Array:
        """Exact distances from ``queries[i]`` to ``ids[i, :]``; infinite where an id is -1."""

    @abstractmethod
    def smallest(self, distances: Array, ids: Array, k: int) -> tuple[Array, Array]:
        """Each row's first ``k`` (distance, id) pairs in order, padded with (infinity, -1).

        An infinite distance must come with the id -1.
        """

    @abstractmethod
    def draw(self, tables: DrawTables, rows: range | Array) -> Parents:
        """:meth:`parents`, with steps that still lack their ``step_offset``."""

    def parents(self, tables: DrawTables, rows: range | Array) -> Parents:
        """The parents of the given output rows."""
        drawn = self.draw(tables, rows)
        if tables.step_offset is None:
            return drawn
        seed, neighbor, step, slot = drawn
        # A seed's neighbours are distinct, so the one that was drawn gives the pick.
        rank = (tables.neighbors[slot] == neighbor[:, None]).argmax(axis=1)
        step = self.xp.where(seed == neighbor, 0.0, step + tables.step_offset[slot, rank])
        return Parents(seed, neighbor, step, slot)

    @abstractmethod
    def interpolate(self, block: Block, parents: Parents, out: Array) -> None:
        """Write ``seed + step * (neighbour - seed)``; a row that is its own neighbour is copied."""

    @abstractmethod
    def adjust(
        self, block: Block, parents: Parents, factor: Array | None, shift: Array | None, out: Array
    ) -> None:
        """Interpolate in float64, then multiply by a factor a row or add a shift a cell.

        A factor or shift of zero gives the seed's value.
        """

    @abstractmethod
    def cosine_factor(self, block: Block, parents: Parents) -> Array:
        """Factors that give blends a length between their parents'; zero where there is none."""

    @abstractmethod
    def vote(self, codes: Array, voters: Array) -> Array:
        """For each row of ``voters`` and each column, the first voter with the commonest code.

        A row's first entry has no vote, and is the answer where no code has two.
        """

    @abstractmethod
    def in_turn(self, lacking: Array, gifts: Array) -> None:
        """For each i in turn whose ``lacking[i]`` is positive, take ``gifts[i]`` from later ones.

        Both are int32, and ``gifts`` is square.
        """

    @abstractmethod
    def copy_categories(
        self, data: Array, columns: Array, donors: Array | None, parents: Parents, out: Array
    ) -> None:
        """Give each new row of ``out`` its donors' values in ``columns``, or else its seed's."""

    @abstractmethod
    def keep_gaps(self, block: Block, nulls: Array | None, parents: Parents, out: Array) -> None:
        """Put the seed's cell wherever either parent's is NaN, or is marked in ``nulls``."""


def as_words(structs: np.ndarray) -> np.ndarray:
    """An array of structs of 64-bit fields as a matrix of int64, since CuPy has no structs."""
    return structs.view(np.int64).reshape(len(structs), -1)


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def fixed_sum(array: Array) -> Array:
    """Sum over the first axis in an order that depends on nothing but its length."""
    while len(array) > 1:
        half = len(array) // 2
        folded = array[:half] + array[half : 2 * half]
        if len(array) % 2:
            folded[0] += array[-1]
        array = folded
    return array[0]
