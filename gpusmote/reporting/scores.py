"""The result of a comparison, in each of its forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.reporting import figures
from gpusmote.reporting.markup import Block, Grid, Text, as_html, as_page, as_text, plain, shown

_TITLES = {
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "brier": "Brier score",
}


class Comparison:
    """What :func:`gpusmote.compare` found. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    scores : dict
        ``scores[method][metric]`` is an array with an entry for each fold. The metrics are
        "average_precision", "roc_auc", "balanced_accuracy", "f1" and "brier".
    positive : label or None
        The smaller of two classes, which average precision and F1 are about. None for more
        classes, where they are means over the classes.
    prevalence : float
        The average precision of guessing.
    """

    def __init__(
        self, scores: dict[str, dict[str, np.ndarray]], positive: Any, prevalence: float
    ) -> None:
        self.scores, self.positive, self.prevalence = scores, positive, prevalence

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

    def to_html(self) -> str:
        """A whole page that loads nothing, and follows the reader's light or dark theme."""
        return as_page("gpusmote comparison", self._blocks())

    def plot(self) -> Any:
        """A matplotlib figure with a panel for each metric."""
        titles = _TITLES | {"brier": "Brier score (lower is better)"}
        return figures.comparison_figure(self.scores, titles)

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self) -> list[Block]:
        rows = [
            [shown(method, 80), *(_cell(scores[metric]) for metric in _TITLES)]
            for method, scores in self.to_dict().items()
        ]
        baseline = self.scores["no resampling"]
        about = (
            "Average precision, ROC AUC and F1 are means over the classes."
            if self.positive is None
            else f"Average precision and F1 are for class {shown(str(self.positive))}."
        )
        notes = [
            f"{about} Guessing has an average precision of {self.prevalence:.3f} and a ROC AUC of "
            "0.5. A lower Brier score is better. A gap smaller than the spread is weak evidence."
        ]
        if "class weights" not in self.scores:
            notes.append("Class weights are left out, since the classifier takes no weights.")
        if np.isnan(baseline["brier"]).all():
            notes.append("The Brier score needs predict_proba, which the classifier lacks.")
        return [
            Text("heading", f"Mean ± standard deviation over {len(baseline['f1'])} folds"),
            Grid(["", *_TITLES.values()], rows),
            *(Text("note", note) for note in notes),
        ]


def _cell(score: dict[str, Any]) -> str:
    if score["mean"] is None:
        return "-"
    return f"{score['mean']:.3f}" + ("" if score["std"] is None else f" ± {score['std']:.3f}")
