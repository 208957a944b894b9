"""Under-sampling by the centres of clusters."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from gpusmote.containers import Lineage, Table
from gpusmote.core.plan import Provenance, Selection
from gpusmote.core.problem import Problem
from gpusmote.devices import Parents, numbers
from gpusmote.neighbors.distance.columns import flags
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.params import (
    RandomParameters,
    Rule,
    SearchParameters,
    one_of,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.estimators import estimator_state, host_array, host_rows


def _is_clusterer(value: Any) -> bool:
    return value is None or (hasattr(value, "get_params") and "n_clusters" in value.get_params())


_CLUSTERER: Rule = (_is_clusterer, "None or a clusterer with n_clusters and cluster_centers_")


@with_parameters
class ClusterCentroids(UnderSampler, SearchParameters, RandomParameters):
    """Replace each class by the centres of as many clusters as it is to have rows.

    ``provenance_`` traces a centre to the nearest row of its class, and marks it as synthetic. It
    has that row's categories, flags, excluded columns and missing cells. Its other numbers are
    rounded to their column's type. Clusters are found on the host. The output is in order of class.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        How many rows each class keeps, as in :class:`RandomUnderSampler`.
    random_state
        As in :class:`SMOTE`.
    estimator : clusterer or None, default=None
        It needs ``n_clusters`` and ``cluster_centers_``. None is ``KMeans`` on one thread, since
        more would change its last bits. ``KMeans(random_state=0)`` uses all.
    voting : {"auto", "soft", "hard"}, default="auto"
        "soft" gives the centres, and "hard" the row nearest to each. "auto" is "hard" for sparse X.
    device, engine, scale, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    estimator_ : estimator
        The clusterer, as fitted to the last class.
    voting_ : {"soft", "hard"}
        The voting that was used.
    sampling_strategy_ : dict
        The number of rows that each class was asked to keep.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The clusterer sees categories and scaled columns as the SVM of :class:`SVMSMOTE` does.

    Flags are boolean columns, and integer columns of only 0s and 1s.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = ClusterCentroids(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [20, 20]
    """

    estimator: Any = parameter(default=None, rule=_CLUSTERER)
    voting: str = parameter(default="auto", rule=one_of("auto", "soft", "hard"))
    metric: str = parameter(init=False)

    traits = UnderSampler.traits.replace(has_sample_indices=False, slowness=3)

    @property
    def provenance_(self) -> Provenance:
        """The nearest row of each row of the last output, worked out when asked for."""
        return super().provenance_._replace(synthetic=self._is_centre.copy())

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        return self._clustered(problem)[0]

    def resample(self, problem: Problem) -> tuple[Any, Any]:
        table, target = problem.container, problem.target
        self.voting_ = self.voting
        if self.voting == "auto":
            self.voting_ = "hard" if table.sparse else "soft"
        is_soft = self.voting_ == "soft"
        if is_soft and table.differentiable:
            raise ValueError(
                "X requires grad, but the centres of clusters cannot carry a gradient. Pass "
                "X.detach(), or voting='hard'."
            )
        with problem.work_space():
            rows, centres = self._clustered(problem)
        is_centre = np.isin(target.codes[rows], list(problem.requested)) & is_soft
        if is_centre.any():
            with table.device.work_space():
                shifts = _shifts(problem, rows[is_centre], centres)
            X = _shifted(table, rows, is_centre, shifts)
        else:
            X = table.take(rows)
        self.last_plan, self._is_centre = Selection(rows), is_centre
        return X, target.take(rows)

    def _clustered(self, problem: Problem) -> tuple[np.ndarray, list[np.ndarray]]:
        """The row behind each output row, and the scaled numbers of each class's centres."""
        from sklearn.cluster import KMeans

        target, is_own = problem.target, self.estimator is None
        self.estimator_ = (
            KMeans(random_state=estimator_state(problem)) if is_own else clone(self.estimator)
        )
        X, origin = host_rows(problem, may_densify=is_own)
        kept, centres = [target.rows(code) for code in range(len(target.classes))], []
        for code, count in problem.requested.items():
            if not count:
                kept[code] = kept[code][:0]
                continue
            found = self._centres(X[kept[code]], count)
            centres.append(found[:, : len(origin)] + origin)
            points = X[kept[code]].astype(np.float64, copy=False)
            own = sparse.csr_array(found) if sparse.issparse(points) else found
            kept[code] = kept[code][problem.nearest_points(points, own)]
        return np.concatenate(kept), centres

    def _centres(self, points: Any, count: int) -> np.ndarray:
        # The sums of KMeans depend on how many threads share them.
        with threadpool_limits(1 if self.estimator is None else None, "openmp"):
            self.estimator_.set_params(n_clusters=count).fit(points)
        if not hasattr(self.estimator_, "cluster_centers_"):
            raise ValueError(
                f"{type(self.estimator_).__name__} has no cluster_centers_. Pass an estimator "
                "that has, such as KMeans or MiniBatchKMeans."
            )
        centres = host_array(self.estimator_.cluster_centers_).astype(np.float64)
        if self.estimator is not None or sparse.issparse(points):
            return centres
        # Its rounding would otherwise put tiny negative numbers in a column of counts.
        return centres.clip(points.min(axis=0), points.max(axis=0))


def _shifts(problem: Problem, rows: np.ndarray, centres: list[np.ndarray]) -> np.ndarray:
    """The way from each number of these rows to their centres'. Gaps and flags stay as they are."""
    table = problem.table
    shifts = np.concatenate(centres)
    for divisor in problem.divisors():
        shifts *= divisor
    values = table.gather(rows)
    shifts -= values.toarray() if table.sparse else table.device.download(values)
    shifts[np.isnan(shifts)] = 0.0
    # Rounding the means of flags would leave most centres with no level of a one-hot group.
    if problem.container.whole_numbers().any():
        every = table.gather(np.arange(table.n_rows))
        shifts[:, flags(problem.container, every, table.device)] = 0.0
    return shifts


def _shifted(table: Table, rows: np.ndarray, is_moved: np.ndarray, shifts: np.ndarray) -> Any:
    """These rows in the user's container and types, with shifts added to those that are moved."""
    device, n = table.device, len(rows)
    with device.work_space():
        parents = Parents(*map(device.upload, [rows, rows, np.zeros(n), np.full(n, -1)]))
    if table.sparse:
        cells = sparse.coo_array(shifts)
        where = np.flatnonzero(is_moved)[cells.row], table.schema.numeric_places[cells.col]
        spread = sparse.csr_array((cells.data, where), (n, table.schema.width))
        block = table.columns[0].block
        outs = [block.data[rows] + spread[:, table.block_places[0]]]
        outs[0].data = numbers.narrow(outs[0].data, block.kind)
        # A sparse frame copies each row whose parents are the same.
        parents = parents._replace(neighbor=np.where(is_moved, -1, rows))
    else:
        spread = np.zeros((n, table.schema.width))
        spread[np.ix_(is_moved, table.schema.numeric_places)] = shifts
        outs = table.empty_blocks(n)
        for (block, _, _), places, out in zip(table.columns, table.block_places, outs, strict=True):
            device.adjust(block, parents, None, device.upload(spread.take(places, axis=1)), out)
    # Like rows that are rescaled under the cosine metric, these do not follow from their parents.
    return table.assemble(outs, Lineage(lambda: parents, donors=None, cosine=True, xp=device.xp))
