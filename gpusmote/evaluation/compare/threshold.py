"""Moves a fitted classifier's threshold, which is the cheapest rival to resampling."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gpusmote.evaluation.compare.scoring import class_scores


class Thresholded(ClassifierMixin, BaseEstimator):
    """A fitted model's scores, cut where held-out rows have the best balanced accuracy.

    Of several classes, each gets its own threshold against the rest, and the furthest past wins.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, scores: np.ndarray, y: np.ndarray) -> Self:
        """Choose thresholds from the ``class_scores`` and the labels of held-out rows."""
        self.classes_ = np.unique(y)
        self.cuts_ = np.array(
            [_best_cut(y == label, own) for label, own in zip(self.classes_, scores.T, strict=True)]
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        scores = class_scores(self.model, X, len(self.classes_))
        if len(self.classes_) == 2:
            return self.classes_[(scores[:, 1] > self.cuts_[1]).astype(np.int64)]
        if hasattr(self.model, "predict_proba"):
            return self.classes_[(scores / np.maximum(self.cuts_, 1e-12)).argmax(axis=1)]
        return self.classes_[(scores - self.cuts_).argmax(axis=1)]

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        return self.model.predict_proba(X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> Any:
        return self.model.decision_function(X)


def _best_cut(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Halfway between the two scores at which hits most exceed false alarms."""
    false_alarms, hits, cuts = metrics.roc_curve(is_positive, scores, drop_intermediate=False)
    best = 1 + int((hits - false_alarms)[1:].argmax())
    return float(cuts[best : best + 2].mean())
