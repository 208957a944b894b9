"""scikit-learn's tags, with those that imbalanced-learn's tools look for."""

from __future__ import annotations

import dataclasses

from sklearn.utils import InputTags, Tags, TargetTags


@dataclasses.dataclass
class _InputTags(InputTags):
    dataframe: bool = True


@dataclasses.dataclass
class _SamplerTags:
    sample_indices: bool = False


@dataclasses.dataclass
class _Tags(Tags):
    sampler_tags: _SamplerTags | None = None


def sampler_tags(*, nan: bool, sample_indices: bool) -> Tags:
    """The tags of a sampler that may take NaN, and may have ``sample_indices_``."""
    return _Tags(
        estimator_type="sampler",
        target_tags=TargetTags(required=True),
        input_tags=_InputTags(three_d_array=True, sparse=True, string=True, allow_nan=nan),
        sampler_tags=_SamplerTags(sample_indices),
    )
