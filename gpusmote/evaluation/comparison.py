"""Scores resampling and its cheaper rivals on the same folds of original rows."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from gpusmote.base import Sampler
from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.folds import Fold, Outcome, Study, final_step
from gpusmote.finder import neighbor_count
from gpusmote.labels import Labels
from gpusmote.limits import check_shapes
from gpusmote.reporting.scores import Comparison
from gpusmote.reporting.study import plain
from gpusmote.samplers.random_over import RandomOverSampler

_INNER_FOLDS = 3
Method = Callable[[Fold], Outcome]
Split = tuple[np.ndarray, np.ndarray]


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
        on each fold's training rows, and the sampler runs on their output.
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
    final = _checked_final_step(estimator)
    table, target = as_table(X, Cpu(), "X"), as_table(y, Cpu(), "y")
    if len(table.shape) != 1 or table.shape != target.shape[:1]:  # a pipeline may take documents
        check_shapes(table, target)
    with target.scope():
        labels = Labels(target)
    groups = None if groups is None else _group_codes(groups, table.n_rows)
    splits = _splits(cv, labels.codes, groups, random_state)
    study = Study(estimator, table, labels)
    given = _named(study.default_sampler(random_state) if samplers is None else samplers)
    _check_folds(splits, labels, groups, given)
    inner = [_inner_splits(train, labels, groups, random_state) for train, _ in splits]

    methods: dict[str, Method | None] = {
        "no resampling": lambda fold: fold.baseline,
        "class weights": _weighted(final),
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
            for name, run in runs.items():
                try:
                    scored[name].append(_score(labels.codes[test], positives, *run(fold)))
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


def _checked_final_step(estimator: Any) -> Any:
    final = final_step(estimator)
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
    return final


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
    return named


def _group_codes(groups: Any, n_rows: int) -> np.ndarray:
    table = as_table(groups, Cpu(), "groups")
    if table.shape != (n_rows,):
        raise ValueError(f"groups has shape {table.shape}, but X has {n_rows:,} rows.")
    with table.scope():
        return table.label_codes()[1].astype(np.int64)


def _splits(cv: Any, codes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Split]:
    if cv is None or isinstance(cv, numbers.Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=seed)
    rows = np.arange(len(codes))
    splits = [(rows[a], rows[b]) for a, b in check_cv(cv).split(rows, codes, groups)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return splits


def _rows_needed(sampler: Any, codes: np.ndarray, labels: Labels) -> dict[int, int]:
    """By class code, the training rows that a sampler's ``k_neighbors`` calls for."""
    if not isinstance(sampler, Sampler):
        return {}
    first = clone(sampler)
    first = first._steps()[0] if hasattr(first, "_steps") else first
    if not hasattr(first, "k_neighbors") or first.small_classes == "shrink":
        return {}
    probe = RandomOverSampler(sampling_strategy=first.sampling_strategy)
    wanted = probe.fit(codes[:, None], labels.classes[codes]).sampling_strategy_
    least = neighbor_count(first.k_neighbors) + 1
    return {code: least for code, label in enumerate(labels.classes) if wanted.get(label)}


def _check_folds(
    splits: list[Split], labels: Labels, groups: np.ndarray | None, samplers: dict[str, Any]
) -> None:
    """Raise before any fitting if a fold leaks, or leaves a class too few rows."""
    units, unit = (np.arange(len(labels.codes)), "row") if groups is None else (groups, "group")
    for number, (train, test) in enumerate(splits, 1):
        if np.isin(units[test], units[train]).any():
            raise ValueError(
                f"Fold {number} of cv has a {unit} in both its training and its test rows. Pass an "
                "int, or a splitter that keeps them apart."
            )
        trained, tested = (
            np.bincount(labels.codes[rows], minlength=len(labels.counts)) for rows in (train, test)
        )

        def refuse(code: Any, left: str, remedy: str, number: int = number) -> None:
            raise ValueError(
                f"Class {labels.name(code)} is too small for these folds: fold {number} would "
                f"leave {left}, out of its {labels.counts[code]:,}. {remedy}"
            )

        if not tested.all():
            refuse(tested.argmin(), "no rows to test on", "Use fewer folds.")
        if trained.min() < 2:
            left = f"{trained.min()} of its rows to train on"
            refuse(trained.argmin(), left, "Tuning a threshold needs 2.")
        for name, sampler in samplers.items():
            for code, least in _rows_needed(sampler, labels.codes[train], labels).items():
                if trained[code] < least:
                    refuse(
                        code,
                        f"{trained[code]} rows to train on",
                        f"{name} needs {least}. Use more folds, or pass a sampler with a lower "
                        "k_neighbors or small_classes='shrink'.",
                    )


def _inner_splits(
    train: np.ndarray, labels: Labels, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Splits of a fold's training rows, each of which trains on every class."""
    codes, n_classes = labels.codes[train], len(labels.counts)
    own = None if groups is None else groups[train]
    count = min(_INNER_FOLDS, np.bincount(codes).min(), len(codes if own is None else set(own)))
    splits = _splits(int(count), codes, own, seed) if count > 1 else []
    if not splits or any(len(np.unique(codes[fit])) < n_classes for fit, _ in splits):
        raise ValueError(
            "A class is too small for these folds: all its training rows in one fold are in too "
            "few groups to tune a threshold on. Use more folds, or finer groups."
        )
    return [(train[fit], train[held]) for fit, held in splits]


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
            (scores[:, 1] > _threshold(truth == 1, held_out[:, 1])) * 1,
            are_probabilities,
        )
    cuts = np.array([_threshold(truth == code, own) for code, own in enumerate(held_out.T)])
    past = scores / np.maximum(cuts, 1e-12) if are_probabilities else scores - cuts
    return scores, past.argmax(axis=1), are_probabilities


def _threshold(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Halfway between the two scores at which hits most exceed false alarms."""
    false_alarms, hits, cuts = metrics.roc_curve(is_positive, scores, drop_intermediate=False)
    best = 1 + int((hits - false_alarms)[1:].argmax())
    return float(cuts[best : best + 2].mean())


def _score(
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
