"""Moves a classifier's threshold, which is the cheapest rival to resampling."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusmote.errors import rows_numbered
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.compare.repeats import recorded, warning_once
from gpusmote.evaluation.compare.scoring import Scoring, class_scores
from gpusmote.evaluation.compare.splits import classes_of, inner_splits
from gpusmote.evaluation.pipeline.nested import estimator_has
from gpusmote.evaluation.pipeline.plain import plain_copy
from gpusmote.evaluation.pipeline.routing import KeepsGroups, missing_groups
from gpusmote.evaluation.pipeline.rows import codes_of_groups, labels_of, params_of, take
from gpusmote.evaluation.pipeline.steps import groups_in

#: A scorer is tried at this many thresholds, and then at as many around the best of them.
_TRIALS = 17
#: Scores count as no better than chance above this p-value.
_CHANCE = 0.01


class Thresholded(ClassifierMixin, KeepsGroups):
    """A classifier whose scores are cut where three folds of its training rows score best.

    Of several classes, each gets its own threshold, and the class furthest past its own wins.

    Parameters
    ----------
    estimator : classifier
    scoring
        As for ``compare``. The threshold is tuned for the first metric that it can move and that
        a constant answer does not win. If there is none, it is balanced accuracy.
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
        labels, estimator = labels_of(y), self.estimator
        classes, rows = classes_of(labels), np.arange(len(labels.codes))
        y = classes[labels.codes]
        if groups is not None:
            params["groups"] = groups
            if not isinstance(estimator, KeepsGroups):
                estimator = ResampledClassifier(None, estimator)
        groups = codes_of_groups(groups_in({"groups": groups}, params), len(rows))
        if groups is None and self.needs_groups:
            raise missing_groups()

        def fitted(train: np.ndarray) -> Any:
            own = params_of(params, train, len(rows))
            with rows_numbered(train):
                return clone(estimator).fit(take(X, train), y[train], **own)

        def held_scores(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            return class_scores(fitted(train), take(X, held), len(classes))

        splits = inner_splits(labels.codes, groups, self.random_state)
        records = [recorded(fitted, rows), *(recorded(held_scores, *split) for split in splits)]
        self.estimator_, *scores = warning_once(records)
        scoring = Scoring(self.scoring, labels.counts)
        self.classes_, self._positives = classes, scoring.positives
        held = np.concatenate([held for _, held in splits])
        X_held = take(X, held) if scoring.scorers else None
        self.metric_, found = self._tuned(scoring, np.concatenate(scores), X_held, y[held])
        self.threshold_ = found[0] if len(found) == 1 else found
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata for ``fit`` goes to the estimator's."""
        methods = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=methods)

    def _tuned(
        self, scoring: Scoring, scores: np.ndarray, X: Any, y: np.ndarray
    ) -> tuple[str, np.ndarray]:
        """The first metric that suits, and its best thresholds on these rows' ``class_scores``."""
        is_binary = len(self.classes_) == 2
        for name, given in scoring.columns.items():
            metric, scorer = scoring.own.get(name), scoring.scorers.get(name)
            if metric == "balanced_accuracy" or (metric == "recall" and not is_binary):
                return name, self._from_curve("balanced_accuracy", scores, y)
            if metric == "f1" and is_binary:
                return name, self._from_curve("f1", scores, y)
            if metric == "f1":
                scorer = metrics.get_scorer("f1_macro")
            # However precision is averaged, it is best where hardly any row is flagged.
            if scorer and not (isinstance(given, str) and given.startswith("precision")):
                known = _Known(self, scores, scorer, X, y)
                if known.is_worth_tuning():
                    return name, known.search()
        return "balanced_accuracy", self._from_curve("balanced_accuracy", scores, y)

    def _from_curve(self, metric: str, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each class against the rest, halfway between the two scores where it is best."""
        found = []
        for code in self._positives:
            is_own = y == self.classes_[code]
            alarms, hits, cuts = metrics.roc_curve(is_own, scores[:, code], drop_intermediate=False)
            if metric == "f1":
                others_per_own = (~is_own).sum() / is_own.sum()
                curve = 2 * hits / (hits + alarms * others_per_own + 1)
            else:
                curve = hits - alarms
            # The first cut lies above every score.
            best = 1 + int(curve[1:].argmax())
            cut, own = cuts[best : best + 2].mean(), scores[:, code]
            # On scores that are no better than chance, the best cut is luck and may flag every row.
            if ks_2samp(own[is_own], own[~is_own], "less", "asymp").pvalue > _CHANCE:
                cut = max(cut, np.median(own))
            found.append(cut)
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

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The estimator's probabilities, which no threshold changes."""
        return self.estimator_.predict_proba(X)

    @available_if(estimator_has("decision_function"))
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

    def __init__(
        self, owner: Thresholded, scores: np.ndarray, scorer: Any, X: Any, y: np.ndarray
    ) -> None:
        self.owner, self.scores, self.scorer, self.X, self.y = owner, scores, scorer, X, y
        self.classes_, self.answer_ = owner.classes_, y

    def predict(self, X: Any) -> np.ndarray:
        return self.answer_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.scores

    def decision_function(self, X: Any) -> np.ndarray:
        return self.scores[:, 1] if len(self.classes_) == 2 else self.scores

    def score_of(self, answer: np.ndarray) -> float:
        """The scorer's first score for these predictions, or the worst if it has none."""
        self.answer_ = answer
        try:
            with warnings.catch_warnings(action="ignore"):  # Some answers lack a class.
                found = self.scorer(self, self.X, self.y)
        except (IndexError, ValueError):  # The scorer predicts other rows than it is given.
            return -np.inf
        found = next(iter(found.values())) if isinstance(found, Mapping) else found
        return -np.inf if np.isnan(found) else found

    def is_worth_tuning(self) -> bool:
        """Whether the right answers score better than any that is constant, or nearly so.

        They do not under recall or precision, or under a metric that ignores the predictions.
        """
        one_of_each, lazy = np.unique(self.y, return_index=True)[1], []
        for label in self.classes_:
            constant = np.full_like(self.y, label)
            nearly = constant.copy()
            nearly[one_of_each] = self.y[one_of_each]
            lazy += [self.score_of(constant), self.score_of(nearly)]
        return self.score_of(self.y) > max(lazy)

    def search(self) -> np.ndarray:
        """The thresholds with the best score, found for one class at a time."""
        start = 1 / len(self.classes_) if hasattr(self.owner, "predict_proba") else 0.0
        thresholds, steps = np.full(len(self.owner._positives), start), np.linspace(0, 1, _TRIALS)
        for place, code in enumerate(self.owner._positives):
            own, results = self.scores[:, code], {}
            # Quantiles alone would put few trials among the high scores of a rare class.
            trials = np.union1d(np.quantile(own, steps), own.min() + np.ptp(own) * steps)
            for _ in range(2):
                for cut in [thresholds[place], *trials]:
                    thresholds[place] = cut
                    results[cut] = self.score_of(self.owner.decide(self.scores, thresholds))
                thresholds[place] = best = max(results, key=lambda cut: results[cut])
                around = trials.take(trials.searchsorted(best) + np.array([-1, 1]), mode="clip")
                trials = np.linspace(around[0], around[1], _TRIALS)
        return thresholds
