"""SVM-SMOTE (Nguyen, Cooper and Kamei, 2011)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.core.plan import ClassPlan, StepRange
from gpusmote.core.problem import Counts, Problem
from gpusmote.devices.threads import interruptibly
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    NEIGHBORS,
    Rule,
    SmoteParameters,
    estimator_with,
    is_number,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view, warn_all_seeds
from gpusmote.samplers.support.estimators import host_array, rows_for
from gpusmote.schema.levels import exact_array

# With this many cells for each stored one, a dense fit was three times as fast. They tie near 40.
_CELLS_PER_STORED = 16

_SHARE: Rule = (lambda value: is_number(value, 0, 1), "a number from 0 to 1")


@with_parameters
class SVMSMOTE(OverSampler, SmoteParameters):
    """SMOTE from a class's support vectors, which share the new rows evenly.

    One with mostly neighbours of its own class steps away from a neighbour, to widen the class;
    any other steps towards one. Those with no neighbour of their class are noise and are left out.
    If none is left, all rows of the class are seed rows, and a warning says so.

    The SVM is fitted once. cuML's gets GPU data where it is, and any other gets a copy on the host.
    After Ctrl-C the call returns at once, but scikit-learn's fit runs to its end in the background.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors
        As in :class:`SMOTE`.
    m_neighbors : int or neighbours object, default=10
        How many neighbours, of any class, judge a support vector.
    svm_estimator : estimator or None, default=None
        Must have ``support_`` once fitted. The default is scikit-learn's ``SVC``.
    out_step : float from 0 to 1, default=0.5
        The longest step away, as a share of the distance to the neighbour.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    svm_estimator_ : estimator
        The fitted SVM.
    nn_k_, nn_m_ : estimator
        Unfitted neighbours objects that describe the searches.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The estimator sees a category column as indicators of its 64 commonest levels. Where columns are
    scaled, or one holds times, it sees each number column less that column's median.

    If a sparse X stores a 16th of its cells or more, the default SVM is fitted to dense rows, which
    is faster. Its ``support_vectors_`` and ``dual_coef_`` are then dense.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = SVMSMOTE(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any = parameter(default=5, rule=NEIGHBORS)
    m_neighbors: Any = parameter(default=10, rule=NEIGHBORS)
    svm_estimator: Any = parameter(default=None, rule=estimator_with("fit"))
    out_step: float = parameter(default=0.5, rule=_SHARE)

    traits = OverSampler.traits.replace(neighbors_parameter="k_neighbors", slowness=4)
    nn_k_ = neighbors_view("k_neighbors")
    nn_m_ = neighbors_view("m_neighbors")

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        rows = np.intersect1d(self._support(problem), problem.rows_of(wanted))
        n_other, m = problem.count_other_class(rows, "m_neighbors", self.m_neighbors)
        usable, furthest = np.zeros(problem.table.n_rows, bool), np.ones(problem.table.n_rows)
        usable[rows] = n_other < m
        furthest[rows[2 * n_other < m]] = -self.out_step

        def step_range(seeds: np.ndarray, neighbors: np.ndarray) -> StepRange:
            return 0, furthest[seeds]

        for code, count in wanted.items():
            own = problem.target.rows(code)
            seeds = own[usable[own]]
            if not len(seeds):
                warn_all_seeds(self, problem, code, "support vector that is not noise")
                seeds = own
            seed_order = problem.shuffled(code, len(seeds))
            yield ClassPlan(code, count, seeds, own, self.k_neighbors, seed_order, step_range)

    def _support(self, problem: Problem) -> np.ndarray:
        from sklearn.svm import SVC, NuSVC

        classes = problem.target.classes  # kept where scikit-learn takes them, for class_weight
        if classes.dtype == object:
            classes = exact_array(classes)
        if classes.dtype.kind not in "biufU" and not all(isinstance(c, str) for c in classes):
            classes = np.arange(len(classes))
        y = classes[problem.target.codes]
        with rows_for(self.svm_estimator, problem) as X:
            svm = self._new_svm(X, problem.table.sparse)
            if isinstance(svm, (SVC, NuSVC)):  # another library's may be tied to this thread's GPU
                interruptibly(lambda: svm.fit(X, y))
            else:
                svm.fit(X, y)
            if not hasattr(svm, "support_"):
                raise TypeError(
                    f"svm_estimator needs a fitted support_, which {svm!r} does not have."
                )
            self.svm_estimator_ = svm
            return host_array(svm.support_).astype(np.int64)

    def _new_svm(self, X: Any, is_sparse: bool) -> Any:
        from sklearn.base import clone
        from sklearn.svm import SVC

        from gpusmote.samplers.support.dense_svc import DenseSVC

        if self.svm_estimator is not None:
            return clone(self.svm_estimator)
        if is_sparse and X.shape[0] * X.shape[1] <= _CELLS_PER_STORED * X.nnz:
            return DenseSVC()
        return SVC()

    def __getstate__(self) -> dict[str, Any]:
        """A ``DenseSVC`` is internal, so only its attributes are stored."""
        from gpusmote.samplers.support.dense_svc import DenseSVC

        state = super().__getstate__()
        if isinstance(state.get("svm_estimator_"), DenseSVC):
            state["_dense_svm"] = vars(state.pop("svm_estimator_"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from gpusmote.samplers.support.dense_svc import DenseSVC

        super().__setstate__(state)
        if attributes := self.__dict__.pop("_dense_svm", None):
            self.svm_estimator_ = DenseSVC()
            self.svm_estimator_.__dict__.update(attributes)
