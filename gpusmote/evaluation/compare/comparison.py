"""Scores resampling and its cheaper rivals on the same folds of original rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from gpusmote.containers import read_once
from gpusmote.errors import rows_numbered
from gpusmote.evaluation.compare import arguments, methods
from gpusmote.evaluation.compare.checks import check_folds, check_rows
from gpusmote.evaluation.compare.placement import sampler_places
from gpusmote.evaluation.compare.repeats import recorded, warning_once
from gpusmote.evaluation.compare.scoring import Scoring
from gpusmote.evaluation.compare.splits import classes_of, make_splits
from gpusmote.evaluation.compare.threshold import Thresholded
from gpusmote.evaluation.compare.vectors import spread_for
from gpusmote.evaluation.pipeline.nested import final_step
from gpusmote.evaluation.pipeline.rows import (
    Params,
    Rows,
    Split,
    codes_of_groups,
    labels_of,
    params_of,
    split_params,
    take,
)
from gpusmote.evaluation.result import BASELINE, Comparison
from gpusmote.reporting.render.markup import plain
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.smote import SMOTE

_WEIGHTED, _TUNED, _COPIED = "class weights", "tuned threshold", "random over-sampling"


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
    are fitted on the same training rows and scored on the same original test rows. Each method is
    one estimator: its clones are scored, and it is handed over in the result's ``models``.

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
        An int is a number of shuffled, stratified folds. A fold costs one fit a method, and about
        two more for the threshold.
    groups : array-like of shape (n_samples,) or None, default=None
        Each group stays whole in every split that gpusmote makes: the folds, those of the
        threshold, and the rows for early stopping. Each of the result's ``models`` then takes
        ``groups`` in ``fit``, and refuses to split without them.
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

    Notes
    -----
    **Methods.** Only "no resampling" keeps the estimator's own class weights, such as
    ``class_weight`` or ``scale_pos_weight``. "class weights" is ``class_weight="balanced"`` or the
    same as ``sample_weight``, and is left out if the classifier takes neither. "tuned threshold"
    cuts the scores where three folds of the training rows do best on the first metric that suits.
    Recall and precision do not, since flagging every row or hardly any wins them, and nor does a
    metric that no threshold moves. If none suits, it is balanced accuracy. Scores that are no
    better than chance are not cut below their median, for F1 or for balanced accuracy.

    **Metrics.** Of more than two classes, the default metrics are means over the classes, each
    against the rest, and "brier" is a sum. "brier" needs ``predict_proba``, and lower is better.
    Average precision comes first because moving a threshold cannot raise it.

    **Where a sampler runs.** It runs on the output of a pipeline's transformers, and its
    ``exclude`` names the columns there. But if the pipeline encodes categories and the sampler
    makes rows that are not copies, it runs first, so that new rows have whole categories. A
    pipeline encodes if it has an encoder other than ``TargetEncoder``, or gives text or categories
    to code that is not scikit-learn's. A sampler that runs first:

    - gets ``missing="keep"``, and keeps its own ``scale``;
    - reads ``exclude`` against X, and adds each column that the first ``ColumnTransformer`` drops,
      reads as documents, or encodes although it holds numbers;
    - runs after the encoder instead, with a warning, if it cannot read X.

    ``SMOTENC`` runs first if it is given "auto", names in X, or positions that cover the encoded
    columns. Other positions refer to the pipeline's output.

    **Vectors.** For scikit-learn's own estimators, a column of vectors is spread into a column for
    each number, and ``models`` then take that matrix. If X also has categories, ids or excluded
    columns, spread it in a ``ColumnTransformer``, with ``FunctionTransformer(numpy.stack)``.

    **Errors.** Before any classifier is fitted, it is an error if a fold has a row or group on both
    sides, or leaves a class too few rows to test, to tune or to find neighbours. So is a row in the
    first two folds that a sampler or a scikit-learn classifier cannot take, such as one with a NaN.
    A warning that each fold would repeat is given once. For ``SMOTER`` or ``MLSMOTE``, give a
    :class:`Pipeline` to ``cross_validate`` instead.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> list(compare(LogisticRegression(), X, y, progress=False).scores)
    ['no resampling', 'class weights', 'tuned threshold', 'random over-sampling', 'SMOTE']
    """
    given = arguments.named(SMOTE(random_state=random_state) if samplers is None else samplers)
    if taken := [name for name in given if name in (BASELINE, _WEIGHTED, _TUNED, _COPIED)]:
        raise ValueError(f"samplers cannot be named {taken}: compare() has rows of those names.")
    arguments.check_estimator(estimator)
    X, y, params = read_once(X), read_once(y), dict(params or {})
    arguments.check_data(X, y, params)
    labels = labels_of(y)
    rows = Rows(spread_for(estimator, X, y, given), classes_of(labels)[labels.codes])
    scorer, groups = Scoring(scoring, labels.counts), codes_of_groups(groups, len(rows))
    splits = make_splits(cv, labels.codes, groups, random_state)
    check_folds(splits, labels, groups, given, random_state)

    given = {_COPIED: RandomOverSampler(random_state=random_state)} | given
    placements = {name: methods.placed(one, estimator, rows.X) for name, one in given.items()}
    # Two of k folds train on every row between them. The fits will repeat any warning.
    for split in splits[:2]:
        recorded(check_rows, estimator, rows, split_params(params, "sampler")[1], split, placements)

    final = methods.scoring_classes(final_step(estimator))
    unweighted = methods.without_weights(final)
    had_weights = unweighted is not final
    model_of = functools.partial(methods.model_of, estimator, params, groups is not None)
    models = {BASELINE: model_of(final)}
    if (weighted := methods.weighted(unweighted)) is not None:
        models[_WEIGHTED] = model_of(weighted)
    untuned = model_of(unweighted) if had_weights else models[BASELINE]
    models[_TUNED] = Thresholded(untuned, scoring, random_state)
    models |= {name: model_of(unweighted, *placement) for name, placement in placements.items()}
    if groups is not None:
        models[_TUNED].needs_groups, params["groups"] = True, groups

    score_fold = functools.partial(_score_fold, models, rows, params, scorer)
    jobs = [delayed(recorded)(score_fold, *numbered) for numbered in enumerate(splits, 1)]
    finished = Parallel(n_jobs, return_as="generator")(jobs)
    bar = tqdm(finished, "compare", len(jobs), disable=not progress, delay=1, unit="fold")
    folds, tuned_for, thresholds = zip(*warning_once(bar), strict=True)
    metrics = list(folds[0][_TUNED])
    scores = {
        name: {metric: np.array([fold[name][metric] for fold in folds]) for metric in metrics}
        for name in models
    }
    positives = scorer.positives
    return Comparison(
        scores,
        scorer.own,
        positive=plain(labels.classes[positives[0]]) if len(positives) == 1 else None,
        prevalence=float(labels.counts[positives].mean() / labels.counts.sum()),
        models={name: clone(model) for name, model in models.items()},
        tuned_for=tuned_for[0],
        thresholds=np.array(thresholds),
        _had_weights=had_weights,
    )


def _score_fold(
    models: dict[str, Any], rows: Rows, params: Params, scorer: Scoring, number: int, split: Split
) -> tuple[dict[str, dict[str, float]], str, Any]:
    """Each model's scores on one fold, and the metric and the value of the tuned threshold."""
    train, test = split
    # The tuned model fits a clone of its estimator on all its rows, which need not be done twice.
    is_shared = models[_TUNED].estimator is models[BASELINE]
    own, params = split_params(params_of(params, train, len(rows)), "sampler")
    scores, X_test = {}, take(rows.X, test)
    for name, model in models.items():
        if name == BASELINE and is_shared:
            continue
        named = {f"{place}__{key}": own[key] for place in sampler_places(model) for key in own}
        try:
            with rows_numbered(train):
                fitted = clone(model).fit(take(rows.X, train), rows.y[train], **params, **named)
            scores[name] = scorer(fitted, X_test, rows.y[test])
        except Exception as error:
            error.add_note(f"compare() was running {name!r} on fold {number}.")
            raise
        if name == _TUNED:
            tuned = fitted
    if is_shared:
        scores[BASELINE] = scorer(tuned.estimator_, X_test, rows.y[test])
    return scores, tuned.metric_, tuned.threshold_
