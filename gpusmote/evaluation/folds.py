"""Fits a pipeline's preprocessing once a fold, and classifiers on what comes out of it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpusmote.containers import Table, as_table
from gpusmote.core.target import Labels
from gpusmote.devices import Cpu
from gpusmote.evaluation.encoded import EncodedSampler, find_encodings
from gpusmote.evaluation.nested import final_step
from gpusmote.evaluation.placement import with_sampler
from gpusmote.evaluation.splits import take
from gpusmote.samplers.estimators import host_array
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC

#: For each test row: a score for each class, a predicted class code, and whether the scores are
#: probabilities.
Outcome = tuple[np.ndarray, np.ndarray, bool]


def _preprocessing(estimator: Any) -> list[Pipeline]:
    if not isinstance(estimator, Pipeline):
        return []
    return [estimator[:-1]] * (len(estimator) > 1) + _preprocessing(estimator[-1])


class Study:
    """One estimator, on one X and y."""

    def __init__(self, estimator: Any, table: Table, labels: Labels) -> None:
        self.table, self.labels = table, labels
        self.final, self.preprocessing = clone(final_step(estimator)), _preprocessing(estimator)
        # An SVM's scores for the three pairs of three classes would pass for those of the classes.
        shapes = [
            name for name in self.final.get_params() if name.endswith("decision_function_shape")
        ]
        self.final.set_params(**dict.fromkeys(shapes, "ovr"))
        # Object labels that are numbers become numbers, since scikit-learn refuses them otherwise.
        is_object = labels.classes.dtype == object
        self.classes = np.array(labels.classes.tolist()) if is_object else labels.classes

    def take(self, rows: np.ndarray) -> Any:
        with self.table.scope():
            return self.table.take(rows)

    def default_sampler(self, seed: int) -> Any:
        """The member of SMOTE's family that suits the columns of X."""
        text = self.table.text_columns()
        # An array of text does not say which columns a pipeline reads as categories.
        if not text or (self.preprocessing and self.table.names is None):
            return SMOTE(random_state=seed)
        if len(text) == self.table.n_features:
            return SMOTEN(random_state=seed)
        return SMOTENC("auto", random_state=seed)


class Fold:
    """Training and test rows after preprocessing that has seen only the training rows."""

    def __init__(self, study: Study, train: np.ndarray, test: np.ndarray, number: int = 0) -> None:
        self.study, self.train, self.test, self.number = study, train, test, number
        self.codes = study.labels.codes[train]
        self.X, self.y, self.X_test = study.take(train), study.classes[self.codes], study.take(test)
        for steps in map(clone, study.preprocessing):
            self.X = steps.fit_transform(self.X, self.y)
            self.X_test = steps.transform(self.X_test)

    @functools.cached_property
    def baseline(self) -> Outcome:
        return self.run(clone(self.study.final))

    def run(self, model: Any, **params: Any) -> Outcome:
        """Fit a classifier on the training rows as they are, and test it."""
        # A copy, since a classifier may overwrite what it is given.
        X = take(self.X, np.arange(len(self.y)))
        return self._outcome(model.fit(X, self.y, **params), self.X_test)

    def run_resampled(self, sampler: Any) -> Outcome:
        """The same with resampled training rows."""
        final, encoded = self.study.final, self.encoded_categories(sampler)
        if encoded is None:
            return self._outcome(with_sampler(final, sampler).fit(self.X, self.y), self.X_test)
        raw = as_table(self.study.take(self.train), Cpu(), "X")
        raw.declare(sorted({*encoded, *raw.text_columns()}), "compare")
        with raw.scope():
            codes = [raw.device.download(raw.codes(position)[0]) for position in encoded]
        X = _matrix(self.X)
        model = with_sampler(final, EncodedSampler(sampler, find_encodings(X, codes)))
        return self._outcome(model.fit(X, self.y), _matrix(self.X_test))

    def encoded_categories(self, sampler: Any) -> list[int] | None:
        """The columns of X that the sampler takes for categories, if they are numbers by now."""
        raw, out = self.study.table, as_table(self.X, Cpu(), "The preprocessed X")
        if not isinstance(sampler, (SMOTENC, SMOTEN)) or raw.names is None:
            return None
        if not self.study.preprocessing or out.text_columns():
            return None
        if isinstance(sampler, SMOTEN):
            return list(range(raw.n_features))
        chosen = sampler.categorical_features
        by_raw_name = all(isinstance(c, str) and c not in (out.names or ()) for c in chosen)
        if isinstance(chosen, str) or by_raw_name:
            return raw.positions(chosen)
        # Positions or flags that pick just the text columns of X were meant for X itself.
        with contextlib.suppress(ValueError):
            if raw.positions(chosen) == raw.text_columns():
                return raw.text_columns() or None
        return None

    def _outcome(self, model: Any, X: Any) -> Outcome:
        are_probabilities = hasattr(model, "predict_proba")
        scores = host_array(
            model.predict_proba(X) if are_probabilities else model.decision_function(X)
        )
        if scores.ndim == 1:
            scores = np.stack([-scores, scores], axis=1)
        if scores.shape[1] != len(self.study.classes):
            raise ValueError(
                f"The classifier gave {scores.shape[1]} scores a row for {len(self.study.classes)} "
                "classes. A cleaning sampler may have removed a whole class."
            )
        return (
            scores,
            self.study.classes.searchsorted(host_array(model.predict(X))),
            are_probabilities,
        )


def _matrix(X: Any) -> Any:
    """Floats on the host, in CSR if X is sparse."""
    table = as_table(X, Cpu(), "X")
    with table.scope():
        return table.device.download(table.gather(np.arange(table.n_rows)))
