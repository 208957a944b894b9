"""Edited nearest neighbours (Wilson, 1972)."""

from __future__ import annotations

from typing import Any

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.cleaning import Cleaner, by_class
from gpusmote.samplers.params import (
    NEIGHBORS,
    SearchParameters,
    one_of,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view, own_queries

KIND_SEL = one_of("all", "mode")


@with_parameters
class EditedNearestNeighbours(Cleaner, SearchParameters):
    """Remove rows whose neighbours disagree with their class.

    Where rows tie for the last place among the neighbours, those of the row's own class come first,
    and then those of the lower class. A class that would lose every row is left as it was, with a
    warning. The output is in order of class.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.
    n_neighbors : int or neighbours object, default=3
        How many neighbours, of any class, judge a row.
    kind_sel : {"all", "mode"}, default="all"
        Whether all of them must agree, or only their commonest class (in a tie, the lowest).
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    nn_ : estimator
        An unfitted neighbours object that describes the search.
    sampling_strategy_ : dict
        Its keys are the classes that may lose rows.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The same rows are kept in any order of X. The one exception is under ``missing="keep"``, where
    rows that differ only in a category may swap their filled numbers. If classes tie for smallest,
    the one that comes first in y is the minority.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [8.0], [9.0]], [0, 0, 0, 0, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)
    ([[0.0], [1.0], [2.0], [9.0]], [0, 0, 0, 1])
    """

    n_neighbors: Any = parameter(default=3, rule=NEIGHBORS)
    kind_sel: str = parameter(default="all", rule=KIND_SEL)

    nn_ = neighbors_view("n_neighbors")

    def rows_to_keep(self, problem: Problem) -> Array:
        return by_class(problem, super().rows_to_keep(problem))

    def rejected_rows(self, problem: Problem) -> Array:
        n_rows, k = problem.count_of(problem.requested), neighbor_count(self.n_neighbors)
        problem.require_others(n_rows, "n_neighbors", k)
        around = problem.neighborhoods(own_queries(n_rows, self.n_neighbors), k)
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
