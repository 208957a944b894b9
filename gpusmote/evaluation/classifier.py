"""A classifier that resamples what it learns from, and nothing that it is tested on."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import InputTags, Tags, check_array, column_or_1d, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusmote import migration
from gpusmote.containers import read_once
from gpusmote.evaluation.pipeline.fitting import fit_resampled, requested_by
from gpusmote.evaluation.pipeline.nested import samplers_of
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.rows import Params, Rows, split_params

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ResampledClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fit a classifier on resampled rows, and predict on rows as they are.

    Use it as the last step of a scikit-learn ``Pipeline``. Each fold of a search is then resampled
    after it is split, so no new row reaches a test set. Resampling inflates the probabilities of
    small classes: wrap this in ``CalibratedClassifierCV`` to correct them.

    A classifier that stops early gets original rows that are held out before resampling. A search
    belongs around this class, and is an error inside it.

    Parameters
    ----------
    sampler : estimator with ``fit_resample``, "passthrough" or None
        The last two mean no resampling.
    estimator : classifier

    Attributes
    ----------
    sampler_, estimator_ : estimator
        The fitted copies.
    classes_, coef_, feature_importances_ : ndarray
        The estimator's, if it has them.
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

    # Under metadata routing, it is by default the estimator's own request that asks for weights.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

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
            A new row gets the weight of its seed row.
        **fit_params
            For the estimator's ``fit``. A pipeline's ``step__sample_weight`` is carried along too.
            ``sampler__groups`` goes to the sampler. Under metadata routing, the sampler and the
            estimator get those that they request.
        """
        needs = {"sampler": "fit_resample"} if self._resamples else {}
        for name, method in (needs | {"estimator": "predict"}).items():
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
        X = self._checked(read_once(X))
        validate_data(self, X, skip_check_array=True)
        params = fit_params | ({} if sample_weight is None else {"sample_weight": sample_weight})
        own, params = split_params(params, "sampler")
        if get_config()["enable_metadata_routing"]:
            own |= requested_by(self.sampler, params)
        params = self._arguments(y, self._routed("fit", params))
        sampler, estimator = clone(self.sampler, safe=self._resamples), clone(self.estimator)
        fit_resampled(sampler, estimator, Rows(X, y), params, own, own.get("groups"))
        self.sampler_, self.estimator_ = sampler, estimator
        return self

    def _arguments(self, y: Any, params: Params) -> Params:
        """What the estimator's ``fit`` gets. A subclass may add to that."""
        return params

    def to_sklearn(self) -> Any:
        """A copy of the fitted estimator, which predicts the same and has no gpusmote in it."""
        check_is_fitted(self)
        return plain_copy(self.estimator_)

    @property
    def _resamples(self) -> bool:
        return self.sampler not in (None, "passthrough")

    @property
    def _sampler_input(self) -> InputTags:
        """What the sampler takes. Without one, or if it has no tags, nothing is ruled out."""
        if hasattr(self.sampler, "__sklearn_tags__"):
            return get_tags(self.sampler).input_tags
        return InputTags(string=True, sparse=True)

    def _checked(self, X: Any) -> Any:
        """Plain arrays get scikit-learn's checks. Frames and tensors stay what they are."""
        is_other = hasattr(X, "shape") and not isinstance(X, np.ndarray) and not sparse.issparse(X)
        if is_other or not self._resamples:
            return X
        takes_text = self._sampler_input.string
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

    @property
    def coef_(self) -> Any:
        return self.estimator_.coef_

    @property
    def feature_importances_(self) -> Any:
        return self.estimator_.feature_importances_

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata for ``fit`` and for each kind of prediction goes to the estimator's."""
        methods = MethodMapping()
        for method in ("fit", *_PREDICTIONS):
            methods.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for number, step in enumerate(samplers_of(self.sampler)):
            router.add(
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
                **{f"sampler{number}": step},
            )
        return router.add(estimator=self.estimator, method_mapping=methods)

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The arguments for the estimator's method: those that it or this object has requested."""
        if not get_config()["enable_metadata_routing"]:
            return params
        requests = getattr(super().get_metadata_routing(), method).requests
        own = {name: value for name, value in params.items() if requests.get(name)}
        others = {name: value for name, value in params.items() if name not in own}
        return dict(process_routing(self, method, **others)["estimator"][method]) | own

    def _ask(self, method: str, X: Any, params: dict[str, Any]) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(X, **self._routed(method, params))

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
        tags, last = super().__sklearn_tags__(), get_tags(self.estimator)
        first = self._sampler_input if self._resamples else last.input_tags
        tags.classifier_tags = copy.copy(last.classifier_tags or tags.classifier_tags)
        tags.classifier_tags.multi_label = False
        tags.non_deterministic = last.non_deterministic
        tags.input_tags.positive_only = last.input_tags.positive_only
        tags.input_tags.string = first.string
        tags.input_tags.sparse = first.sparse and last.input_tags.sparse
        # A sampler refuses NaN only in the rows that it must measure.
        tags.input_tags.allow_nan = last.input_tags.allow_nan
        return tags
