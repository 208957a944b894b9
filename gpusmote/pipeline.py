"""scikit-learn's pipeline, with samplers among its steps.

Parameters, slicing, tags, ``set_output`` and the diagram are inherited. Fitting is in
``evaluation/``, where ``ResampledClassifier`` shares it. Every other method is answered by a plain
scikit-learn pipeline of the same fitted steps, with "passthrough" in place of each sampler. None of
this names anything private of scikit-learn's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusmote import migration
from gpusmote.evaluation.pipeline.fitting import fit_output, fit_pipeline
from gpusmote.evaluation.pipeline.nested import has_sampler, is_passthrough, is_sampler
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.steps import Steps, route

__all__ = ["Pipeline", "make_pipeline"]


def _without_samplers(model: Pipeline) -> pipeline.Pipeline:
    return pipeline.Pipeline(
        [
            (name, "passthrough" if step is None or is_sampler(step) else step)
            for name, step in model.steps
        ]
    )


def _has(method: str) -> Callable[[Pipeline], bool]:
    return lambda model: hasattr(_without_samplers(model), method)


def _skips_samplers(method: str) -> Any:
    """scikit-learn's method of this name, run on all steps but the samplers."""

    @functools.wraps(getattr(pipeline.Pipeline, method))
    def run(self: Pipeline, *args: Any, **params: Any) -> Any:
        return getattr(_without_samplers(self), method)(*args, **params)

    return available_if(_has(method))(run)


def _ends_in_rows(model: Pipeline) -> bool:
    """Whether the last step is a sampler or does nothing."""
    return is_sampler(model[-1]) or is_passthrough(model[-1])


class Pipeline(pipeline.Pipeline):
    """A chain of transformers and samplers, and perhaps a final model.

    A sampler acts only while the pipeline is fitted, so each fold of a search is resampled after it
    is split, and predictions have one row for each row of X. A step's ``sample_weight`` is carried
    through the samplers before it: a new row gets the weight of its seed row.

    A final model that stops early gets original rows that are held out before resampling. A search
    belongs around the pipeline, and is an error after a sampler.

    Parameters
    ----------
    steps : list of (str, estimator)
        A sampler is anything with ``fit_resample``, from any library. "passthrough" and None do
        nothing.
    transform_input : list of str or None, default=None
        The arguments of ``fit`` that are transformed as X is, such as ``X_val`` or ``eval_set``.
        They are never resampled.
    memory : str, joblib.Memory or None, default=None
        Caches each fitted step but the last, with its output. Those steps are then fitted as
        copies, so read them from ``named_steps``.
    verbose : bool, default=False
        Prints the time that each step takes to fit.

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

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step on the output of the one before.

        Parameters
        ----------
        X, y
            What the first step takes.
        **params
            Arguments for the steps, named as in ``model__sample_weight`` or ``smote__groups``.
            Under metadata routing, each step gets those that it requests.
        """
        steps = self._start("fit", params)
        if _ends_in_rows(self):
            fit_output(steps, X, y, len(self))
        else:
            fit_pipeline(steps, X, y, "Pipeline")
        return self

    @available_if(_ends_in_rows)
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> tuple[Any, Any]:
        """Fit as :meth:`fit` does, and return the X and y that come out of the last step."""
        rows = fit_output(self._start("fit", params), X, y, len(self))
        return rows.X, rows.y

    @available_if(_has("fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit as :meth:`fit` does, and return the resampled X that comes out of the last step."""
        caller = "fit_transform" if hasattr(self[-1], "fit_transform") else "fit"
        return fit_output(self._start(caller, params), X, y, len(self)).X

    @available_if(_has("fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit as :meth:`fit` does, and return the last step's labels for the resampled rows."""
        steps = self._start("fit_predict", params)
        rows = fit_output(steps, X, y, steps.last)
        with steps.timed(steps.last):
            arguments = steps.arguments(steps.last, "fit_predict", rows)
            return self[-1].fit_predict(rows.X, rows.y, **arguments)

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

        It predicts the same, and is what to give to skl2onnx, skops or MLflow.
        """
        check_is_fitted(_without_samplers(self))
        return plain_copy(self)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that come out of the last step. Samplers change none."""
        names = _without_samplers(self).get_feature_names_out(input_features)
        # Where no step transforms, only the samplers have seen the names.
        return super().get_feature_names_out() if names is None else names

    def get_metadata_routing(self) -> MetadataRouter:
        """scikit-learn's routing, with the requests that samplers make for ``fit_resample``."""
        router = _without_samplers(self).get_metadata_routing()
        for name, step in self.steps:
            if is_sampler(step):
                # scikit-learn knows of that method only once imbalanced-learn has told it, so our
                # samplers make their requests for ``fit``.
                is_known = hasattr(step, "set_fit_resample_request") and not hasattr(step, "traits")
                methods = MethodMapping()
                for caller in ("fit", "fit_transform", "fit_predict"):
                    methods.add(caller=caller, callee="fit_resample" if is_known else "fit")
                router.add(method_mapping=methods, **{name: step})
        return router

    def _start(self, caller: str, params: dict[str, Any]) -> Steps:
        """Check the parameters, and give each step its arguments."""
        _check_parameters(self)
        for index, (name, step) in enumerate(self.steps):
            if not is_passthrough(step):
                _check_step(name, step, is_last=index == len(self) - 1)
        return Steps(self, route(self, caller, params))

    def __getstate__(self) -> dict[str, Any]:
        return migration.numbered(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migration.upgraded(state, self))


def _check_parameters(model: Pipeline) -> None:
    are_pairs = isinstance(model.steps, (list, tuple)) and all(
        isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in model.steps
    )
    if not are_pairs or not model.steps:
        raise ValueError(
            "The 'steps' parameter of Pipeline must be a list of (name, estimator) pairs, which "
            f"make_pipeline makes from estimators. Got {model.steps!r} instead."
        )
    if not isinstance(model.verbose, (int, np.bool_)):
        raise ValueError(
            f"The 'verbose' parameter of Pipeline must be a bool. Got {model.verbose!r} instead."
        )
    names = model.transform_input
    if not (names is None or (isinstance(names, list) and all(isinstance(n, str) for n in names))):
        raise ValueError(
            "The 'transform_input' parameter of Pipeline must be None or a list of names. Got "
            f"{names!r} instead."
        )
    # Fitting steps that do nothing has scikit-learn check their names and the other parameters.
    idle = [(name, "passthrough") for name, _ in model.steps]
    pipeline.Pipeline(idle, memory=model.memory).fit([[0]])


def _check_step(name: str, step: Any, is_last: bool) -> None:
    if isinstance(step, type):
        raise TypeError(f"Step {name!r} is a class; pass an instance, such as {step.__name__}().")
    if is_sampler(step):
        if hasattr(step, "transform"):
            raise TypeError(
                f"Step {name!r} implements both transform and fit_resample, so it is unclear "
                "whether it should act on test rows. Split it into a transformer and a sampler."
            )
    elif is_last:
        if not hasattr(step, "fit"):
            raise TypeError(
                "Last step of Pipeline should implement fit or be the string 'passthrough'; "
                f"{name!r} is {step!r}."
            )
    elif has_sampler(step):
        raise TypeError(
            f"Step {name!r} is a pipeline that resamples, so it would change X and not y. List its "
            "steps in this pipeline instead, as in Pipeline([*inner.steps, ...])."
        )
    elif not (
        hasattr(step, "transform") and (hasattr(step, "fit") or hasattr(step, "fit_transform"))
    ):
        raise TypeError(
            "Each step but the last should implement fit and transform or fit_resample, or be the "
            f"string 'passthrough'; {name!r} is {step!r}."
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
