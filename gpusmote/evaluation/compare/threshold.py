"""Moves a classifier's threshold, which is the cheapest rival to resampling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusmote.evaluation.compare.scoring import Scoring, class_scores
from gpusmote.evaluation.compare.splits import (
    classes_of,
    codes_of_groups,
    inner_splits,
    labels_of,
    take,
)
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.rows import params_of

#: The default metrics that a threshold moves, each from the true and the false positives, and the
#: numbers of positive and of negative rows. Balanced accuracy is given up to a constant.
_CURVES: dict[str, Callable[..., np.ndarray]] = {
    "balanced_accuracy": lambda hits, alarms, positive, negative: (
        hits / positive - alarms / negative
    ),
    "precision": lambda hits, alarms, positive, negative: hits / (hits + alarms),
    "recall": lambda hits, alarms, positive, negative: hits / positive,
    "f1": lambda hits, alarms, positive, negative: 2 * hits / (hits + alarms + positive),
}
#: Any other metric is tried at this many thresholds, and then at as many around the best of them.
_TRIALS = 17


def _has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(self.estimator, method)


class Thresholded(ClassifierMixin, BaseEstimator):
    """A classifier whose scores are cut where three folds of its training rows score best.

    Of several classes, each gets its own threshold, and the class furthest past its own wins.

    Parameters
    ----------
    estimator : classifier
    scoring
        As for ``compare``. The first metric that a threshold can move is tuned for. If there is
        none, it is balanced accuracy.
    random_state : int, default=0
        The random seed of the folds.

    Attributes
    ----------
    estimator_ : classifier
        A copy that is fitted on all rows.
    threshold_ : float, or ndarray of shape (n_classes,)
        Of two classes, the smaller is predicted where its score is above this.
    metric_ : str
        The metric that was tuned for.
    """

    def __init__(self, estimator: Any, scoring: Any = None, random_state: int = 0) -> None:
        self.estimator, self.scoring, self.random_state = estimator, scoring, random_state

    def fit(self, X: Any, y: Any, groups: Any = None, **params: Any) -> Self:
        """Tune and fit. No fold splits one of the ``groups``. ``params`` are for the estimator."""
        labels, scores = labels_of(y), []
        classes, rows = classes_of(labels), np.arange(len(labels.codes))
        groups = codes_of_groups(groups, len(rows))
        splits = inner_splits(rows, labels, groups, self.random_state)
        for train, held in splits:
            model, own = clone(self.estimator), params_of(params, train, len(rows))
            model.fit(take(X, train), classes[labels.codes[train]], **own)
            scores.append(class_scores(model, take(X, held), len(classes)))
        held = np.concatenate([held for _, held in splits])
        model = clone(self.estimator).fit(X, classes[labels.codes], **params)
        scoring = Scoring(self.scoring, labels.counts)
        truth = classes[labels.codes[held]]
        return self.tune(model, scoring, np.concatenate(scores), take(X, held), truth)

    def tune(self, model: Any, scoring: Scoring, scores: np.ndarray, X: Any, y: Any) -> Self:
        """Adopt a fitted model, given ``class_scores`` of rows from fits that did not see them."""
        self.estimator_, self.classes_, self._positives = model, np.unique(y), scoring.positives
        for name, threshold in self._thresholds(scoring, scores, X, y):
            if threshold is not None:
                self.metric_ = name
                self.threshold_ = threshold[0] if len(threshold) == 1 else threshold
                break
        return self

    def _thresholds(
        self, scoring: Scoring, scores: np.ndarray, X: Any, y: Any
    ) -> Iterator[tuple[str, np.ndarray | None]]:
        """Each metric in turn, with its best thresholds, or None if no threshold moves it."""
        known = _Known(self, scores)
        for name in scoring.columns:
            metric = scoring.own.get(name)
            if metric is None:
                yield name, known.search(functools.partial(scoring.scorers[name], known, X, y))
            elif metric in _CURVES and (len(self.classes_) == 2 or metric == "balanced_accuracy"):
                yield name, self._from_curve(metric, scores, y)
            elif metric in _CURVES:
                mean = getattr(metrics, f"{metric}_score")
                scorer = metrics.make_scorer(mean, average="macro", pos_label=None, zero_division=0)
                yield name, known.search(functools.partial(scorer, known, X, y))
        yield "balanced_accuracy", self._from_curve("balanced_accuracy", scores, y)

    def _from_curve(self, metric: str, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each class against the rest, halfway between the two scores where it is best."""
        found = []
        for code in self._positives:
            is_own = y == self.classes_[code]
            sizes = is_own.sum(), (~is_own).sum()
            alarms, hits, cuts = metrics.roc_curve(is_own, scores[:, code], drop_intermediate=False)
            curve = _CURVES[metric](hits[1:] * sizes[0], alarms[1:] * sizes[1], *sizes)
            best = 1 + int(curve.argmax())
            found.append(cuts[best : best + 2].mean())
        return np.array(found, np.float64)

    def decide(self, scores: np.ndarray, threshold: Any) -> np.ndarray:
        """The class for each row of ``class_scores``, under these thresholds."""
        if len(self.classes_) == 2:
            (positive,) = self._positives
            return self.classes_[np.where(scores[:, positive] > threshold, positive, 1 - positive)]
        if hasattr(self, "predict_proba"):
            return self.classes_[(scores / np.maximum(threshold, 1e-12)).argmax(axis=1)]
        return self.classes_[(scores - threshold).argmax(axis=1)]

    def predict(self, X: Any) -> np.ndarray:
        """The class for each row of X, under ``threshold_``."""
        check_is_fitted(self)
        return self.decide(class_scores(self.estimator_, X, len(self.classes_)), self.threshold_)

    @available_if(_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The estimator's probabilities, which no threshold changes."""
        return self.estimator_.predict_proba(X)

    @available_if(_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The estimator's scores."""
        return self.estimator_.decision_function(X)

    def to_sklearn(self) -> FixedThresholdClassifier:
        """The same predictions from scikit-learn's ``FixedThresholdClassifier``."""
        check_is_fitted(self)
        if len(self.classes_) > 2:
            raise ValueError(
                "scikit-learn has thresholds for two classes only. Ship estimator_, and predict "
                "the class whose score is furthest past its entry in threshold_."
            )
        # Its threshold is the least score that counts as positive.
        return FixedThresholdClassifier(
            FrozenEstimator(plain_copy(self.estimator_)),
            threshold=np.nextafter(self.threshold_, np.inf),
            pos_label=self.classes_[self._positives[0]].item(),
        )


class _Known(ClassifierMixin, BaseEstimator):
    """Answers a scorer from scores that are known already, so that trying a threshold is quick."""

    def __init__(self, owner: Thresholded, scores: np.ndarray) -> None:
        self.owner, self.scores, self.classes_ = owner, scores, owner.classes_
        self.threshold_ = np.ones(1 if len(self.classes_) == 2 else len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        return self.owner.decide(self.scores, self.threshold_)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.scores

    def decision_function(self, X: Any) -> np.ndarray:
        return self.scores[:, 1] if len(self.classes_) == 2 else self.scores

    def search(self, score: Callable[[], Any]) -> np.ndarray | None:
        """The thresholds with the best ``score()``, one class at a time. None if all are equal."""

        def at(place: int, threshold: float) -> float:
            self.threshold_[place] = threshold
            try:
                found = score()
            except (IndexError, ValueError):  # The scorer predicts other rows than it is given.
                return np.nan
            return next(iter(found.values())) if isinstance(found, Mapping) else found

        self.threshold_[:] = 1 / len(self.classes_) if hasattr(self.owner, "predict_proba") else 0
        moves, steps = False, np.linspace(0, 1, _TRIALS)
        for place, code in enumerate(self.owner._positives):
            own = self.scores[:, code]
            # Quantiles alone would put few trials among the high scores of a rare class.
            trials = np.union1d(np.quantile(own, steps), own.min() + np.ptp(own) * steps)
            best = self.threshold_[place]
            results = {cut: at(place, cut) for cut in (best, trials[0], trials[-1])}
            if len(set(np.nan_to_num(list(results.values())))) > 1:
                moves = True
                for _ in range(2):
                    results |= {cut: at(place, cut) for cut in trials if cut not in results}
                    best = max(results, key=lambda cut: np.nan_to_num(results[cut], nan=-np.inf))
                    around = trials.take(trials.searchsorted(best) + np.array([-1, 1]), mode="clip")
                    trials = np.linspace(around[0], around[1], _TRIALS)
            self.threshold_[place] = best
        return self.threshold_.copy() if moves else None
