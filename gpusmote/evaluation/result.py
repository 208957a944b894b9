"""The result of a comparison, in each of its forms."""

from __future__ import annotations

import importlib
import itertools
import math
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusmote.core.warn import warn
from gpusmote.evaluation.compare.scoring import METRICS
from gpusmote.reporting.plot_data import COLOURS
from gpusmote.reporting.render.figures import LITERAL
from gpusmote.reporting.render.markup import (
    Element,
    Grid,
    Text,
    as_html,
    as_page,
    as_text,
    plain,
    shown,
)

BASELINE = "no resampling"
#: No more metrics than these fit side by side, as text or as panels.
_ACROSS = 4


@dataclass(eq=False, repr=False)
class Comparison:
    """What :func:`gpusmote.compare` found. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    scores : dict
        ``scores[method][metric]`` is an array with an entry for each fold.
    models : dict
        For each method, the unfitted estimator whose clones were scored. If ``compare`` was given
        a pipeline, each is a pipeline too, and a sampler's step is named "sampler". A plain
        classifier is put in a :class:`ResampledClassifier` only if it needs a sampler, validation
        rows or groups. The tuned threshold's model tunes itself again in ``fit``, and then has
        ``threshold_``. For two classes, its ``to_sklearn()`` is a ``FixedThresholdClassifier``.
    thresholds : ndarray of shape (n_folds,) or (n_folds, n_classes)
        The tuned threshold of each fold. Of two classes, it is on the score of ``positive``.
    tuned_for : str
        The metric that it was tuned for.
    best : dict
        For each metric, the methods that have the best mean to three decimal places.
    verdict : str
        Which methods beat no resampling on the first metric by more than the spread, and which
        lose to it by more. The spread is the larger of the two methods' standard deviations over
        the folds. That is a rule of thumb, and not a significance test.
    positive : label or None
        The smaller of two classes, which average precision, precision, recall and F1 are about.
        None for more classes, where they are means over the classes.
    prevalence : float
        The average precision of guessing.
    """

    scores: dict[str, dict[str, np.ndarray]]
    #: For each column that is not a scorer's, its key in METRICS.
    _own: dict[str, str]
    positive: Any
    prevalence: float
    models: dict[str, Any]
    tuned_for: str
    thresholds: np.ndarray
    _had_weights: bool

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self.models)
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            warn(f"The comparison is stored without its models, which cannot be pickled: {error}")
            return vars(self) | {"models": {}}
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Up to 0.3.0, a comparison kept neither its models nor its thresholds.
        self.models, self.tuned_for, self.thresholds = {}, "balanced_accuracy", np.empty(0)
        self._had_weights = False
        vars(self).update(state)

    @property
    def best(self) -> dict[str, list[str]]:
        best = {}
        for metric in self.scores[BASELINE]:
            means = {method: round(mean, 3) for method, mean in self._means(metric).items()}
            top = max((mean for mean in means.values() if not math.isnan(mean)), default=None)
            best[metric] = [method for method, mean in means.items() if mean == top]
        return best

    @property
    def verdict(self) -> str:
        metric, baseline = next(iter(self.scores[BASELINE].items()))
        title, means = self._title(metric), self._means(metric)
        if len(baseline) < 2:
            return "One fold has no spread, so it cannot show that a method beats no resampling."
        if math.isnan(means[BASELINE]):
            return f"No method can be judged, since no resampling has no score for {title}."
        gains = {method: mean - means[BASELINE] for method, mean in means.items()}
        spreads = {
            method: max(baseline.std(ddof=1), scores[metric].std(ddof=1))
            for method, scores in self.scores.items()
        }
        # A gain that rounds to nothing in the table is none, even where all folds agree.
        clear = [name for name, gain in gains.items() if abs(gain) > max(spreads[name], 5e-4)]
        clear.sort(key=lambda name: -abs(gains[name]))
        winners = {name: gains[name] for name in clear if gains[name] > 0}
        losers = {name: -gains[name] for name in clear if gains[name] < 0}
        claim = f"no resampling on {title} by more than the spread between folds"
        verdict = _sentence(winners, "beat", claim) if winners else f"No method beats {claim}."
        if losers:
            verdict += " " + _sentence(losers, "lose", "to it by more than that")
        return verdict

    def to_dict(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By method and metric, the "mean", "std" and "folds". What is undefined is None."""
        return {
            method: {
                metric: {
                    "mean": plain(folds.mean()),
                    "std": plain(folds.std(ddof=1)) if len(folds) > 1 else None,
                    "folds": [plain(score) for score in folds],
                }
                for metric, folds in scores.items()
            }
            for method, scores in self.scores.items()
        }

    def to_frame(self) -> Any:
        """The table in pandas, with a row for each method.

        Each metric has a column of means, and one of standard deviations such as "f1_std".
        """
        pandas, rows = importlib.import_module("pandas"), {}
        for method, scores in self.to_dict().items():
            means = {metric: score["mean"] for metric, score in scores.items()}
            rows[method] = means | {f"{metric}_std": one["std"] for metric, one in scores.items()}
        return pandas.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("method")

    def to_html(self) -> str:
        """A whole page that loads nothing, and follows the reader's light or dark theme."""
        return as_page("gpusmote comparison", self._blocks())

    def plot(self) -> Any:
        """A matplotlib figure with a panel for each metric. It needs the ``plot`` extra."""
        from matplotlib import pyplot

        groups = self._groups()
        size = (2 + 2.5 * len(groups[-1]), 0.3 + len(groups) * (1 + 0.4 * len(self.scores)))
        layout: Any = [[*group, None][: len(groups[-1])] for group in groups]
        figure, panels = pyplot.subplot_mosaic(
            layout,
            empty_sentinel=None,
            sharey=True,
            figsize=size,
            layout="constrained",
        )
        for metric in self.scores[BASELINE]:
            panel = panels[metric]
            note = " (lower is better)" if self._own.get(metric) == "brier" else ""
            panel.set_title(self._title(metric) + note, fontsize="medium", **LITERAL)
            panel.set_yticks(range(len(self.scores)), list(map(shown, self.scores)), **LITERAL)
            panel.set_ylim(len(self.scores) - 0.5, -0.5)
            _draw(panel, np.array([scores[metric] for scores in self.scores.values()]))
        figure.supxlabel("Mean and standard deviation; a tick for each fold", fontsize="small")
        return figure

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _means(self, metric: str) -> dict[str, float]:
        """Each method's mean, with the sign that makes higher better."""
        sign = -1 if self._own.get(metric) == "brier" else 1
        return {name: sign * float(scores[metric].mean()) for name, scores in self.scores.items()}

    def _title(self, metric: str) -> str:
        return METRICS[metric] if self._own.get(metric) == metric else shown(metric)

    def _groups(self) -> list[list[str]]:
        """The metrics in rows of nearly equal length, of which the last is the longest."""
        metrics = list(self.scores[BASELINE])
        n_rows = math.ceil(len(metrics) / _ACROSS)
        ends = [row * len(metrics) // n_rows for row in range(n_rows + 1)]
        return [metrics[start:stop] for start, stop in itertools.pairwise(ends)]

    def _blocks(self) -> list[Element]:
        n_folds = len(next(iter(self.scores[BASELINE].values())))
        figures, best = self.to_dict(), self.best
        heading = f"Mean ± standard deviation over {n_folds} folds, with * on the best of a column"
        blocks: list[Element] = [Text("heading", heading)]
        for metrics in self._groups():
            rows = [
                [shown(method, 80), *(_cell(scores[m], method in best[m]) for m in metrics)]
                for method, scores in figures.items()
            ]
            blocks.append(Grid(["", *map(self._title, metrics)], rows))
        return [
            *blocks,
            *(Text("note", note) for note in self._notes()),
            Text("line", self.verdict),
        ]

    def _notes(self) -> list[str]:
        own, notes = set(self._own.values()), []
        by_class = ["average_precision", "precision", "recall", "f1"]
        by_class += ["roc_auc"] if self.positive is None else []
        if titles := [title for name, title in METRICS.items() if name in own and name in by_class]:
            about = "Averaged over the classes"
            if self.positive is not None:
                about = f"For class {shown(str(self.positive))}"
            notes.append(f"{about}: {', '.join(titles)}.")
        if "average_precision" in own:
            notes.append(f"Guessing has an average precision of {self.prevalence:.3f}.")
        for metric in (metric for metric, name in self._own.items() if name == "brier"):
            if np.isnan(self.scores[BASELINE][metric]).all():
                notes.append("The Brier score needs predict_proba, which the classifier lacks.")
            else:
                notes.append("A lower Brier score is better.")
        if len(self.thresholds):
            notes.append(self._threshold_note())
        if self._had_weights:
            notes.append("Only no resampling has the estimator's own class weights.")
        if "class weights" not in self.scores:
            notes.append("Class weights are left out, since the classifier takes no weights.")
        return [" ".join(notes)] if notes else []

    def _threshold_note(self) -> str:
        title = METRICS.get(self._own.get(self.tuned_for, self.tuned_for), shown(self.tuned_for))
        if self.thresholds.ndim > 1:
            means = ", ".join(f"{mean:.3g}" for mean in self.thresholds.mean(axis=0))
            return f"The thresholds by class, tuned for {title}, average {shown(means, 200)}."
        low, middle, high = np.quantile(self.thresholds, [0, 0.5, 1])
        return f"The threshold, tuned for {title}, is {middle:.3g} ({low:.3g} to {high:.3g})."


def _sentence(margins: dict[str, float], verb: str, claim: str) -> str:
    subject = f"One method {verb}s" if len(margins) == 1 else f"{len(margins)} methods {verb}"
    listed = ", ".join(f"{shown(name, 80)} (by {margin:.3f})" for name, margin in margins.items())
    return f"{subject} {claim}: {listed}."


def _cell(score: dict[str, Any], is_best: bool) -> str:
    if score["mean"] is None:
        return "-"
    spread = "" if score["std"] is None else f" ± {score['std']:.3f}"
    return f"{'*' if is_best else ''}{score['mean']:.3f}{spread}"


def _draw(panel: Any, folds: np.ndarray) -> None:
    """Each method's folds, their mean and their spread, and a line at the baseline's mean."""
    if np.isnan(folds).all():
        panel.set(xticks=[], xlabel="not available")
        return
    at = np.arange(len(folds))
    panel.axvline(folds[0].mean(), color="#88888888", linestyle=":")
    panel.plot(folds, at + 0.22, "|", color="#8a8a8a", markersize=5)
    spread = folds.std(axis=1, ddof=1) if folds.shape[1] > 1 else None
    panel.errorbar(folds.mean(axis=1), at, xerr=spread, fmt="o", color=COLOURS[0])
    panel.locator_params(axis="x", nbins=3)
