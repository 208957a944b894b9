"""`compare` against the same fits and scores written by hand, in CPU time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import data, real_data
from benchmarks.harness import OURS, Case, Contenders, Facts, Options
from gpusmote import SMOTE, RandomOverSampler, compare

BY_HAND = "by hand"
_MODELS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "boosting": HistGradientBoostingClassifier(max_iter=30, early_stopping=False, random_state=0),
}


def cases(options: Options) -> Iterator[Case]:
    for name in ("Adult", "Flights"):
        for kind in _MODELS:
            setup = partial(_setup, options, name, _MODELS[kind])
            yield Case(f"{name}, {kind}", setup, target="at most 10% over", derive=_ratio)


def _setup(options: Options, name: str, model: Any) -> Contenders:
    if name == "Adult":
        X, y = data.adult(options)
        numbers = list(X.select_dtypes("number"))
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        first = make_column_transformer((StandardScaler(), numbers), remainder=encoder)
    else:
        (X, y), first = real_data.load(name, options), StandardScaler()
    ours = partial(compare, make_pipeline(first, model), X, y, progress=False)
    return {
        OURS: _in_cpu_time(lambda: ours().scores["SMOTE"]["f1"]),
        BY_HAND: _in_cpu_time(lambda: _by_hand(first, model, X, np.asarray(y))),
    }


def _in_cpu_time(run: Callable[[], Any]) -> Callable[[], Facts]:
    """The contender's least CPU time, and its mean F1 with SMOTE, which both must agree on."""
    spent = []

    def timed() -> Facts:
        start = time.process_time()
        f1 = float(np.mean(run()))
        spent.append(time.process_time() - start)
        return Facts(cpu_seconds=round(min(spent), 2), f1=round(f1, 6))

    return timed


def _ratio(timings: dict[str, Any]) -> dict[str, Any]:
    ours, theirs = (timings[name].facts["cpu_seconds"] for name in (OURS, BY_HAND))
    return {"CPU time over that by hand": round(ours / theirs, 3)}


def _by_hand(first: Any, model: Any, X: Any, y: np.ndarray) -> list[float]:
    """Five methods on five folds, with the preprocessing shared where it can be."""
    is_frame, found = hasattr(X, "iloc"), []
    rows = X.iloc if is_frame else X

    def prepared(X_train: Any, X_test: Any) -> tuple[Any, Any]:
        step = clone(first)
        return step.fit_transform(X_train), step.transform(X_test)

    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
        (X_train, X_test), y_train = prepared(rows[train], rows[test]), y[train]
        plain = clone(model).fit(X_train, y_train)
        _scores(plain, X_test, y[test])
        weighted = clone(model).set_params(class_weight="balanced").fit(X_train, y_train)
        _scores(weighted, X_test, y[test])

        held_scores = np.empty(len(train))
        for fit, held in StratifiedKFold(3, shuffle=True, random_state=0).split(y_train, y_train):
            X_fit, X_held = prepared(rows[train[fit]], rows[train[held]])
            held_scores[held] = clone(model).fit(X_fit, y_train[fit]).predict_proba(X_held)[:, 1]
        alarms, hits, cuts = metrics.roc_curve(y_train, held_scores)
        _scores(plain, X_test, y[test], cuts[(hits - alarms).argmax()])

        copied = RandomOverSampler(random_state=0).fit_resample(X_train, y_train)
        _scores(clone(model).fit(*copied), X_test, y[test])
        if is_frame:
            sampler = SMOTE(scale="standard", missing="keep", random_state=0)
            X_new, y_new = sampler.fit_resample(rows[train], y_train)
            X_new, X_test = prepared(X_new, rows[test])
        else:
            X_new, y_new = SMOTE(random_state=0).fit_resample(X_train, y_train)
        found.append(_scores(clone(model).fit(X_new, y_new), X_test, y[test]))
    return found


def _scores(model: Any, X: Any, y: np.ndarray, threshold: float = 0.5) -> float:
    """Work out the seven default metrics, and return F1."""
    scores = model.predict_proba(X)[:, 1]
    for metric in (
        metrics.average_precision_score,
        metrics.roc_auc_score,
        metrics.brier_score_loss,
    ):
        metric(y, scores)
    # Balanced accuracy is the mean of the recalls.
    _, _, f1, _ = metrics.precision_recall_fscore_support(y, scores > threshold, zero_division=0)
    return f1[1]
