"""Random under-sampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.params import (
    FLAG,
    RandomParameters,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.batching import Batching


@with_parameters
class RandomUnderSampler(Batching, UnderSampler, RandomParameters):
    """Keep a random part of each class. Rows may hold text and missing values.

    The output is in order of class. A pandas or cuDF frame keeps its index labels.
    :meth:`batches` keeps another part in each epoch, so that no row is thrown away for good.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        "auto" and "not minority", "majority", "not majority" and "all" bring those classes down to
        the smallest. A float caps each class, so that the smallest has at least that share of its
        rows. A dict, or a function of y that returns one, gives final counts.
    random_state
        As in :class:`SMOTE`.
    replacement : bool, default=False
        Whether a row may be drawn more than once.
    device, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    sampling_strategy_ : dict
        The number of rows that each class was asked to keep.
    provenance_, device_, engine_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = RandomUnderSampler(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [20, 20]
    """

    replacement: bool = parameter(default=False, rule=FLAG)

    traits = UnderSampler.traits.replace(measures=False, within_class=True)

    def resample(self, problem: Problem) -> tuple[Any, Any]:
        X, y = super().resample(problem)
        problem.container.carry_index(self.sample_indices_, X, y)
        return X, y

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        kept = [problem.target.rows(code) for code in range(len(problem.target.classes))]
        for code, count in problem.requested.items():
            n = len(kept[code])
            if isinstance(self.random_state, np.random.RandomState):
                chosen = self.random_state.choice(n, count, self.replacement)
            else:
                chosen = (problem.drawn if self.replacement else problem.shuffled)(code, n, count)
            kept[code] = kept[code][chosen]
        return np.concatenate(kept)
