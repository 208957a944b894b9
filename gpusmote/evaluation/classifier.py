"""A classifier that resamples what it learns from, and nothing that it is tested on."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_array, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusmote import migration
from gpusmote.containers import as_table
from gpusmote.devices import Cpu


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ResampledClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fit a classifier on resampled rows, and predict on rows as they are.

    Use it as the last step of a scikit-learn ``Pipeline``. Each fold of a search is then resampled
    after it is split, so no new row reaches a test set. Resampling inflates the probabilities of
    small classes: wrap this in ``CalibratedClassifierCV`` to correct them.

    Parameters
    ----------
    sampler : estimator with ``fit_resample``
    estimator : classifier

    Attributes
    ----------
    sampler_, estimator_ : estimator
        The fitted copies.
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpusmote import SMOTE
    >>> X, y = make_classification(200, weights=[0.9], random_state=0)
    >>> model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression()).fit(X, y)
    >>> model.predict(X).shape
    (200,)
    """

    def __init__(self, sampler: Any, estimator: Any) -> None:
        self.sampler = sampler
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Resample, then fit the estimator.

        Parameters
        ----------
        X, y
            As for the sampler's ``fit_resample``.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            A new row gets the weight of its seed.
        **fit_params
            For the estimator's ``fit``. A pipeline's ``step__sample_weight`` is carried along too.
        """
        for name, method in (("sampler", "fit_resample"), ("estimator", "predict")):
            if not hasattr(getattr(self, name), method):
                raise TypeError(
                    f"The {name!r} parameter must have a {method} method; got "
                    f"{getattr(self, name)!r}. The sampler comes first."
                )
        if y is None:
            raise ValueError(
                "ResampledClassifier requires y to be passed, but the target y is None."
            )
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        X = self._checked(X)
        validate_data(self, X, skip_check_array=True)
        sampler, n_rows = clone(self.sampler), np.shape(X)[0]
        params = fit_params | ({} if sample_weight is None else {"sample_weight": sample_weight})
        weights = {
            name: _weights(value, n_rows, name)
            for name, value in params.items()
            if name.rpartition("__")[2] == "sample_weight" and value is not None
        }
        if weights and not hasattr(type(sampler), "provenance_"):
            raise TypeError(
                f"{type(sampler).__name__} does not say where its rows come from, so it cannot "
                "carry sample_weight. Use a gpusmote sampler."
            )
        X, y = sampler.fit_resample(X, y)
        if weights:
            seeds = sampler.provenance_.seed
            for name, table in weights.items():
                with table.scope():
                    params[name] = table.take(seeds)
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        self.sampler_ = sampler
        return self

    def _checked(self, X: Any) -> Any:
        """Plain arrays get scikit-learn's checks. Frames and tensors stay what they are."""
        if hasattr(X, "shape") and not isinstance(X, np.ndarray) and not sparse.issparse(X):
            return X
        takes_text = get_tags(self.sampler).input_tags.string
        if takes_text and isinstance(X, (list, tuple)):  # as an array, its numbers would be text
            return X
        return check_array(
            X,
            accept_sparse=True,
            dtype=None if takes_text else "numeric",
            ensure_all_finite=False,
            allow_nd=True,
            estimator=self,
        )

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def _ask(self, method: str, X: Any, params: dict[str, Any]) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(X, **params)

    def predict(self, X: Any, **params: Any) -> Any:
        """The estimator's class for each row of X."""
        return self._ask("predict", X, params)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
        """The estimator's probabilities, which reflect the resampled class sizes."""
        return self._ask("predict_proba", X, params)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """The logarithms of those probabilities."""
        return self._ask("predict_log_proba", X, params)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The estimator's scores."""
        return self._ask("decision_function", X, params)

    def __getstate__(self) -> dict[str, Any]:
        return migration.numbered(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migration.upgraded(state, self))

    def __sklearn_tags__(self) -> Tags:
        tags, first, last = (
            super().__sklearn_tags__(),
            *map(get_tags, (self.sampler, self.estimator)),
        )
        tags.classifier_tags = copy.copy(last.classifier_tags or tags.classifier_tags)
        tags.classifier_tags.multi_label = False
        tags.non_deterministic = last.non_deterministic
        tags.input_tags.positive_only = last.input_tags.positive_only
        tags.input_tags.string = first.input_tags.string
        tags.input_tags.sparse = first.input_tags.sparse and last.input_tags.sparse
        # A sampler refuses NaN only in the rows that it must measure.
        tags.input_tags.allow_nan = last.input_tags.allow_nan
        return tags


def _weights(given: Any, n_rows: int, name: str) -> Any:
    table = as_table(np.full(n_rows, given) if np.isscalar(given) else given, Cpu(), name)
    if table.shape != (n_rows,):
        raise ValueError(f"{name} has shape {table.shape}, but X has {n_rows:,} rows.")
    return table
