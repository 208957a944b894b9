"""Scores gpusmote's pipeline beside imbalanced-learn's, and beside a hold-out written by hand.

    python -m benchmarks.models --data DIR

It needs imbalanced-learn, LightGBM and scikit-learn 1.7, and writes ``results/models.md``. It times
nothing, so the figures do not depend on the machine's load.
"""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import imblearn.pipeline
import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler

import gpusmote
from benchmarks import data, real_data
from benchmarks.harness import Options, Unavailable

_RESULT = Path(__file__).with_name("results") / "models.md"
_LightGBM = functools.partial(lightgbm.LGBMClassifier, random_state=0, n_jobs=1, verbose=-1)
_DEFAULTS = {
    "Logistic regression": LogisticRegression(),
    "Random forest": RandomForestClassifier(random_state=0),
    "Histogram boosting": HistGradientBoostingClassifier(random_state=0),
    "LightGBM": _LightGBM(),
}
_STOPPING = {
    "Histogram boosting": HistGradientBoostingClassifier(early_stopping=True, random_state=0),
    "LightGBM": _LightGBM(n_estimators=1000, early_stopping_rounds=20),
}


def data_sets(options: Options) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Six sets of two classes, in which 1 is the rare one."""
    for name in ("Mammography", "Phoneme"):
        yield name, *real_data.load(name, options)
    X, y = real_data.load("Landsat", options)
    yield "Landsat, the rarest class", X, (y == np.bincount(y).argmin()).astype(int)
    wines = real_data.read_table(options, "winequality-white.csv").to_numpy()
    yield "White wines, grade 4 or less", wines[:, :-1], (wines[:, -1] <= 4).astype(int)
    shells = real_data.read_table(options, "abalone.csv").iloc[:, 1:].to_numpy()
    yield "Abalone, over 15 rings", shells[:, :-1], (shells[:, -1] > 15).astype(int)
    X, y = data.one_hot_adult(options)
    is_kept = (y == 0) | (y.cumsum() <= (y == 0).sum() // 24)
    yield "Adult at 4%", X[is_kept], y[is_kept]


def _in_pipeline(make: Callable[..., Any], model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    return make(StandardScaler(), gpusmote.SMOTE(random_state=0), model).fit(X, y)


def _by_hand(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.1, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    X, y = gpusmote.SMOTE(random_state=0).fit_resample(scaler.transform(X), y)
    if isinstance(model, lightgbm.LGBMClassifier):
        model.fit(X, y, eval_X=scaler.transform(X_val), eval_y=y_val)
    else:
        model.fit(X, y, X_val=scaler.transform(X_val), y_val=y_val)
    return gpusmote.make_pipeline(scaler, model)


def _scores(fit: Callable[..., Any], model: Any, X: Any, y: Any, repeats: int) -> np.ndarray:
    """The average precision and F1 of each fold."""
    found = []
    for train, test in RepeatedStratifiedKFold(n_repeats=repeats, random_state=0).split(X, y):
        scores = fit(clone(model), X[train], y[train]).predict_proba(X[test])[:, 1]
        found.append((average_precision_score(y[test], scores), f1_score(y[test], scores > 0.5)))
    return np.array(found)


def table(
    options: Options, models: dict[str, Any], peer: str, fit: Callable[..., Any], repeats: int
) -> Iterator[str]:
    """The lines of a Markdown table of gpusmote's pipeline beside a peer's way to fit."""
    titles = f"AP, gpusmote | AP, {peer} | Difference | F1, gpusmote | F1, {peer}"
    yield f"| Data set | Model | {titles} |"
    yield "|---" * 7 + "|"
    fit_ours = functools.partial(_in_pipeline, gpusmote.make_pipeline)
    for name, X, y in data_sets(options):
        for kind, model in models.items():
            ours, theirs = (_scores(way, model, X, y, repeats) for way in (fit_ours, fit))
            (ap, f1), (peer_ap, peer_f1) = ours.mean(axis=0), theirs.mean(axis=0)
            error = (ours - theirs)[:, 0].std(ddof=1) / np.sqrt(len(ours))
            ranking = f"{ap:.3f} | {peer_ap:.3f} | {ap - peer_ap:+.3f} ± {error:.3f}"
            yield f"| {name} | {kind} | {ranking} | {f1:.3f} | {peer_f1:.3f} |"


def page(options: Options) -> Iterator[str]:
    names = ("scikit-learn", "imbalanced-learn", "lightgbm")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    yield "# Models after a sampler\n"
    yield f"Written by `python -m benchmarks.models --data DIR`, with {versions}."
    yield "Each model follows `StandardScaler` and gpusmote's `SMOTE`. AP is average precision."
    yield "The difference in AP has its standard error over the folds.\n"
    yield "## Default settings, against imbalanced-learn's pipeline\n\nThe mean of 5 folds.\n"
    fit = functools.partial(_in_pipeline, imblearn.pipeline.make_pipeline)
    yield from table(options, _DEFAULTS, "imbalanced-learn", fit, repeats=1)
    yield "\n## Early stopping, against a hold-out by hand\n"
    yield "The mean of 15 folds. Each side draws its own tenth of the rows to stop on.\n"
    yield from table(options, _STOPPING, "by hand", _by_hand, repeats=3)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data sets")
    lines = []
    try:
        for line in page(Options(data=parser.parse_args().data)):
            print(line, flush=True)
            lines.append(line)
    except Unavailable as reason:
        parser.error(str(reason))
    _RESULT.parent.mkdir(exist_ok=True)
    _RESULT.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
