"""What a sampler's rule may look at. Every way in gets it from ``Sampler.prepare``."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from gpusmote.containers import RowSource, Table
from gpusmote.core import copies
from gpusmote.core.limits import check_neighbor_lists
from gpusmote.core.plan import Plan, Selection
from gpusmote.core.targets.base import Target
from gpusmote.core.traits import Traits
from gpusmote.devices import Array, Device, current_call, rng
from gpusmote.errors import Either, Message, Parameter, Setting
from gpusmote.neighbors import points
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.distance.statistics import stratified
from gpusmote.neighbors.index import NeighborIndex
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import Request, neighbor_count

T = TypeVar("T")
#: By ascending class code, the rows to add or to keep. For cleaning, only the keys matter.
Counts = dict[int, int]


class TooFewRows(ValueError):
    """A class, or X, has too few rows for the neighbours that a parameter asks for.

    Its message has the facts ``parameter``, ``n_rows`` and ``advice``.
    """


@dataclass
class Problem:
    """The rows, the target, the distance and the draws of one call: all that a rule may read.

    A class's *code* is its place among the sorted labels. Row numbers are NumPy arrays, wherever X
    is. Only a rule that calls :meth:`neighborhoods` gets arrays of :attr:`device`, which never
    leave a GPU. Such a rule is written once, in the functions that NumPy and CuPy share.

    With ``groups``, the planner cuts each pool into a segment for each group. A rule need not know.
    """

    table: RowSource
    target: Target
    index: NeighborIndex
    #: What ``sampling_strategy`` asks of each class.
    requested: Counts
    random_state: Any
    #: Whether a class of too few rows gets fewer neighbours, and is no error.
    shrink: bool = False
    #: Whether the plan must serve every epoch. Else only the seeds of the first are searched for.
    every_epoch: bool = False
    #: For each row, a code of the group that both parents of a new row must share.
    groups: np.ndarray | None = None
    _median_deviations: dict[int, float] = field(default_factory=dict)

    @functools.cached_property
    def distance(self) -> Distance:
        return self.index.distance

    @property
    def container(self) -> Table:
        """The rows as the user's own table, from which output can be made."""
        assert isinstance(self.table, Table), "a bare row source serves only to plan"
        return self.table

    @functools.cached_property
    def key(self) -> int:
        """The key of all draws of this call."""
        return rng.key_from(self.random_state)

    @functools.cached_property
    def _class_keys(self) -> list[int]:
        return rng.words(rng.subkey(self.key, 1), np.arange(len(self.target.classes))).tolist()

    @property
    def estimator_seed(self) -> int:
        """A ``random_state`` for scikit-learn's estimators."""
        given = self.random_state
        return int(given if isinstance(given, numbers.Integral) else self.key) % 2**32

    def shuffled(self, code: int, n: int, count: int | None = None) -> np.ndarray:
        """The first ``count`` of a random order of ``range(n)``, independent for each class."""
        return rng.permutation(self._class_keys[code], n, count)

    def drawn(self, code: int, n: int, count: int) -> np.ndarray:
        """``count`` numbers below ``n``, with replacement."""
        return rng.below(rng.words(self._class_keys[code], np.arange(count)), n)

    def rows_of(self, codes: Any) -> np.ndarray:
        """The rows of all these classes, ascending."""
        wanted = np.isin(np.arange(len(self.target.classes)), list(codes))
        return np.flatnonzero(wanted.take(self.target.codes))

    def count_of(self, codes: Any) -> int:
        """How many rows these classes have in all."""
        return int(self.target.counts[list(codes)].sum())

    def require_rows(self, codes: Any, parameter: str, neighbors: Any) -> None:
        """Raise unless each of these classes has enough rows for that many neighbours."""
        k, counts = neighbor_count(neighbors), self.target.counts
        asked = np.fromiter(codes, np.int64)
        small = asked[counts[asked] <= k].tolist()
        if small and not self.shrink:
            fewest = int(counts[small].min())
            advice = "Lower {parameter}, pass" if fewest > 1 else "Pass"
            advice += " {small_classes:shrink}, or leave such classes out of {sampling_strategy}."
            raise TooFewRows(
                Message(
                    "{setting} needs at least {least} rows in each class that gets new rows, but "
                    "{sizes}.{note} {advice}",
                    setting=Setting(parameter, k),
                    least=k + 1,
                    sizes=self.target.listed(small, sizes=True),
                    note=self.target.continuous_note(),
                    advice=Message(advice, parameter=Parameter(parameter)),
                    parameter=Parameter(parameter),
                    n_rows=fewest,
                )
            )

    def require_others(self, n_queries: int, parameter: str, k: int) -> None:
        """Raise unless X has ``k`` other rows for each query, and their lists would fit."""
        n = self.table.n_rows
        if n <= k and not self.shrink:
            advice: Any = "Lower it."
            if parameter == "m_neighbors":  # The command has no option for it.
                advice = Either(advice, Message("Pass {small_classes:shrink}."))
            raise TooFewRows(
                Message(
                    "{setting} needs more than {k} rows, but {X} has {n_rows}. {advice}",
                    setting=Setting(parameter, k),
                    k=k,
                    n_rows=n,
                    advice=advice,
                    parameter=Parameter(parameter),
                )
            )
        check_neighbor_lists(n_queries, min(k, n - 1))

    def kneighbors(
        self, queries: np.ndarray, pool: np.ndarray, k: int, return_distance: bool = False
    ) -> Any:
        """The ``k`` nearest others in ``pool`` of each query, after their distances if so asked.

        Both are ascending row numbers, and the queries need not be in the pool. The answer has
        a row of X's row numbers for each query, and fewer than ``k`` columns if the pool is small.
        Dask gives no distances.
        """
        return self.index.kneighbors(queries, pool, k, return_distance)

    def nearest(self, rows: np.ndarray, parameter: str, neighbors: Any) -> np.ndarray:
        """The nearest others, of any class, of each of some ascending rows."""
        k, n = neighbor_count(neighbors), self.table.n_rows
        self.require_others(len(rows), parameter, k)
        # The answer has at most n - 1 columns, even if it has no rows.
        return self.kneighbors(rows, np.arange(n), neighbors)[:, : n - 1]

    def count_other_class(
        self, rows: np.ndarray, parameter: str, neighbors: Any
    ) -> tuple[np.ndarray, int]:
        """How many of each row's k nearest are of another class, and that k."""
        k, n = neighbor_count(neighbors), self.table.n_rows
        self.require_others(len(rows), parameter, k)
        if not len(rows):
            return np.empty(0, np.int64), min(k, n - 1)
        with self.index:
            (found,) = self.index.search([Request(rows, np.arange(n), neighbors)])
            device, codes, lists = self.device, self.codes(), found.neighbors
            own = codes.take(device.upload(rows))
            return device.download((codes.take(lists) != own[:, None]).sum(axis=1)), lists.shape[1]

    @property
    def device(self) -> Device:
        """Where the rows that are searched lie. For host data, the first search may change it."""
        return self.index.data_device

    def codes(self) -> Array:
        """Each row's class code, on that device."""
        device, target = self.device, self.target
        return current_call.kept((target, device.name), lambda: device.upload(target.codes))

    def work_space(self) -> AbstractContextManager[None]:
        """A context in which that device is current, and its new arrays are the call's own."""
        return self.index

    def neighborhoods(self, n_queries: int, k: int, pool_size: int = 0) -> Neighborhoods:
        """Searches whose lists stay on the device. Use them inside :meth:`work_space`.

        The arguments say about how large they will be, which decides the device under ``"auto"``.
        The pool is all rows unless its size is given.
        """
        self.index.get_ready(n_queries, n_queries * (pool_size or self.table.n_rows), k, None)
        return Neighborhoods(self.index, self.codes(), len(self.target.classes))

    def nearest_points(self, pool: Any, queries: Any) -> np.ndarray:
        """For each of some host points that are not rows of X, its nearest in a pool of such."""
        device = self.table.device
        pool, queries = device.upload(pool), device.upload(queries)
        return device.download(points.nearest(self.index, device, pool, queries, 1))[:, 0]

    def coordinates(self, rows: np.ndarray | None = None) -> Any:
        """Some rows, or all, as the metric sees them, on X's device, for an outside estimator."""
        return self.distance.coordinates(np.arange(self.table.n_rows) if rows is None else rows)

    def host_values(self, rows: np.ndarray | None = None) -> Any:
        """The same in float64 on the host."""
        return self.index.host_values(np.arange(self.table.n_rows) if rows is None else rows)

    def divisors(self) -> list[np.ndarray]:
        """What the metric divides the number columns by, one after another."""
        return list(map(self.table.device.download, self.distance.statistics.divisors))

    def solved_by(self, method: Callable[[Problem], T]) -> T:
        """``method(self)``. If a GPU that "auto" chose runs out of memory, the CPU starts again."""
        given = self.random_state
        state = given.get_state(legacy=False) if isinstance(given, np.random.RandomState) else None

        def attempt() -> T:
            if state is not None:
                given.set_state(state)
                vars(self).pop("key", None)  # It is drawn again, in its turn.
            return method(self)

        return self.index.with_fallback(attempt)

    def category_codes(self, rows: np.ndarray) -> np.ndarray:
        """The measured category columns of some rows, as codes on the host."""
        device = self.table.device
        with device.work_space():
            return device.download(device.take(self.distance.statistics.codes, device.upload(rows)))

    def copy_steps(self, plan: Plan) -> np.ndarray:
        """For each seed and neighbour of a plan, the longest step that changes no number."""
        return copies.longest_steps(self.container, plan.tables.seeds, plan.tables.neighbors)

    def deviations(self, code: int) -> np.ndarray:
        """The standard deviation of each number column of a class, as the metric sees it."""
        with self.table.device.work_space():
            return self.distance.deviations(self.target.rows(code))

    def median_deviation(self, code: int) -> float:
        """The median of those; 0 if there are no number columns."""
        if not self.table.schema.n_numbers:
            return 0.0
        if code not in self._median_deviations:
            self._median_deviations[code] = float(np.median(self.deviations(code)))
        return self._median_deviations[code]

    def mismatch(self, code: int) -> float | None:
        """How far apart two categories are for the seeds of a class, if the class decides that."""
        if not self.table.schema.categories or self.distance.metric.value_difference:
            return None
        return self.median_deviation(code) or 1.0

    def mean_distance(self, rows: np.ndarray, most: int) -> float:
        """The mean distance between two of these rows, over a sample of at most ``most``."""
        from sklearn.metrics import pairwise_distances

        sample = stratified(len(rows), most)
        some = self.host_values(rows[sample])
        # Dense "minkowski" is SciPy's loop: no BLAS, so the same bits for any number of threads.
        found = pairwise_distances(some, metric="euclidean" if self.table.sparse else "minkowski")
        return float(found.sum() / (found.size - len(found)))


class Settings(NamedTuple):
    """What a sampler has decided for one call, as far as an index needs to know."""

    #: What ``sampling_strategy`` asks of each class.
    requested: Counts
    device: str
    engine: str


#: Makes the index, for a caller that searches in a way of its own.
IndexMaker = Callable[[Distance, Target, Settings], NeighborIndex]


class SamplerProtocol(Protocol):
    """What the ways in below ``samplers/`` ask of a sampler."""

    traits: ClassVar[Traits]
    last_plan: Plan | Selection
    n_jobs: int | None

    def reset(self) -> None: ...

    def prepare(
        self, X: Any, y: Any, *, groups: Any = None, index: IndexMaker | None = None
    ) -> AbstractContextManager[Problem]: ...

    def plan(self, problem: Problem) -> Any: ...
