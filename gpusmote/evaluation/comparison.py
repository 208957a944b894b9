"""Scores resampling and its cheaper rivals on the same folds of original rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from gpusmote.containers import as_table
from gpusmote.core.limits import check_shapes
from gpusmote.core.target import Labels
from gpusmote.devices import Cpu
from gpusmote.evaluation.checks import check_folds, check_rows
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.folds import Fold, Outcome, Study
from gpusmote.evaluation.nested import final_step
from gpusmote.evaluation.scoring import score, threshold
from gpusmote.evaluation.splits import Split, group_codes, inner_splits, make_splits
from gpusmote.reporting.markup import plain
from gpusmote.reporting.scores import Comparison
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.params import check_params
from gpusmote.samplers.random_over import RandomOverSampler

Method = Callable[[Fold], Outcome]


def compare(
    estimator: Any,
    X: Any,
    y: Any,
    samplers: Any = None,
    cv: Any = 5,
    groups: Any = None,
    *,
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
        As for a sampler's ``fit_resample``, or whatever rows the pipeline takes.
    samplers : sampler, list of samplers, dict of them by name, or None, default=None
        None means ``SMOTE`` for numbers, ``SMOTENC`` for a mixed frame and ``SMOTEN`` for
        categories alone. The last two keep categories whole even if the pipeline encodes them.
    cv : int, splitter or iterable of (train, test), default=5
        An int is a number of shuffled, stratified folds.
    groups : array-like of shape (n_samples,) or None, default=None
        Rows of one group are never on both sides of a split.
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
    _check_estimator(estimator)
    table, target = as_table(X, Cpu(), "X"), as_table(y, Cpu(), "y")
    if len(table.shape) != 1 or table.shape != target.shape[:1]:  # a pipeline may take documents
        check_shapes(table, target)
    with target.scope():
        labels = Labels(target)
    groups = None if groups is None else group_codes(groups, table.n_rows)
    splits = make_splits(cv, labels.codes, groups, random_state)
    study = Study(estimator, table, labels)
    given = _named(study.default_sampler(random_state) if samplers is None else samplers)
    check_folds(splits, labels, groups, given)
    inner = [inner_splits(train, labels, groups, random_state) for train, _ in splits]

    methods: dict[str, Method | None] = {
        "no resampling": lambda fold: fold.baseline,
        "class weights": _weighted(study.final),
        "tuned threshold": lambda fold: _thresholded(study, fold, inner[fold.number]),
        "random over-sampling": _resampled(RandomOverSampler(random_state=random_state)),
    }
    if taken := [name for name in given if name in methods]:
        raise ValueError(f"samplers cannot be named {taken}: compare() has rows of those names.")
    runs = {name: run for name, run in methods.items() if run}
    runs |= {name: _resampled(sampler) for name, sampler in given.items()}
    counts = labels.counts
    positives = [int(counts[0] >= counts[1])] if len(counts) == 2 else list(range(len(counts)))

    scored: dict[str, list[dict[str, float]]] = {name: [] for name in runs}
    with tqdm(total=len(splits) * len(runs), desc="compare", disable=not progress, delay=1) as bar:
        for number, (train, test) in enumerate(splits):
            fold = Fold(study, train, test, number)
            check_rows(fold, [] if number else splits[1:], given)
            for name, run in runs.items():
                try:
                    scored[name].append(score(labels.codes[test], positives, *run(fold)))
                except Exception as error:
                    error.add_note(f"compare() was running {name!r} on fold {number + 1}.")
                    raise
                bar.update()
    return Comparison(
        {
            name: {m: np.array([f[m] for f in folds]) for m in folds[0]}
            for name, folds in scored.items()
        },
        positive=plain(labels.classes[positives[0]]) if len(positives) == 1 else None,
        prevalence=float(counts[positives].mean() / counts.sum()),
    )


def _check_estimator(estimator: Any) -> None:
    final = final_step(estimator)
    if isinstance(final, type):
        raise TypeError(f"estimator is a class; pass an instance, such as {final.__name__}().")
    parts = [estimator, *getattr(estimator, "get_params", dict)().values()]
    if isinstance(final, ResampledClassifier) or any(hasattr(p, "fit_resample") for p in parts):
        raise ValueError(
            "estimator already resamples, so nothing could be compared with no resampling. Pass "
            "the plain classifier or pipeline, and the sampler in samplers."
        )
    scores = hasattr(final, "predict_proba") or hasattr(final, "decision_function")
    if not scores or not is_classifier(final):
        raise TypeError(
            "estimator must be a classifier with predict_proba or decision_function, or a Pipeline "
            f"that ends in one; got {final!r}."
        )


def _named(samplers: Any) -> dict[str, Any]:
    """By class name, or by their parameters where two share it."""
    if isinstance(samplers, Mapping):
        named = {str(name): sampler for name, sampler in samplers.items()}
    else:
        listed = list(samplers) if isinstance(samplers, (list, tuple)) else [samplers]
        kinds, named = [type(sampler).__name__ for sampler in listed], {}
        for i, (kind, sampler) in enumerate(zip(kinds, listed, strict=True)):
            name = kind if kinds.count(kind) == 1 else " ".join(repr(sampler).split())
            named[f"{name} ({i + 1})" if name in named else name] = sampler
    for sampler in named.values():
        if isinstance(sampler, type) or not hasattr(sampler, "fit_resample"):
            raise TypeError(f"samplers must hold samplers, such as SMOTE(); got {sampler!r}.")
        if isinstance(sampler, Sampler):
            check_params(sampler)
    return named


def _resampled(sampler: Any) -> Method:
    return lambda fold: fold.run_resampled(sampler)


def _weighted(final: Any) -> Method | None:
    """Weights that give each class the same total; None if the classifier takes no weights."""
    if "class_weight" in final.get_params(deep=False):
        return lambda fold: fold.run(clone(final).set_params(class_weight="balanced"))
    if not has_fit_parameter(final, "sample_weight"):
        return None

    def run(fold: Fold) -> Outcome:
        counts = np.bincount(fold.codes)
        return fold.run(clone(final), sample_weight=(counts.mean() / counts)[fold.codes])

    return run


def _thresholded(study: Study, fold: Fold, inner: list[Split]) -> Outcome:
    """The baseline's scores, cut where held-out training rows have the best balanced accuracy.

    Of several classes, each gets its own threshold against the rest, and the furthest past wins.
    """
    held_out = np.concatenate([Fold(study, *split).baseline[0] for split in inner])
    truth = np.concatenate([study.labels.codes[held] for _, held in inner])
    scores, _, are_probabilities = fold.baseline
    if scores.shape[1] == 2:
        return (
            scores,
            (scores[:, 1] > threshold(truth == 1, held_out[:, 1])) * 1,
            are_probabilities,
        )
    cuts = np.array([threshold(truth == code, own) for code, own in enumerate(held_out.T)])
    past = scores / np.maximum(cuts, 1e-12) if are_probabilities else scores - cuts
    return scores, past.argmax(axis=1), are_probabilities
