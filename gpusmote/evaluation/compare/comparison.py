"""Scores resampling and its cheaper rivals on the same folds of original rows."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from gpusmote.containers import read_once
from gpusmote.evaluation.compare import arguments
from gpusmote.evaluation.compare.checks import check_folds, check_rows
from gpusmote.evaluation.compare.encoders import before_encoder
from gpusmote.evaluation.compare.folds import Experiment, Fitted, Fold
from gpusmote.evaluation.compare.methods import Method, class_weights, without_weights
from gpusmote.evaluation.compare.scoring import Scoring, class_scores
from gpusmote.evaluation.compare.splits import Split, codes_of_groups, inner_splits, make_splits
from gpusmote.evaluation.compare.threshold import Thresholded
from gpusmote.evaluation.pipeline.vectors import spread_for
from gpusmote.evaluation.result import BASELINE, Comparison
from gpusmote.reporting.render.markup import plain
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.smote import SMOTE
from gpusmote.schema.roles import RoleWarning

_TUNED = "tuned threshold"
_RIVALS = (BASELINE, "class weights", _TUNED, "random over-sampling")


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
        on each fold's training rows. A sampler runs on their output, or before them if it would
        blend categories that they encode. In a search such as ``GridSearchCV``, it runs inside the
        search's own folds. Class weights that the estimator has count only for no resampling.
    X, y
        As for ``SMOTE.fit_resample``, or whatever rows the pipeline takes. y holds classes.
    samplers : sampler, list of samplers, dict of them by name, or None, default=None
        None means ``SMOTE``. Samplers run with ``missing="keep"`` if what follows takes NaN.
    cv : int, splitter or iterable of (train, test), default=5
        An int is a number of shuffled, stratified folds.
    groups : array-like of shape (n_samples,) or None, default=None
        Rows of one group are never on both sides of a split, even for early stopping.
    scoring : str, list of str, scorer, dict of them by name, or None, default=None
        The metrics, as in ``cross_validate``. The verdict is on the first. None means
        "average_precision", "roc_auc", "brier", "balanced_accuracy", "precision", "recall" and
        "f1". Those names work with any labels, and are about the smaller of two classes.
    n_jobs : int or None, default=None
        The number of folds that run at once, as in ``cross_validate``.
    params : dict or None, default=None
        Arguments for the estimator's ``fit``. Those with an entry for each row are split with the
        rows, and a new row gets its seed row's ``sample_weight``. Scores are not weighted.
        ``sampler__groups`` goes to each over-sampler.
    random_state : int, default=0
        The random seed of the folds, and of the samplers that this function chooses.
    progress : bool, default=True
        Shows a bar if the work takes over a second.

    Returns
    -------
    Comparison
        Print it, display it in a notebook, or call ``to_frame``, ``to_html`` or ``plot``. Its
        ``models`` has each method as an estimator to fit on all rows.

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
    labels, scorer = experiment.labels, Scoring(scoring, experiment.labels.counts)
    groups = codes_of_groups(groups, experiment.table.n_rows)
    experiment.groups = groups
    methods = _methods(experiment, given, random_state)
    splits = make_splits(cv, labels.codes, groups, random_state)
    check_folds(splits, labels, groups, given)
    inner = [inner_splits(train, labels, groups, random_state) for train, _ in splits]
    first = Fold(experiment, *splits[0])
    check_rows(first, splits[1:], methods)

    jobs = [
        delayed(_score_fold)(experiment, fold, inner[number], number + 1, methods, scorer)
        for number, fold in enumerate([first, *splits[1:]])
    ]
    finished = Parallel(n_jobs, return_as="generator")(jobs)
    bar = tqdm(finished, "compare", len(jobs), disable=not progress, delay=1, unit="fold")
    folds, tuned_for, thresholds = zip(*bar, strict=True)
    scores = {
        method: {metric: np.array([fold[method][metric] for fold in folds]) for metric in metrics}
        for method, metrics in folds[0].items()
    }
    models = {
        name: one.model(experiment.estimator, experiment.params) for name, one in methods.items()
    }
    models[_TUNED] = Thresholded(models[_TUNED], scoring, random_state)
    positives = scorer.positives
    return Comparison(
        scores,
        scorer.own,
        positive=plain(labels.classes[positives[0]]) if len(positives) == 1 else None,
        prevalence=float(labels.counts[positives].mean() / labels.counts.sum()),
        models=models,
        tuned_for=tuned_for[0],
        thresholds=np.array(thresholds),
        had_weights=methods[_TUNED].final is not experiment.final,
    )


def _methods(experiment: Experiment, given: dict[str, Any], seed: int) -> dict[str, Method]:
    """The estimator as it is, and each remedy, which starts from no class weights."""
    final = without_weights(experiment.final)
    methods = {BASELINE: Method(experiment.final)}
    if weighted := class_weights(final, experiment.params):
        methods["class weights"] = weighted
    methods[_TUNED] = Method(final)
    copying = {"random over-sampling": RandomOverSampler(random_state=seed)}
    for name, sampler in (copying | given).items():
        first = before_encoder(sampler, experiment.estimator, experiment.X, experiment.table)
        if first is not None:
            methods[name] = Method(final, first, first=True)
        elif arguments.takes_nan(final):
            methods[name] = Method(final, arguments.keeping_missing(sampler))
        else:
            methods[name] = Method(final, sampler)
    return methods


def _score_fold(
    experiment: Experiment,
    split: Fold | Split,
    inner: list[Split],
    number: int,
    methods: dict[str, Method],
    scorer: Scoring,
) -> tuple[dict[str, dict[str, float]], str, Any]:
    """Each method's scores on one fold, and the metric and the value of its threshold.

    The first fold comes preprocessed and checked.
    """
    if isinstance(split, Fold):
        fold = split
    else:
        fold = Fold(experiment, *split)
        check_rows(fold, [], methods)
    scores, fits = {}, dict[str, Fitted]()
    for name, method in methods.items():
        try:
            with warnings.catch_warnings():
                if number > 1:  # The first fold has said what the names of columns decide.
                    warnings.simplefilter("ignore", RoleWarning)
                is_as_given = name == _TUNED and method.final is experiment.final
                fitted = fits[BASELINE] if is_as_given else fold.fit(method)
                if name == _TUNED:
                    fitted = fitted._replace(model=_tuned(fold, method, fitted, inner, scorer))
            if name in (BASELINE, _TUNED):
                fits[name] = fitted
            scores[name] = scorer(fold, fitted)
        except Exception as error:
            error.add_note(f"compare() was running {name!r} on fold {number}.")
            raise
    return scores, fits[_TUNED].model.metric_, fits[_TUNED].model.threshold_


def _tuned(
    fold: Fold, method: Method, fitted: Fitted, inner: list[Split], scorer: Scoring
) -> Thresholded:
    experiment, scores = fold.experiment, []
    for split in inner:
        part = Fold(experiment, *split).fit(method)
        scores.append(class_scores(part.model, part.X_test, len(experiment.classes)))
    held = np.concatenate([rows for _, rows in inner])
    truth = experiment.classes[experiment.labels.codes[held]]
    X = experiment.take(held) if scorer.scorers else None
    return Thresholded(fitted.model).tune(fitted.model, scorer, np.concatenate(scores), X, truth)
