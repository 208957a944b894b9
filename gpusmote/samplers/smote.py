"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpusmote.core.plan import ClassPlan
from gpusmote.core.problem import Counts, Problem
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    NEIGHBORS,
    SmoteParameters,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view


@with_parameters
class SMOTE(OverSampler, SmoteParameters):
    """Add rows on the segments between a class's rows and their nearest neighbours in that class.

    A new row is ``seed_row + step * (neighbour - seed_row)``, with one step in (0, 1) for the whole
    row. In text and category columns it has its seed row's values. For the search, two different
    categories are as far apart as the median standard deviation of the class's number columns.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes grow, and by how much. "auto" and "not majority", "minority", "not minority"
        and "all" bring those classes up to the largest. A float raises each class to that
        share of the largest. A dict, or a function of y that returns one, gives the final
        counts. "200%" makes two new rows from each row of each non-majority class.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
        One value gives the same bits on every device. A ``RandomState`` instance is drawn from in
        imbalanced-learn's order, and so gives its rows to rounding.
    k_neighbors : int or neighbours object, default=5
        How many neighbours a seed row may move towards. An object such as
        ``NearestNeighbors(n_neighbors=6)``, which counts the row itself, searches on the host.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" leaves GPU data on its GPU, and sends host data to one if the job repays the trip.
    engine : {"auto", "faiss", "native", "numba", "tensor", "ivf"}, default="auto"
        Who shortlists neighbours. Only "ivf", which is approximate, can change the result.
    scale : {None, "standard", "robust"}, default=None
        Divides columns by their standard deviation or interquartile range, for the search only.
        With None, a time column gets the median standard deviation of the number columns.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" finds neighbours by angle, and gives a new row a length between its parents'.
    exclude : list of names, positions or booleans, or None, default=None
        Columns, such as ids, that are not measured. A new row has its seed row's values in them.
    missing : {"raise", "keep"}, default="raise"
        With "keep", the search fills a missing number from a random row of the same class. A new
        row has its seed row's cell wherever either parent's is missing. Infinity is an error.
    small_classes : {"raise", "shrink"}, default="raise"
        "shrink" gives a class of too few rows all its other rows as neighbours, and repeats a
        lone row.
    n_jobs : int or None, default=None
        CPU threads. None and -1 mean all that the process may use.
    progress : bool, default=False
        Shows a bar for steps that take over a second.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of new rows of each class.
    provenance_ : Provenance
        The ``seed``, ``neighbor``, ``step`` and ``synthetic`` flag of each output row.
    device_, engine_ : str
        What ran. ``engine_`` is None if no search of ours was needed.
    recall_ : float
        With ``engine="ivf"``, the lowest recall that was measured for a class.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = SMOTE(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any = parameter(default=5, rule=NEIGHBORS)

    traits = OverSampler.traits.replace(neighbors_parameter="k_neighbors", within_class=True)
    nn_k_ = neighbors_view("k_neighbors")

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        for code, count in wanted.items():
            rows = problem.target.rows(code)
            yield ClassPlan(
                code, count, rows, rows, self.k_neighbors, self.seed_order(problem, code)
            )
