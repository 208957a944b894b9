"""Random over-sampling, and its smoothed bootstrap (Menardi and Torelli, 2014)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpusmote.base import OverSampler
from gpusmote.data import Data
from gpusmote.plan import Brood


class RandomOverSampler(OverSampler):
    """Add copies of rows drawn with replacement. They may hold text and missing values.

    Parameters
    ----------
    shrinkage : float, dict or None, default=None
        Adds normal noise to the copies, for all classes or by class. At 1, a column's noise has
        its standard deviation in the class times Silverman's factor. It needs dense numbers.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The row of X behind each output row.
    shrinkage_ : dict or None
        The shrinkage of each class.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = RandomOverSampler(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    _moves_rows_only = _has_sample_indices = True
    shrinkage: Any

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        shrinkage: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    @property
    def sample_indices_(self) -> np.ndarray:
        return self.provenance_.seed

    @property
    def _copies_rows(self) -> bool:
        return not self.shrinkage

    def _broods(self, data: Data, wanted: dict[int, int]) -> Iterator[Brood]:
        self.shrinkage_ = given = self.shrinkage
        if given is not None and not isinstance(given, Mapping):
            self.shrinkage_ = dict.fromkeys(self.sampling_strategy_, given)
        factors = self._factors(data, wanted)
        n, d = data.table.n_rows, data.table.n_features
        silverman = (4 / ((d + 2) * n)) ** (1 / (d + 4))
        for code, count in wanted.items():
            brood = Brood(code, count, data.labels.rows(code), turns=self._turns(data, code))
            if factors:
                brood.noise = (
                    factors[code] * silverman * data.finder.measure.deviations(brood.seeds)
                )
            yield brood

    def _factors(self, data: Data, wanted: dict[int, int]) -> dict[int, float]:
        """The shrinkage of each class code; empty if there is no noise to add."""
        if self.shrinkage_ is None:
            return {}
        given = {data.labels.code_of(label): factor for label, factor in self.shrinkage_.items()}
        if missing := [code for code in wanted if code not in given]:
            raise ValueError(f"shrinkage has no factor for {data.labels.listed(missing)}.")
        factors = {code: given[code] for code in wanted}
        if not any(factors.values()):
            return {}
        if data.table.sparse:
            raise ValueError(
                "shrinkage adds noise to every cell, which would make sparse X dense. Pass "
                "shrinkage=None, or dense data."
            )
        data.table.declare((), "RandomOverSampler with shrinkage")
        return factors
