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
        As for the sampler's ``fit_resample``, in memory. There is no ``groups``.
    max_rows : int or None, default=None
        The sampler is tried on a random sample of about this many rows if X has more. None chooses
        as many as take seconds. The report says what was sampled.

    Returns
    -------
    Report
        Print it, display it in a notebook, or call ``to_dict``, ``to_html`` or ``plot``.

    Notes
    -----
    Each finding is made once, for all its classes, with advice for the sampler in use. The most
    serious come first:

    heavy cleaning
        Cleaning removes over half of a class's original rows.
    shifted levels
        A level's share of a class changes by a factor of 1.5, beyond chance, in the new or the kept
        rows. The level must hold 1% of the class, and five rows. Columns of 0 and 1 count too.
    broken one-hot group
        New rows break a set of 0/1 columns of which no real row has two set.
    dominant column
        A few number columns hold 75% of a class's variance, after any scaling, and each has 25
        times the median variance of the minor columns. If they are standardised, each must also
        have twice the variance in that class that it has in all rows.
    lost unit length
        All real rows, or all vectors of a column, have unit length, and new ones do not.
    fractions
        New rows have fractions in a column of whole numbers.
    isolated seeds
        The 5 rows nearest to a seed row are all of other classes.
    overlap
        25% of new rows are nearest to another class, or 5 points more than among real rows.
    copies
        20% of new rows equal a parent.

    Isolated seeds and overlap need a sound distance. They are left out if a column dominates, or if
    most rows of some class have a missing number.

    Distances are the sampler's own. The two random samplers have none, so for them the report uses
    the Euclidean distance under ``scale="auto"``, in which a different category counts as 1. The
    centres of ``ClusterCentroids`` are checked as new rows are, and otherwise count as their
    nearest rows.

    At 32 columns, ``SMOTE``, ``SMOTENC``, ``SMOTEN`` and the random samplers are tried on up to 1.9
    million rows, and the other samplers on up to 30,000. Wider tables and slow samplers get fewer.
    A sample leaves up to 200 rows to a rare class. At most 20,000 new and 20,000 original rows of a
    class are examined. Counts are exact, except that those of cleaning are estimated from a sample.
    Unit length, whole numbers and one-hot groups are checked in all rows of X.

    With GPU data, the search runs on the GPU, and the rows that are examined are copied to the
    host.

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
