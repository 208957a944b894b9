"""Scores resampling and its cheaper rivals on the same folds of original rows."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from gpusmote.containers import read_once
from gpusmote.evaluation.compare import arguments
from gpusmote.evaluation.compare.checks import check_folds, check_rows
from gpusmote.evaluation.compare.folds import Experiment, Fold
from gpusmote.evaluation.compare.scoring import Scoring, class_scores
from gpusmote.evaluation.compare.splits import Split, group_codes, inner_splits, make_splits
from gpusmote.evaluation.compare.threshold import Thresholded
from gpusmote.evaluation.pipeline.vectors import spread_for
from gpusmote.evaluation.result import BASELINE, Comparison
from gpusmote.reporting.render.markup import plain
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.smote import SMOTE
from gpusmote.schema.roles import RoleWarning

_RIVALS = (BASELINE, "class weights", "tuned threshold", "random over-sampling")


def compare(
    estimator: Any,
    X: Any,
    y: Any,
    samplers: Any = None,
    cv: Any = 5,
    groups: Any = None,
    *,
    scoring: Any = None,
    n_jobs: int | None = None,
    params: Mapping[str, Any] | None = None,
    random_state: int = 0,
    progress: bool = True,
) -> Comparison:
    """Find out whether resampling helps a classifier, by cross-validation that cannot leak.

    No resampling, class weights, a tuned threshold, random over-sampling and each of ``samplers``
    are fitted on the same training rows and scored on the same original test rows.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It needs ``predict_proba`` or ``decision_function``. A pipeline's earlier steps are fitted
        on each fold's training rows, and the sampler runs on their output. In a search such as
        ``GridSearchCV``, it runs inside the search's own folds.
    X, y
        As for ``SMOTE.fit_resample``, or whatever rows the pipeline takes. y holds classes.
    samplers : sampler, list of samplers, dict of them by name, or None, default=None
        None means ``SMOTE``. Categories stay whole even if the pipeline encodes them, and samplers
        run with ``missing="keep"`` if the estimator takes NaN.
    cv : int, splitter or iterable of (train, test), default=5
        An int is a number of shuffled, stratified folds.
    groups : array-like of shape (n_samples,) or None, default=None
        Rows of one group are never on both sides of a split.
    scoring : str, list of str, scorer, dict of them by name, or None, default=None
        The metrics, as in ``cross_validate``. The verdict is on the first. None means
        "average_precision", "roc_auc", "brier", "balanced_accuracy", "precision", "recall" and
        "f1". Those names work with any labels, and are about the smaller of two classes.
    n_jobs : int or None, default=None
        The number of folds that run at once, as in ``cross_validate``.
    params : dict or None, default=None
        Arguments for the estimator's ``fit``. Those with an entry for each row are split with the
        rows, and a new row gets its seed's ``sample_weight``. Scores are not weighted.
    random_state : int, default=0
        Seeds the folds, and the samplers that this function chooses.
    progress : bool, default=True
        Shows a bar if the work takes over a second.

    Returns
    -------
    Comparison
        Print it, display it in a notebook, or call ``to_dict``, ``to_html`` or ``plot``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> list(compare(LogisticRegression(), X, y, progress=False).scores)
    ['no resampling', 'class weights', 'tuned threshold', 'random over-sampling', 'SMOTE']
    """
    given = arguments.named(SMOTE(random_state=random_state) if samplers is None else samplers)
    if taken := [name for name in given if name in _RIVALS]:
        raise ValueError(f"samplers cannot be named {taken}: compare() has rows of those names.")
    arguments.check_estimator(estimator)
    X, y = read_once(X), read_once(y)
    arguments.check_data(X, y, params or {})
    experiment = Experiment(estimator, spread_for(estimator, X, y, given), y, dict(params or {}))
    if arguments.takes_nan(experiment.final):
        given = {name: arguments.keeping_missing(sampler) for name, sampler in given.items()}
    labels, scorer = experiment.labels, Scoring(scoring, experiment.labels.counts)
    groups = None if groups is None else group_codes(groups, experiment.table.n_rows)
    splits = make_splits(cv, labels.codes, groups, random_state)
    check_folds(splits, labels, groups, given)
    inner = [inner_splits(train, labels, groups, random_state) for train, _ in splits]
    first = Fold(experiment, *splits[0])
    check_rows(first, splits[1:], given)

    resamplers = {"random over-sampling": RandomOverSampler(random_state=random_state)} | given
    jobs = [
        delayed(_score_fold)(experiment, fold, inner[number], number + 1, resamplers, scorer)
        for number, fold in enumerate([first, *splits[1:]])
    ]
    finished = Parallel(n_jobs, return_as="generator")(jobs)
    folds = list(tqdm(finished, "compare", len(jobs), disable=not progress, delay=1, unit="fold"))
    scores = {
        method: {metric: np.array([fold[method][metric] for fold in folds]) for metric in metrics}
        for method, metrics in folds[0].items()
    }
    positives = scorer.positives
    return Comparison(
        scores,
        scorer.own,
        positive=plain(labels.classes[positives[0]]) if len(positives) == 1 else None,
        prevalence=float(labels.counts[positives].mean() / labels.counts.sum()),
    )


def _score_fold(
    experiment: Experiment,
    split: Fold | Split,
    inner: list[Split],
    number: int,
    samplers: dict[str, Any],
    scorer: Scoring,
) -> dict[str, dict[str, float]]:
    """Each method's scores on one fold. The first comes preprocessed and checked."""
    if isinstance(split, Fold):
        fold = split
    else:
        fold = Fold(experiment, *split)
        check_rows(fold, [], samplers)
    methods: dict[str, Callable[[], Any]] = {
        BASELINE: lambda: fold.baseline,
        "class weights": lambda: _weighted(fold),
        "tuned threshold": lambda: _thresholded(fold, inner),
    }
    methods |= {name: functools.partial(fold.fit_resampled, one) for name, one in samplers.items()}
    scores = {}
    for name, fit in methods.items():
        try:
            with warnings.catch_warnings():
                if number > 1:  # The first fold has said what the names of columns decide.
                    warnings.simplefilter("ignore", RoleWarning)
                model = fit()
            if model is not None:
                scores[name] = scorer(fold, model)
        except Exception as error:
            error.add_note(f"compare() was running {name!r} on fold {number}.")
            raise
    return scores


def _weighted(fold: Fold) -> Any:
    """The classifier with the same total weight on each class; None if it takes no weights."""
    model = clone(fold.experiment.final)
    if "class_weight" in model.get_params(deep=False):
        return fold.fit(model.set_params(class_weight="balanced"))
    if not has_fit_parameter(model, "sample_weight"):
        return None
    counts = np.bincount(fold.codes)
    return fold.fit(model, (counts.mean() / counts)[fold.codes])


def _thresholded(fold: Fold, inner: list[Split]) -> Thresholded:
    experiment, scores = fold.experiment, []
    for split in inner:
        part = Fold(experiment, *split)
        scores.append(class_scores(part.baseline, part.X_test, len(experiment.classes)))
    held = np.concatenate([rows for _, rows in inner])
    truth = experiment.classes[experiment.labels.codes[held]]
    return Thresholded(fold.baseline).fit(np.concatenate(scores), truth)
