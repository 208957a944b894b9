"""Fits a pipeline's preprocessing once a fold, and classifiers on what comes out of it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from gpusmote.containers import Table, as_table
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu
from gpusmote.evaluation.compare.methods import Method, balanced, takes_held_rows, with_final
from gpusmote.evaluation.compare.placement import with_sampler
from gpusmote.evaluation.compare.splits import classes_of, labels_of, take
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.fitting import fit_resampled, requested_by
from gpusmote.evaluation.pipeline.rows import Params, Rows, params_of, split_params
from gpusmote.evaluation.pipeline.steps import Steps, route


class Experiment:
    """One estimator, on one X and y, with the arguments of its ``fit`` and the rows' groups."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: Params) -> None:
        self.final = clone(nested.final_step(estimator))
        self.estimator, self.X, self.y = with_final(estimator, self.final), X, y
        self.sampler_params, self.params = split_params(params, "sampler")
        self.groups: np.ndarray | None = None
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
        return classes_of(self.labels)

    def take(self, rows: np.ndarray) -> Any:
        with self.table.scope():
            return self.table.take(rows)

    def __getstate__(self) -> dict[str, Any]:
        # A table belongs to its process, so a worker makes its own.
        return {
            name: value for name, value in vars(self).items() if name not in ("table", "labels")
        }


class Fitted(NamedTuple):
    """A classifier of one fold, the test rows as it takes them, and the steps that made those."""

    model: Any
    X_test: Any
    transformers: list[Any]

    def whole(self) -> Any:
        """The classifier with the steps that lead to it, which takes rows of X."""
        return make_pipeline(*self.transformers, self.model) if self.transformers else self.model


class Fold:
    """Training and test rows after preprocessing that has seen only the training rows.

    ``params`` are the arguments for the classifier's own ``fit``.
    """

    def __init__(self, experiment: Experiment, train: np.ndarray, test: np.ndarray) -> None:
        self.experiment, self.train, self.test = experiment, train, test
        self.codes, self.params = experiment.labels.codes[train], self._cut(experiment.params)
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

    def _cut(self, params: Params) -> Params:
        return params_of(params, self.train, self.experiment.table.n_rows)

    def fit(self, method: Method) -> Fitted:
        """Fit a method on the training rows. It shares the fold's preprocessing if it can."""
        experiment, sampler = self.experiment, clone(method.sampler, safe=False)
        if method.first:
            model = clone(with_final(experiment.estimator, method.final))
            X, params = experiment.take(self.train), self._cut(experiment.params)
            X_test, transformers = experiment.take(self.test), []
        else:
            model, X, params = clone(method.final), self.X, self.params
            X_test, transformers = self.X_test, self.transformers
            if sampler is None:  # A classifier may overwrite what it is given.
                X = take(X, np.arange(len(self.y)))
        if method.weighs_rows:
            params = balanced(self.codes, params)

        groups = None if experiment.groups is None else experiment.groups[self.train]
        takes_groups = any(map(nested.takes_groups, nested.samplers_of(sampler)))
        own = self._cut(experiment.sampler_params) if takes_groups else {}
        if get_config()["enable_metadata_routing"] and groups is not None:
            own |= requested_by(sampler, {"groups": groups})
        if nested.find_search(model) is None:
            fit_resampled(sampler, model, Rows(X, self.y), params, own, groups)
            return Fitted(model, X_test, transformers)

        if sampler is not None or takes_held_rows(model, params):
            model = with_sampler(model, sampler, method.first)
        if not get_config()["enable_metadata_routing"]:
            own = {f"{nested.steps_to_final(model)}sampler__{name}": own[name] for name in own}
        return Fitted(model.fit(X, self.y, **params, **own), X_test, transformers)
