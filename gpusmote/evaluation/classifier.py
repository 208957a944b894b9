"""A classifier that resamples what it learns from, and nothing that it is tested on."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import InputTags, Tags, check_array, column_or_1d, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusmote.containers import read_once
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.fitting import fit_model
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.routing import INNER_GROUPS, KeepsGroups, add_samplers, is_routing
from gpusmote.evaluation.pipeline.rows import Params, split_params
from gpusmote.evaluation.pipeline.steps import Steps

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def _named_steps(sampler: Any) -> list[tuple[str, Any]]:
    return [(f"sampler{number}", step) for number, step in enumerate(nested.samplers_of(sampler))]


class ResampledClassifier(MetaEstimatorMixin, ClassifierMixin, KeepsGroups):
    """Fit a classifier on resampled rows, and predict on rows as they are.

    It is fitted as a :class:`Pipeline` of the two is, and the notes there on weights and early
    stopping apply. A search belongs around this class, and is an error inside it. Resampling
    inflates the probabilities of small classes: wrap this in ``CalibratedClassifierCV`` to correct
    them.

    Parameters
    ----------
    sampler : estimator with ``fit_resample``, "passthrough" or None
        It may be a pipeline of samplers. The last two mean no resampling, which a grid can try.
    estimator : classifier
        It may be a pipeline.

    Attributes
    ----------
    sampler_, estimator_ : estimator
        The fitted copies.
    classes_, coef_, feature_importances_ : ndarray
        The estimator's, if it has them.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Notes
    -----
    It can be the last step of scikit-learn's own pipeline, which fits its transformers on all rows.
    To keep validation rows from those too, use gpusmote's :class:`Pipeline`.

    Both classes pass scikit-learn's estimator checks, given a sampler with a ``random_state`` and
    ``small_classes="shrink"``, with two exceptions. A weight of 2 is not the same as a repeated
    row, since the repeat changes the neighbours. And a pipeline fits its steps in place.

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Resample, then fit the estimator.

        Parameters
        ----------
        X, y
            As for the sampler's ``fit_resample``.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            A row of weight 0 is left out, and a new row gets the weight of its seed row.
        groups : array-like of shape (n_samples,) or None, default=None
            Each group stays whole in every split that gpusmote makes, as for early stopping. Under
            metadata routing they are requested by default.
        **fit_params
            For the estimator's ``fit``. With ``sampler__groups``, both parents of a new row come
            from one group. Under metadata routing, the sampler and the estimator get those that
            they request.
        """
        given = {"sample_weight": sample_weight, "groups": groups}
        steps = Steps(self, fit_params | {n: one for n, one in given.items() if one is not None})
        if y is None:
            raise ValueError("This classifier requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        fit_model(steps, self._checked(read_once(X)), y)
        return self

    def start_fit(self, params: Params) -> tuple[Pipeline, Params]:
        """Make the copies to fit, and return them as a pipeline, with the arguments for that.

        :meth:`fit` calls this, and so does a :class:`Pipeline` that ends in this classifier.

        :meta private:
        """
        needs = {"sampler": "fit_resample"} if self._resamples else {}
        for name, method in (needs | {"estimator": "predict"}).items():
            if not hasattr(getattr(self, name), method):
                raise TypeError(
                    f"The {name!r} parameter must have a {method} method; got "
                    f"{getattr(self, name)!r}. The sampler comes first."
                )
        self.sampler_ = clone(self.sampler, safe=self._resamples)
        self.estimator_ = clone(self.estimator)
        steps, named = _named_steps(self.sampler_), {}
        if self._resamples or not nested.has_sampler(self.estimator):
            own, params = split_params(params, "sampler")
            takers = [name for name, step in steps if nested.takes_groups(step)]
            named = {f"{taker}__{name}": own[name] for taker in takers for name in own}
            if "groups" in own:  # They stay whole in a split, even if no sampler takes them.
                named[INNER_GROUPS] = own["groups"]
        requests = BaseEstimator.get_metadata_routing(self).fit.requests
        for name, value in params.items():
            if name in ("groups", INNER_GROUPS) or (is_routing() and not requests.get(name)):
                named[name] = value
            elif is_routing() or "__" in name:
                named[f"estimator__{name}"] = value
            else:  # What names no step of the estimator's pipeline is for its last.
                named[f"estimator__{nested.steps_to_final(self.estimator)}{name}"] = value
        return Pipeline([*steps, ("estimator", self.estimator_)]), named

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
        dtype = None if takes_text else "numeric"
        return check_array(
            X,
            accept_sparse=True,
            dtype=dtype,
            ensure_all_finite=False,
            allow_nd=True,
            estimator=self,
        )

    @property
    def _first_fitted(self) -> Any:
        """The first step that has noted the columns of X, which no sampler changes."""
        noted = [one for one in nested.samplers_of(self.sampler_) if hasattr(one, "n_features_in_")]
        return noted[0] if noted else self.estimator_

    n_features_in_ = property(lambda self: self._first_fitted.n_features_in_)
    feature_names_in_ = property(lambda self: self._first_fitted.feature_names_in_)
    classes_ = property(lambda self: self.estimator_.classes_)
    coef_ = property(lambda self: self.estimator_.coef_)
    feature_importances_ = property(lambda self: self.estimator_.feature_importances_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata for ``fit`` and for each kind of prediction goes to the estimator's."""
        methods = MethodMapping()
        for method in ("fit", *_PREDICTIONS):
            methods.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        add_samplers(router, _named_steps(self.sampler))
        return router.add(estimator=self.estimator, method_mapping=methods)

    def _ask(self, method: str, X: Any, params: Params) -> Any:
        check_is_fitted(self)
        if is_routing():
            params = process_routing(self, method, **params)["estimator"][method]
        return getattr(self.estimator_, method)(X, **params)

    def predict(self, X: Any, **params: Any) -> Any:
        """The estimator's class for each row of X."""
        return self._ask("predict", X, params)

    @available_if(nested.estimator_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
        """The estimator's probabilities, which reflect the resampled class sizes."""
        return self._ask("predict_proba", X, params)

    @available_if(nested.estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """The logarithms of those probabilities."""
        return self._ask("predict_log_proba", X, params)

    @available_if(nested.estimator_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The estimator's scores."""
        return self._ask("decision_function", X, params)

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
