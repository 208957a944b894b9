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

    A new row has two parents: a seed row, and one of the seed row's nearest neighbours in its
    class. It is ``seed_row + step * (neighbour - seed_row)``, with one step in (0, 1) for the whole
    row. In text and category columns it has its seed row's values. The output has the original rows
    first, and then the new rows by ascending label.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes grow, and by how much. "auto" and "not majority", "minority", "not minority"
        and "all" bring those classes up to the largest. A float raises each class to that share of
        the largest. A dict, or a function of y that returns one, gives the final counts. With
        "200%", each row outside the largest class is the seed row of exactly two new rows.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
        One value gives the same bits on every device. None uses NumPy's global state. A
        ``RandomState`` instance is drawn from in imbalanced-learn's order, and so gives its rows to
        rounding.
    k_neighbors : int or neighbours object, default=5
        How many neighbours a seed row may move towards. An object such as
        ``NearestNeighbors(n_neighbors=6)`` counts the row itself. It searches on the host, and
        takes no categories or groups.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" leaves GPU data on its GPU, and sends host data to one if the job repays the trip.
    engine : {"auto", "faiss", "native", "numba", "tensor", "ivf"}, default="auto"
        Who shortlists neighbours. Only "ivf", which is approximate, can change the result.
    scale : {"auto", None, "standard", "robust"}, default="auto"
        How number and time columns are scaled, for the search only. "standard" divides each by its
        standard deviation. "robust" divides each by its interquartile range, or by its standard
        deviation if that range is 0. None takes numbers as they are. "auto" is "standard" for a
        table that has a measured category or time column, unless it has a column of vectors or the
        metric is "cosine". For any other table "auto" is None, so plain numbers have
        imbalanced-learn's distances.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" finds neighbours by angle, and gives a new row a length between its parents'.
    exclude : list of names, positions or booleans, or None, default=None
        Columns, such as ids, that are not measured. A new row has its seed row's values in them.
    missing : {"raise", "keep"}, default="raise"
        With "raise", a missing number is an error in any row that the method measures. With "keep",
        the search fills it from a random row of the same class, and a new row has its seed row's
        cell wherever either parent's is missing. Infinity is always an error.
    small_classes : {"raise", "shrink"}, default="raise"
        "shrink" gives a class of too few rows all its other rows as neighbours, and repeats a
        lone row.
    n_jobs : int or None, default=None
        CPU threads. None and -1 mean all that the process's affinity, a container's quota and
        ``OMP_NUM_THREADS`` allow.
    progress : bool, default=False
        Shows a bar for steps that take over a second.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of new rows of each class.
    provenance_ : Provenance
        The ``seed``, ``neighbor``, ``step`` and ``synthetic`` flag of each output row. ``seed`` and
        ``neighbor`` are row numbers in X, so ``weights[provenance_.seed]`` carries weights or ids
        along. For an original row or a copy they are equal, and ``step`` is 0.
    device_ : str
        The device that ran.
    engine_ : str or None
        The engine that searched, or None if no search of ours was needed.
    recall_ : float
        With ``engine="ivf"``, the lowest recall that was measured for a class.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Notes
    -----
    The distance is Euclidean over the number columns, with these additions:

    - Scales come from the finite values in a fixed random sample of up to 65,536 rows. A wider
      table has a smaller sample, down to 2,048 rows. A constant column is left as it is.
    - Two different categories are as far apart as the median standard deviation of the scaled
      number columns, or 1 if that median is 0. A search within a class takes the median from that
      class. A search across classes takes it from all classes but the largest.
    - With ``scale=None``, a time column gets the median standard deviation of the number columns,
      so its unit changes nothing. An array of times is measured in its one unit.
    - With ``metric="cosine"``, each column of vectors has its own angle, and other columns count as
      usual. In a table with no such column, all numbers but the times make one vector. A vector of
      zeros is an error, and a blend of zero length gives the seed row.

    A table of only text and categories has nothing to interpolate. Its new rows are copies, and a
    warning says so. Use :class:`SMOTEN` for categories, and vectorise free text first.

    A fitted sampler holds no GPU memory unless it has a cuML estimator, so its pickle loads on a
    machine with no GPU.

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
            rows, seed_order = problem.target.rows(code), self.seed_order(problem, code)
            yield ClassPlan(code, count, rows, rows, self.k_neighbors, seed_order)
