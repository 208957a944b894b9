"""Scores a fitted classifier on a fold's test rows, by the usual metrics or the user's scorers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.pipeline import Pipeline

from gpusmote.evaluation.pipeline.nested import is_passthrough, without_samplers
from gpusmote.samplers.support.estimators import host_array

#: The default metrics, with their titles. The first three do not depend on a threshold.
METRICS = {
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "brier": "Brier score",
    "balanced_accuracy": "balanced accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}


def class_scores(model: Any, X: Any, n_classes: int) -> np.ndarray:
    """A score for each row and class, which is a probability if the model gives those."""
    method = model.predict_proba if hasattr(model, "predict_proba") else model.decision_function
    scores = host_array(method(X))
    if scores.ndim == 1:
        scores = np.stack([-scores, scores], axis=1)
    if scores.shape[1] != n_classes:
        raise ValueError(
            f"The classifier gave {scores.shape[1]} scores a row for {n_classes} classes. A "
            "cleaning sampler may have removed a whole class."
        )
    return scores


class Scoring:
    """The columns that ``scoring`` asks for, given the size of each class."""

    def __init__(self, scoring: Any, counts: np.ndarray) -> None:
        self.columns = _columns(scoring)
        #: The columns that are among ``METRICS``. Unlike scikit-learn's scorers of the same names,
        #: these are about the smaller of two classes, whatever its label.
        self.own: dict[str, str] = {}
        self.scorers: dict[str, Any] = {}
        for name, given in self.columns.items():
            if isinstance(given, str) and given in METRICS:
                self.own[name] = given
            else:
                self.scorers[name] = metrics.check_scoring(scoring=given)
        is_binary = len(counts) == 2
        self.positives = [int(counts[0] >= counts[1])] if is_binary else list(range(len(counts)))

    def __call__(self, model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
        """A fitted model's scores. It gets a copy of X each time, since it may overwrite that."""
        own = self._own_metrics(model, deepcopy(X), y) if self.own else {}
        found: dict[str, float] = {}
        for name in self.columns:
            if name in self.own:
                found[name] = own[self.own[name]]
            else:
                score = self.scorers[name](model, deepcopy(X), y)
                found |= score if isinstance(score, Mapping) else {name: score}
        return {name: float(score) for name, score in found.items()}

    def _own_metrics(self, model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
        if isinstance(model, Pipeline):  # One pass through its transformers serves both answers.
            *earlier, (_, model) = without_samplers(model).steps
            for _, step in earlier:
                X = X if is_passthrough(step) else step.transform(X)
        classes, truth = np.unique(y, return_inverse=True)
        scores = class_scores(model, deepcopy(X), len(classes))
        predicted = classes.searchsorted(host_array(model.predict(X)).ravel())

        def mean(metric: Callable[..., float]) -> float:
            return float(np.mean([metric(truth == c, scores[:, c]) for c in self.positives]))

        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, predicted, labels=range(len(classes)), average=None, zero_division=0
        )
        errors = (scores - np.eye(len(classes))[truth])[:, self.positives]
        return {
            "average_precision": mean(metrics.average_precision_score),
            "roc_auc": mean(metrics.roc_auc_score),
            "brier": (errors**2).sum(axis=1).mean() if hasattr(model, "predict_proba") else np.nan,
            "balanced_accuracy": recall.mean(),
            "precision": precision[self.positives].mean(),
            "recall": recall[self.positives].mean(),
            "f1": f1[self.positives].mean(),
        }


def _columns(scoring: Any) -> dict[str, Any]:
    """Each column's metric or scorer, by the name that ``cross_validate`` would give it."""
    given = list(METRICS) if scoring is None else scoring
    if isinstance(given, str) or callable(given):
        given = {given if isinstance(given, str) else "score": given}
    if isinstance(given, (list, tuple, set)) and all(isinstance(name, str) for name in given):
        given = {name: name for name in (sorted(given) if isinstance(given, set) else given)}
    if not isinstance(given, Mapping) or not given:
        raise ValueError(
            "scoring must be the name of a metric, a list of names, a scorer, or a dict of names "
            f"and scorers by column; got {scoring!r}."
        )
    for one in given.values():
        if not (callable(one) or isinstance(one, str)):
            raise ValueError(f"scoring holds {one!r}, which is neither a name nor a scorer.")
    return {str(name): one for name, one in given.items()}
