"""Edited nearest neighbours (Wilson, 1972)."""

from __future__ import annotations

from typing import Any, ClassVar

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.cleaning import Cleaner
from gpusmote.samplers.params import NEIGHBORS, Rule, is_int, one_of
from gpusmote.samplers.support.common import neighbors_view


class EditedNearestNeighbours(Cleaner):
    """Remove rows whose neighbours disagree with their class.

    Where rows tie for the last place among the neighbours, those of the row's own class come first.
    A class that would lose every row is left as it was, with a warning. The output is in order of
    class.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.
    n_neighbors : int or neighbours object, default=3
        How many neighbours, of any class, judge a row.
    kind_sel : {"all", "mode"}, default="all"
        Whether all of them must agree, or only their commonest class (in a tie, the lowest).

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    nn_ : estimator
        An unfitted neighbours object that describes the search.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [8.0], [9.0]], [0, 0, 0, 0, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)
    ([[0.0], [1.0], [2.0], [9.0]], [0, 0, 0, 1])
    """

    parameter_rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": NEIGHBORS,
        "kind_sel": one_of("all", "mode"),
    }
    _groups_by_class = True
    nn_ = neighbors_view("n_neighbors")

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: Any = 3,
        kind_sel: str = "all",
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        exclude: Any = None,
        missing: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.device = device
        self.engine = engine
        self.scale = scale
        self.metric = metric
        self.exclude = exclude
        self.missing = missing
        self.n_jobs = n_jobs
        self.progress = progress

    def rejected_rows(self, problem: Problem) -> Array:
        n_rows, k = problem.count_of(problem.requested), neighbor_count(self.n_neighbors)
        problem.require_others(n_rows, "n_neighbors", k)
        around = problem.neighborhoods(n_rows * is_int(self.n_neighbors), k)
        rows = around.rows_of(problem.requested)
        return outvoted(around, rows, around.around(rows, self.n_neighbors), self.kind_sel)


def editor_like(sampler: Cleaner, **own: Any) -> EditedNearestNeighbours:
    """A new editor with the parameters that it shares with ``sampler``, and then its ``own``."""
    editor = EditedNearestNeighbours()
    shared = editor.get_params().keys() & sampler.get_params(deep=False).keys()
    return editor.set_params(**{name: getattr(sampler, name) for name in shared} | own)


def outvoted(around: Neighborhoods, rows: Array, lists: Array, kind_sel: str) -> Array:
    """Those of the rows whose neighbours, in ``lists``, disagree with their class."""
    split = around.disagree(rows, lists)
    if kind_sel == "mode" and len(split):
        split = split[around.commonest(lists[split]) != around.codes.take(rows[split])]
    return rows[split]
