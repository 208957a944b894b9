"""Random over-sampling, and its smoothed bootstrap (Menardi and Torelli, 2014)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core.plan import ClassPlan
from gpusmote.core.problem import Counts, Problem
from gpusmote.neighbors.distance.columns import Metric
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    RandomParameters,
    Rule,
    is_number,
    parameter,
    with_parameters,
)
from gpusmote.schema import Schema
from gpusmote.schema.text import refuse_text


def _is_shrinkage(value: Any) -> bool:
    factors = value.values() if isinstance(value, Mapping) else [value]
    return value is None or all(is_number(factor, 0) for factor in factors)


_SHRINKAGE: Rule = (_is_shrinkage, "None, a number >= 0, or a dict of such numbers by class")


@with_parameters
class RandomOverSampler(OverSampler, RandomParameters):
    """Add copies of rows drawn with replacement. They may hold text and missing values.

    Parameters
    ----------
    sampling_strategy, random_state
        As in :class:`SMOTE`.
    shrinkage : float, dict or None, default=None
        Adds normal noise to the copies, for all classes or by class. At 1, a column's noise has its
        standard deviation in the class times Silverman's factor. It needs dense numbers. Flags get
        no noise, so one-hot groups stay valid. A flag is a boolean column, or an integer column in
        which the class has only 0s and 1s.
    device, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The row of X behind each output row.
    shrinkage_ : dict or None
        The shrinkage of each class.
    sampling_strategy_, provenance_, device_, engine_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = RandomOverSampler(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    shrinkage: Any = parameter(default=None, rule=_SHRINKAGE)

    traits = OverSampler.traits.replace(measures=False, within_class=True, has_sample_indices=True)

    @property
    def sample_indices_(self) -> np.ndarray:
        return self.provenance_.seed

    @property
    def copies_rows(self) -> bool:
        given = self.shrinkage
        return not (any(given.values()) if isinstance(given, Mapping) else given)

    def choose_schema(self, table: RowSource) -> Schema:
        schema = self.roles_with(table)
        if not table.sparse:  # Sparse rows get an error of their own, if any would get noise.
            text = set(schema.text).difference(schema.unmeasured)
            refuse_text(table, text, "RandomOverSampler with shrinkage")
        return schema

    def choose_metric(self, table: RowSource) -> Metric:
        # Noise on the columns of a one-hot group would give rows with no level, or with several.
        return super().choose_metric(table)._replace(steady_flags=True)

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        self.shrinkage_ = given = self.shrinkage
        if given is not None and not isinstance(given, Mapping):
            self.shrinkage_ = dict.fromkeys(self.sampling_strategy_, given)
        factors = self._factors(problem, wanted)
        n, d = problem.table.n_rows, problem.table.schema.n_numbers if factors else 1
        silverman = (4 / ((d + 2) * n)) ** (1 / (d + 4))
        for code, count in wanted.items():
            plan = ClassPlan(code, count, problem.target.rows(code))
            plan.seed_order = self.seed_order(problem, code)
            if factors:
                plan.noise = factors[code] * silverman * problem.deviations(code)
            yield plan

    def _factors(self, problem: Problem, wanted: Counts) -> dict[int, float]:
        """The shrinkage of each class code; empty if there is no noise to add."""
        if self.shrinkage_ is None:
            return {}
        given = {problem.target.code_of(label): factor for label, factor in self.shrinkage_.items()}
        if missing := [code for code in wanted if code not in given]:
            raise ValueError(f"shrinkage has no factor for {problem.target.listed(missing)}.")
        factors = {code: given[code] for code in wanted}
        if not any(factors.values()):
            return {}
        if problem.table.sparse:
            raise ValueError(
                "shrinkage adds noise to every cell, which would make sparse X dense. Pass "
                "shrinkage=None, or dense data."
            )
        return factors
