"""The instance hardness threshold (Smith, Martinez and Giraud-Carrier, 2014)."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_random_state  # Both are in its public reference.

from gpusmote.containers import Table, is_instance
from gpusmote.core.problem import Problem
from gpusmote.devices.threads import thread_count
from gpusmote.errors import Either, Message
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.params import (
    ColumnParameters,
    RandomParameters,
    Rule,
    estimator_with,
    is_int,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.estimators import estimator_state, host_array, host_rows
from gpusmote.schema.selection import select_columns

_CLASSIFIER = estimator_with("fit", "predict_proba")
_FOLDS: Rule = (
    lambda cv: (is_int(cv) and cv > 1) or hasattr(cv, "get_n_splits"),
    "an int of at least 2, or a splitter",
)


@with_parameters
class InstanceHardnessThreshold(UnderSampler, ColumnParameters, RandomParameters):
    """Keep the rows to whose own class a classifier gives the highest probability.

    The probabilities are cross-validated, on the host. Where rows tie at the threshold, a random
    part of them is kept, so that each class has the count that was asked for. The output is in
    order of class.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, or None, default=None
        None is a random forest of 100 trees. Its random states are set from ``random_state``.
    sampling_strategy : str, float, dict or callable, default="auto"
        How many rows each class keeps, as in :class:`RandomUnderSampler`.
    random_state
        As in :class:`SMOTE`.
    cv : int or splitter, default=5
        The number of shuffled, stratified folds, or a splitter that tests each row once.
    device, scale, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    estimator_ : estimator
        The unfitted classifier, of which each fold fits a copy.
    sampling_strategy_ : dict
        The number of rows that each class was asked to keep.
    provenance_, device_, engine_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    What your estimator is given depends on its kind. It never gets the columns in ``exclude``.

    - One that has a ``ColumnTransformer``, an encoder or a vectoriser gets the table as it is.
    - One from another library, or with a ``FunctionTransformer`` or ``categorical_features``, gets
      the table without its ids. If it fails on that, or ``scale`` is "standard" or "robust", it
      gets numbers.
    - Any other gets numbers. A category column is then indicators of its 64 commonest levels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = InstanceHardnessThreshold(cv=2, random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [20, 20]
    """

    estimator: Any = parameter(default=None, rule=_CLASSIFIER, first=True)
    cv: Any = parameter(default=5, rule=_FOLDS)

    traits = UnderSampler.traits.replace(slowness=8)

    @property
    def copies_rows(self) -> bool:
        """An estimator with an encoder reads X itself, so no column needs a role."""
        return any(map(_is_encoder, _parts(self.estimator)))

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        target, ease = problem.target, self._own_probabilities(problem)
        kept = [target.rows(code) for code in range(len(target.classes))]
        for code, count in problem.requested.items():
            rows = kept[code][problem.shuffled(code, len(kept[code]))]
            kept[code] = np.sort(rows[(-ease[rows]).argsort(kind="stable")[:count]])
        return np.concatenate(kept)

    def _own_probabilities(self, problem: Problem) -> np.ndarray:
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import StratifiedKFold, cross_val_predict

        seed = estimator_state(problem)
        state, codes = check_random_state(seed), problem.target.codes
        n_jobs, prefer = self.n_jobs, None
        if self.estimator is None:
            # Threads share out the folds, not the trees, whose sums would then have no fixed order.
            self.estimator_ = RandomForestClassifier(random_state=seed)
            n_jobs, prefer = thread_count(self.n_jobs), "threads"
        else:
            self.estimator_ = _seeded(self.estimator, state)
        folds = self.cv
        if is_int(folds):
            if (largest := problem.target.counts.max()) < folds:
                lower = Either(" Lower cv.", Message(" Use {RandomUnderSampler}."))
                raise ValueError(
                    Message(
                        "cv={folds} needs a class of at least {folds} rows, but the largest has "
                        "{largest}.{advice}",
                        folds=folds,
                        largest=largest,
                        advice=problem.target.continuous_note() or lower,
                    )
                )
            folds = StratifiedKFold(folds, shuffle=True, random_state=state)

        def predict(X: Any) -> np.ndarray:
            with joblib.parallel_config(prefer=prefer):
                found = cross_val_predict(
                    self.estimator_, X, codes, cv=folds, n_jobs=n_jobs, method="predict_proba"
                )
            return found[np.arange(len(codes)), codes]

        table = problem.container
        if self.copies_rows:
            return predict(_as_given(table, select_columns(table.schema, self.exclude, "exclude")))
        is_table = table.names is not None or table.schema.categories
        is_scale_asked = self.scale not in ("auto", None)
        if is_table and not is_scale_asked and any(map(_may_encode, _parts(self.estimator))):
            # Only a trial shows whether it can read this table. Each library has its own errors.
            with contextlib.suppress(Exception):
                return predict(_as_given(table, table.schema.unmeasured))
        return predict(host_rows(problem, may_densify=self.estimator is None)[0])


def _parts(estimator: Any) -> list[Any]:
    """An estimator, if any, and all those inside it."""
    inner = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [part for part in (estimator, *inner) if hasattr(part, "fit")]


def _is_encoder(part: Any) -> bool:
    names = (kind.__name__ for kind in type(part).__mro__)
    return any(name.endswith(("ColumnTransformer", "Encoder", "Vectorizer")) for name in names)


def _may_encode(part: Any) -> bool:
    """Whether it is anything but one of scikit-learn's estimators that take only numbers."""
    is_foreign = not type(part).__module__.startswith("sklearn.")
    return is_foreign or hasattr(part, "categorical_features") or hasattr(part, "func")


def _as_given(table: Table, dropped: Sequence[int]) -> Any:
    """X without some columns and forms of y, in a container that scikit-learn can cut in folds."""
    X = table.take(np.arange(table.n_rows))
    if table.device.is_gpu or is_instance(X, "datasets", "Dataset"):
        X = X.to_pandas() if hasattr(X, "to_pandas") else host_array(X)
    if dropped := [*dropped, *table.schema.labels]:
        kept = np.delete(np.arange(table.n_features), dropped).tolist()
        X = _safe_indexing(np.array(X, object) if isinstance(X, list) else X, kept, axis=1)
    return X


def _seeded(estimator: Any, state: np.random.RandomState) -> Any:
    """A copy with each of its random states drawn, in imbalanced-learn's order."""
    names = sorted(estimator.get_params())
    names = [name for name in names if name.rpartition("__")[2] == "random_state"]
    return clone(estimator).set_params(**{name: state.randint(2**31 - 1) for name in names})
