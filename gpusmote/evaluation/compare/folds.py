"""Fits a pipeline's preprocessing once a fold, and classifiers on what comes out of it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from gpusmote.containers import Table, as_table
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu
from gpusmote.evaluation.compare.placement import with_sampler
from gpusmote.evaluation.compare.splits import labels_of, take
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.encoded import EncodedSampler, encoded_categories, find_encodings
from gpusmote.evaluation.pipeline.fitting import fit_resampled
from gpusmote.evaluation.pipeline.rows import Params, Rows, is_by_row, times_own
from gpusmote.evaluation.pipeline.steps import Steps, route


class Experiment:
    """One estimator, on one X and y, with the arguments of its ``fit``."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: Params) -> None:
        self.estimator, self.X, self.y, self.params = clone(estimator), X, y, params
        self.final = nested.final_step(self.estimator)
        # An SVM's scores for the three pairs of three classes would pass for those of the classes.
        shapes = [
            name for name in self.final.get_params() if name.endswith("decision_function_shape")
        ]
        self.final.set_params(**dict.fromkeys(shapes, "ovr"))

    @functools.cached_property
    def table(self) -> Table:
        return as_table(self.X, Cpu(), "X")

    @functools.cached_property
    def labels(self) -> Labels:
        return labels_of(self.y)

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """Object labels that are numbers become numbers, or scikit-learn would refuse them."""
        classes = self.labels.classes
        return np.array(classes.tolist()) if classes.dtype == object else classes

    def take(self, rows: np.ndarray) -> Any:
        with self.table.scope():
            return self.table.take(rows)

    def params_of(self, rows: np.ndarray) -> Params:
        """The arguments of ``fit``, with those that have an entry for each row cut to these."""
        return {
            name: take(value, rows) if is_by_row(name, value, self.table.n_rows) else value
            for name, value in self.params.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        # A table belongs to its process, so a worker makes its own.
        return {
            name: value for name, value in vars(self).items() if name not in ("table", "labels")
        }


class Fold:
    """Training and test rows after preprocessing that has seen only the training rows.

    ``params`` are the arguments for the classifier's own ``fit``.
    """

    def __init__(self, experiment: Experiment, train: np.ndarray, test: np.ndarray) -> None:
        self.experiment, self.train, self.test = experiment, train, test
        self.codes, self.params = experiment.labels.codes[train], experiment.params_of(train)
        self.X, self.y, self.X_test = (
            experiment.take(train),
            experiment.classes[self.codes],
            experiment.take(test),
        )
        self.transformers: list[Any] = []
        model = clone(experiment.estimator)
        while isinstance(model, Pipeline):
            steps = Steps(model, route(model, "fit", self.params))
            earlier = range(steps.last)
            rows = steps.fit(Rows(self.X, self.y), earlier)
            self.X, self.X_test = rows.X, steps.transform(self.X_test, earlier)
            self.params = steps.arguments(steps.last, "fit", rows)
            self.transformers += [steps[i] for i in earlier if not nested.is_passthrough(steps[i])]
            model = model[-1]

    @functools.cached_property
    def baseline(self) -> Any:
        return self.fit(clone(self.experiment.final))

    def whole(self, model: Any) -> Any:
        """A fitted classifier with the steps that lead to it, which takes rows of X."""
        return make_pipeline(*self.transformers, model) if self.transformers else model

    def fit(self, model: Any, weights: np.ndarray | None = None) -> Any:
        """Fit a classifier on the training rows as they are. ``weights`` multiply the user's."""
        params = dict(self.params)
        if weights is not None:
            params["sample_weight"] = times_own(weights, params)
        # A copy, since a classifier may overwrite what it is given.
        return model.fit(take(self.X, np.arange(len(self.y))), self.y, **params)

    def fit_resampled(self, sampler: Any) -> Any:
        """The experiment's classifier, fitted on resampled training rows."""
        if (encoded := self.encoded_categories(sampler)) is not None:
            raw = as_table(self.experiment.take(self.train), Cpu(), "X")
            with raw.scope():
                codes = [raw.device.download(raw.codes(position)[0]) for position in encoded]
            sampler = EncodedSampler(sampler, find_encodings(self.X, codes))
        model = clone(self.experiment.final)
        if nested.find_search(model) is not None:
            return self.fit(with_sampler(model, sampler, as_table(self.X, Cpu(), "X")))
        fit_resampled(clone(sampler, safe=False), model, self.X, self.y, self.params)
        return model

    def encoded_categories(self, sampler: Any) -> list[int] | None:
        """The columns of X that the sampler takes for categories, if they are numbers by now."""
        if not self.transformers:
            return None
        out = as_table(self.X, Cpu(), "The preprocessed X")
        return encoded_categories(sampler, self.experiment.table, out)
