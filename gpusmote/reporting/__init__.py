"""Shows what a sampler makes of some data, and where its assumptions fail."""

from __future__ import annotations

import numbers
from typing import Any

from gpusmote.containers import read_once
from gpusmote.errors import PYTHON, Wording
from gpusmote.reporting.measure.study import Study
from gpusmote.reporting.measure.trial import run_trial
from gpusmote.reporting.render.advice import Advice
from gpusmote.reporting.render.findings import find
from gpusmote.reporting.result import Report
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.support.common import describe

__all__ = ["Report", "report"]


def report(sampler: Any, X: Any, y: Any, *, max_rows: int | None = None) -> Report:
    """Try a copy of a sampler on the data, and describe the rows that it makes.

    Parameters
    ----------
    sampler : gpusmote sampler
        Any that takes one class for each row, so not ``SMOTER`` or ``MLSMOTE``. It is neither
        fitted nor changed.
    X, y
        As for the sampler's ``fit_resample``.
    max_rows : int or None, default=None
        The sampler is tried on a random sample of about this many rows if X has more. None chooses
        as many as take seconds. The report says what was sampled.

    Returns
    -------
    Report
        Print it, display it in a notebook, or call ``to_dict``, ``to_html`` or ``plot``.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpusmote import SMOTE
    >>> found = report(SMOTE(random_state=0), *load_breast_cancer(return_X_y=True)).to_dict()
    >>> [(c["label"], c["before"], c["after"]) for c in found["classes"]]
    [(0, 212, 357), (1, 357, 357)]
    >>> list(found["classes"][0]["dominant_columns"])
    [23, 3]
    """
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"sampler must be a gpusmote sampler, such as SMOTE(); got {describe(sampler)}."
        )
    if sampler.traits.target != "classes":
        raise TypeError(
            f"report does not apply to {type(sampler).__name__}: its figures compare classes, and "
            f"that sampler takes a {sampler.traits.target} target. To see what it makes, call "
            "fit_resample and read provenance_."
        )
    if max_rows is not None and not (isinstance(max_rows, numbers.Integral) and max_rows >= 100):
        raise ValueError(f"max_rows must be None or an int of at least 100; got {max_rows!r}.")
    return make_report(sampler, read_once(X), read_once(y), max_rows, PYTHON)


def make_report(
    sampler: Any, X: Any, y: Any, max_rows: int | None, wording: Wording, row_numbers: Any = None
) -> Report:
    """A report whose advice is in this ``wording``: Python's, or the command's.

    ``row_numbers`` is a function that numbers rows of X, in place of its index.
    """
    with run_trial(sampler, X, y, max_rows) as trial:
        study, advice = Study(trial, row_numbers), Advice(sampler, trial, wording)
        facts = study.facts()
        findings = find(facts, advice)
        return Report(sampler, facts, findings, study.plot_data(), study.close_ups(), advice)
