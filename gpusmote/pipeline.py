"""scikit-learn's pipeline, with samplers among its steps.

Slicing, tags, ``set_output`` and the diagram are inherited. Fitting is in ``evaluation/``, where
``ResampledClassifier`` shares it. Every other method is answered by a plain scikit-learn pipeline
of the same fitted steps, with "passthrough" in place of each sampler. None of this names anything
private of scikit-learn's, or inherits a default from it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

from sklearn import pipeline
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusmote.evaluation.pipeline.fitting import fit_model, present_rows
from gpusmote.evaluation.pipeline.nested import is_passthrough, is_sampler, without_samplers
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.routing import KeepsGroups, add_samplers
from gpusmote.evaluation.pipeline.rows import Params
from gpusmote.evaluation.pipeline.steps import Steps

__all__ = ["Pipeline", "make_pipeline"]


def _has(method: str) -> Callable[[Pipeline], bool]:
    return lambda model: hasattr(without_samplers(model), method)


def _skips_samplers(method: str) -> Any:
    """scikit-learn's method of this name, run on all steps but the samplers."""

    @functools.wraps(getattr(pipeline.Pipeline, method))
    def run(self: Pipeline, *args: Any, **params: Any) -> Any:
        return getattr(without_samplers(self), method)(*args, **params)

    return available_if(_has(method))(run)


class Pipeline(KeepsGroups, pipeline.Pipeline):
    """A chain of transformers and samplers, and perhaps a final model.

    A sampler acts only while the pipeline is fitted, so each fold of a search is resampled after it
    is split, and predictions have one row for each row of X. A search belongs around the pipeline,
    and is an error after a sampler.

    Parameters
    ----------
    steps : list of (str, estimator)
        A sampler is anything with ``fit_resample``, from any library. "passthrough" and None do
        nothing. A pipeline that resamples may be a step only in the last place.
    transform_input : list of str or None, default=None
        The arguments of ``fit`` that are transformed as X is, such as ``X_val`` or ``eval_set``.
        They are never resampled. This needs no metadata routing.
    memory : str, joblib.Memory or None, default=None
        Caches each fitted step but the last, with its output. Those steps are then fitted as
        copies, so read them from ``named_steps``. A cached sampler repeats its rows, even with no
        ``random_state``.
    verbose : bool, default=False
        Prints the time that each step takes to fit.

    Notes
    -----
    ``fit`` drops the rows of weight 0, sets validation rows aside if the model needs them, and then
    fits each step on the rest. A sampler's ``provenance_`` counts the rows that it was given.

    **Weights.** Give a ``sample_weight`` for each row of X. A new row gets its seed row's, for
    which another library's sampler must set ``sample_indices_``. If the model takes no weights,
    whole numbers repeat its rows.

    **Early stopping.** These models validate on original rows that no step was fitted on:

    ====================  ================================================  ========================
    Model                 Gets validation rows if it has                    Share held out
    ====================  ================================================  ========================
    HistGradientBoosting  ``early_stopping``, from scikit-learn 1.7         ``validation_fraction``
    XGBoost               ``early_stopping_rounds``, or such a callback     A tenth
    LightGBM              ``early_stopping_rounds``, an alias or callback   A tenth
    CatBoost              ``eval_fraction``, ``early_stopping_rounds``,     ``eval_fraction``, or
                          ``od_wait``, ``od_pval`` or ``use_best_model``    a tenth
    skorch                A ``ValidSplit`` of a number, as by default       That split's share
    ====================  ================================================  ========================

    ``early_stopping="auto"`` is on if there are over 10,000 original rows. The share is drawn from
    each class with the model's ``random_state``, and is at least one row or group. A class that has
    only one is an error. Validation rows have your own weights and no others. Your own ``X_val``,
    ``eval_set`` or ``predefined_split`` is passed as it is. With no sampler and no groups, a model
    that can split its own rows is left to do so. scikit-learn cannot clone a CatBoost model that
    has a list as a parameter, so give ``cat_features`` as a tuple.

    **Other splits.** After over-samplers other than ``MLSMOTE``, the folds of
    ``LogisticRegressionCV``, ``RidgeClassifierCV``, ``RidgeCV``, ``LassoCV`` and ``ElasticNetCV``
    test on original rows, and train on no row that was made from those. If one of scikit-learn's
    transformers before such a model learns from y, as ``SelectKBest`` does, only the first fold is
    used, and the transformers are fitted on its training rows. So it is after samplers that
    remove rows. A ``TargetEncoder`` and the steps before it are fitted on all rows, so put it
    before the selector and the sampler. A model that holds out new rows in any other way, as with
    ``n_iter_no_change``, ``oob_score`` or a transformer's ``cv``, gets a warning that its own
    scores are too good.

    The pipeline does not call callbacks that were given to its own ``set_callbacks``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpusmote import SMOTE
    >>> X, y = make_classification(200, weights=[0.9], random_state=0)
    >>> model = Pipeline([("smote", SMOTE(random_state=0)), ("model", LogisticRegression())])
    >>> model.fit(X, y).predict(X).shape
    (200,)
    """

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        transform_input: list[str] | None = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Fit each step on the output of the one before.

        Parameters
        ----------
        X, y
            What the first step takes.
        groups : array-like of shape (n_samples,) or None, default=None
            Each group stays whole in every split that gpusmote makes, as for early stopping. Under
            metadata routing they are requested by default. Without them, any groups that a step is
            given serve for this.
        **params
            Arguments for the steps, named as in ``model__sample_weight``. With ``smote__groups``,
            both parents of a new row come from one group. Under metadata routing, each step also
            gets those that it requests.
        """
        steps = Steps(self, params if groups is None else params | {"groups": groups})
        if is_sampler(steps[-1].model) or is_passthrough(steps[-1].model):
            steps.fit(present_rows(steps, X, y))
        else:
            fit_model(steps, X, y)
        return self

    @available_if(lambda model: is_sampler(model[-1]) or is_passthrough(model[-1]))
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> tuple[Any, Any]:
        """Fit as :meth:`fit` does, and return the resampled X and y that leave the last step."""
        steps = Steps(self, params)
        rows = steps.fit(present_rows(steps, X, y))
        return rows.X, rows.y

    @available_if(_has("fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit as :meth:`fit` does, and return one transformed row for each row of X."""
        caller = "fit_transform" if hasattr(self[-1], "fit_transform") else "fit"
        steps = Steps(self, params, caller)
        rows = present_rows(steps, X, y)
        # Steps that get all rows of X answer as they are fitted. A TargetEncoder depends on that.
        start = min(steps.samplers, default=len(steps)) if rows.is_taken is None else 0
        if start < len(steps):
            self._require("transform")
        given = steps.fit(rows, stop=start)
        steps.fit(given, start)
        return steps.transform(given.X if start else X, start)

    @available_if(_has("fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit as :meth:`fit` does, and return the last step's label for each row of X."""
        steps = Steps(self, params, "fit_predict")
        rows, last = present_rows(steps, X, y), steps[-1]
        if changes_rows := bool(steps.samplers) or rows.is_taken is not None:
            self._require("predict")
        rows = steps.fit(rows, stop=-1)
        arguments = steps.arguments(-1, "fit_predict", rows)
        with last.timed():
            labels = last.model.fit_predict(rows.X, rows.y, **arguments)
        if changes_rows:
            return last.model.predict(steps.transform(X, stop=-1), **last.calls["predict"])
        return labels

    def _require(self, method: str) -> None:
        if not hasattr(self, method):
            raise TypeError(
                f"{type(self[-1]).__name__} has no {method}, so it can answer only for the "
                "resampled rows. Give it the output of pipeline[:-1].fit_resample(X, y) instead."
            )

    predict = _skips_samplers("predict")
    predict_proba = _skips_samplers("predict_proba")
    predict_log_proba = _skips_samplers("predict_log_proba")
    decision_function = _skips_samplers("decision_function")
    score = _skips_samplers("score")
    score_samples = _skips_samplers("score_samples")
    transform = _skips_samplers("transform")
    inverse_transform = _skips_samplers("inverse_transform")

    def to_sklearn(self) -> pipeline.Pipeline:
        """A copy of the fitted steps but the samplers, with no gpusmote in it.

        It predicts the same, and is what to give to skl2onnx, skops or MLflow. Nested models are
        converted too, and a search is replaced by its best estimator. To convert a search or a
        calibration that lies around gpusmote's classes, call ``make_pipeline(it).to_sklearn()``.
        """
        check_is_fitted(without_samplers(self))
        return plain_copy(self)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that come out of the last step. Samplers change none."""
        names = without_samplers(self).get_feature_names_out(input_features)
        # Where no step transforms, only the samplers have seen the names.
        return super().get_feature_names_out() if names is None else names

    def get_metadata_routing(self) -> MetadataRouter:
        """scikit-learn's routing, with the samplers' requests and this pipeline's for groups."""
        own = MetadataRequest(owner=type(self).__name__)
        alias = BaseEstimator.get_metadata_routing(self).fit.requests["groups"]
        own.fit.add_request(param="groups", alias=alias)
        router = without_samplers(self).get_metadata_routing().add_self_request(own)
        return add_samplers(router, self.steps)

    def start_fit(self, params: Params) -> tuple[Self, Params]:
        """Check the parameters, before this pipeline or one around it is fitted.

        :meta private:
        """
        steps = self.steps if isinstance(self.steps, (list, tuple)) else []
        if not steps or not all(isinstance(one, (list, tuple)) and len(one) == 2 for one in steps):
            raise ValueError(
                "The 'steps' parameter of Pipeline must be a list of (name, estimator) pairs, "
                f"which make_pipeline makes from estimators. Got {self.steps!r} instead."
            )
        if not isinstance(self.transform_input or (), (list, tuple)):
            raise ValueError(f"transform_input must list names; got {self.transform_input!r}.")
        # Fitting steps that do nothing has scikit-learn check their names and the memory.
        idle = [(name, "passthrough") for name, _ in steps]
        pipeline.Pipeline(idle, memory=self.memory).fit([[0]])
        for index, (name, step) in enumerate(steps):
            if not is_passthrough(step):
                _check_step(name, step, is_last=index == len(steps) - 1)
        return self, params


def _check_step(name: str, step: Any, is_last: bool) -> None:
    if isinstance(step, type):
        raise TypeError(f"Step {name!r} is a class; pass an instance, such as {step.__name__}().")
    inner_steps = step.steps if isinstance(step, pipeline.Pipeline) else []
    if is_sampler(step):
        if hasattr(step, "transform"):
            raise TypeError(
                f"Step {name!r} implements both transform and fit_resample, so it is unclear "
                "whether it should act on test rows. Split it into a transformer and a sampler."
            )
    elif not is_last and any(is_sampler(inner) for _, inner in inner_steps):
        raise TypeError(
            f"Step {name!r} is a pipeline that resamples, and later steps would not get its rows. "
            "List its steps in this pipeline instead, as in Pipeline([*inner.steps, ...])."
        )
    elif not hasattr(step, "fit" if is_last else "transform"):
        raise TypeError(
            "Each step should implement fit and transform or fit_resample, or be the string "
            f"'passthrough'. The last needs only fit. {name!r} is {step!r}."
        )


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: list[str] | None = None, verbose: bool = False
) -> Pipeline:
    """A :class:`Pipeline` whose steps are named after their classes, in lower case.

    Parameters
    ----------
    *steps : estimators
        Transformers and samplers, and perhaps a final model.
    memory, transform_input, verbose
        As for :class:`Pipeline`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from gpusmote import SMOTE
    >>> make_pipeline(SMOTE(), GaussianNB())
    Pipeline(steps=[('smote', SMOTE()), ('gaussiannb', GaussianNB())])
    """
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(named, transform_input=transform_input, memory=memory, verbose=verbose)
