"""Multilabel SMOTE (Charte, Rivera, del Jesus and Herrera, 2015)."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from gpusmote.containers import Table
from gpusmote.core import strategy
from gpusmote.core.label_sets import LabelSets
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Counts, Problem
from gpusmote.core.targets.base import Target
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.support.lost_levels import warn_of_lost_labels


class MLSMOTE(SMOTE):
    """Add rows for the rare labels of a multilabel target.

    A label is rare if its imbalance ratio, the largest label's count over its own, is above the
    mean of those ratios. Each of its rows is the seed row of a new row, with neighbours among the
    rows that have the label. The new row has the labels that over half of the seed row and its
    neighbours have.

    y is a matrix of 0s and 1s with a column for each label: an array, a tensor, a frame, a sparse
    matrix or one column of vectors. It comes back as it came, and a sparse one is never made dense.
    scikit-learn's ``MultiLabelBinarizer`` makes such a matrix from lists of labels.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        With "300%", each row of each rare label gives three new rows. "auto" is "100%", or less
        where a rare label would pass the largest, counting what it gains from the other rare
        labels. Other forms are :class:`SMOTE`'s, with column names or positions as labels. A label
        can end above the count asked for, since the new rows of other labels may have it too.
    random_state
        As in :class:`SMOTE`.
    k_neighbors : int or neighbours object, default=5
        How many neighbours, among the rows with its label, a seed row may move towards.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of new rows that each label gives, in the order of the output.
    provenance_, device_, engine_, recall_, nn_k_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The vote favours common labels, and a warning says so if it more than halves a sizeable label's
    share. To give each new row its seed row's labels instead, take ``y[sampler.provenance_.seed]``.
    A new row that is an exact copy of a parent, as happens with rounded whole numbers, keeps that
    parent's labels.

    Labels that no row has are left out of the mean ratio, and rows with no label are kept.

    A rare label needs more than ``k_neighbors`` rows, and a long tail of labels has many with
    fewer. With ``small_classes="shrink"`` such a label's rows vote among themselves, and a lone row
    is copied.

    :func:`report`, :func:`compare`, :class:`SMOTEENN` and :class:`SMOTETomek` need classes, and
    refuse this sampler.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = X > [0, 0.5, 1.5]
    >>> X_res, y_res = MLSMOTE(random_state=0).fit_resample(X, y)
    >>> int(y[:, 2].sum()), int(y_res[:, 2].sum())
    (11, 22)
    """

    # Which labels are rare depends on all of y, so no part of the rows can be resampled alone.
    traits = SMOTE.traits.replace(target="multilabel", within_class=False)

    def read_target(self, y: Table) -> LabelSets:
        return LabelSets(y)

    def requested_counts(self, target: Target) -> Counts:
        asked = self.sampling_strategy
        if callable(asked):
            asked = asked(target.take(np.arange(target.table.n_rows)))
        label_sets = cast(LabelSets, target)
        if strategy.is_auto(asked):
            return _up_to_the_largest(label_sets)
        counts = strategy.requested_counts(asked, target, strategy.OVER)
        if strategy.is_percentage(asked):
            return {code: counts[code] for code in label_sets.rare()}
        return counts

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        if not len(plan.counts):
            return plan
        to_seed = problem.copy_steps(plan)
        if plan.cosine:  # It rescales a row, which rounding may then not undo.
            to_seed = np.floor(to_seed)
        # A new row has its seed's categories, so with those it is no copy of its neighbour.
        to_neighbor = np.zeros_like(to_seed) if problem.table.schema.categories else to_seed
        if to_seed.any():
            plan = replace(plan, copy_steps=np.stack([to_seed, to_neighbor]))
        warn_of_lost_labels(self, cast(LabelSets, problem.target), plan)
        return plan

    def seed_order(self, problem: Problem, code: int) -> np.ndarray:
        """The rows of a label take turns, and those that get one turn more are drawn."""
        size = int(problem.target.counts[code])
        return problem.shuffled(code, size) if problem.requested[code] % size else np.arange(size)


def _up_to_the_largest(target: LabelSets) -> Counts:
    """The new rows that double each rare label, or fewer if it would then pass the largest."""
    rare = target.rare()
    if not rare:
        return {}
    counts, wanted = target.counts[rare], strategy.doubling(target.counts)[rare]
    # Rare labels that share rows also gain from each other's new rows. To win a vote takes half
    # of the voters, so a label is reckoned to win at most twice its share of the rows.
    shared = target.shared_rows(rare)[:, rare].tocoo()
    chance = np.minimum(1, 2 * shared.data / counts[shared.row])
    gain = np.bincount(shared.col, wanted[shared.row] * chance)
    room = target.counts.max() - counts
    allowed = wanted.copy()
    fitting = wanted[shared.row] * room[shared.col] // gain[shared.col]
    np.minimum.at(allowed, shared.row, fitting.astype(np.int64))
    return dict(zip(rare, allowed.tolist(), strict=True))
