"""SMOTE over Dask arrays and frames."""

from __future__ import annotations

from typing import Any

from gpusmote.containers import refuse_lazy
from gpusmote.core import strategy


def fit_resample(sampler: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Resample lazily, if the sampler needs no more than the numbers of each class that grows."""
    traits = sampler.traits
    is_over_sampler = traits.sampling_type == strategy.OVER
    measures_numbers = traits.measures and not traits.takes_categories
    if not (is_over_sampler and traits.within_class and measures_numbers):
        refuse_lazy(X, "X")
    from gpusmote.dask.resample import resample  # This imports dask.array, which takes a while.

    return resample(sampler, X, y)
