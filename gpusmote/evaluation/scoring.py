"""Turns a classifier's scores into a threshold, and into the metrics of a fold."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sklearn import metrics


def threshold(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Halfway between the two scores at which hits most exceed false alarms."""
    false_alarms, hits, cuts = metrics.roc_curve(is_positive, scores, drop_intermediate=False)
    best = 1 + int((hits - false_alarms)[1:].argmax())
    return float(cuts[best : best + 2].mean())


def score(
    truth: np.ndarray,
    positives: list[int],
    scores: np.ndarray,
    predicted: np.ndarray,
    are_probabilities: bool,
) -> dict[str, float]:
    def mean(metric: Callable[..., float]) -> float:
        return float(np.mean([metric(truth == code, scores[:, code]) for code in positives]))

    errors = (scores - np.eye(scores.shape[1])[truth])[:, positives]
    return {
        "average_precision": mean(metrics.average_precision_score),
        "roc_auc": mean(metrics.roc_auc_score),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        "f1": metrics.f1_score(
            truth, predicted, labels=positives, average="macro", zero_division=0
        ),
        "brier": float((errors**2).sum(axis=1).mean()) if are_probabilities else np.nan,
    }
