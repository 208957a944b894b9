"""Refuses, or warns of, each part of a model that cannot be given original rows to validate on."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.containers import is_instance
from gpusmote.core.warn import warn
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.libraries import validation_of
from gpusmote.evaluation.pipeline.rows import Params
from gpusmote.samplers.base import UnderSampler


def refuse_search(model: Any, is_in_pipeline: bool) -> None:
    """Raise if a model that follows a sampler cross-validates another."""
    if (search := nested.find_search(model)) is None:
        return
    name = type(search).__name__
    wrapped, prefix = "ResampledClassifier(sampler, classifier)", "estimator"
    if is_in_pipeline:
        wrapped, prefix = "Pipeline([..., ('model', model)])", "model"
    raise ValueError(
        f"{name} after a sampler would split rows that are already resampled, and test on the "
        f"relatives of its training rows. Put it outside, as in {name}({wrapped}, ...), with each "
        f"model that it takes wrapped in that way. In a grid, 'C' then becomes '{prefix}__C'."
    )


def refuse_wrapped_booster(model: Any, params: Params) -> None:
    """Raise if a booster inside the model would fail for want of validation rows."""
    # Another library's wrapper may find rows for the booster. CatBoost trains on without them.
    for part in list(nested.parts(model, enters=nested.is_sklearns))[1:]:
        found = validation_of(part, params)
        if found and not found.splits_itself and not is_instance(part, "catboost", "CatBoost"):
            outer, inner = type(model).__name__, type(part).__name__
            raise ValueError(
                f"{inner} needs validation rows for early stopping, and cannot be given them "
                f"inside {outer}. Put {outer} outside, around gpusmote.make_pipeline(sampler, "
                f"{inner}(...)), or pass {found.off}."
            )


def warn_of_holdouts(model: Any, params: Params, samplers: tuple[Any, ...]) -> None:
    """Warn of each part of a model that holds out rows which these fitted samplers have made."""
    for part in nested.parts(model) if any(map(_adds_rows, samplers)) else ():
        if found := _own_holdout(part, params):
            warn(
                f"Because of its {found[0]!r} parameter, {type(part).__name__} scores itself on "
                "some of the resampled rows, and cannot be given original ones instead. Those "
                f"scores are too good, since new rows resemble their parents. {found[1]}, and "
                "tune or score with a search around the whole model."
            )


def _adds_rows(sampler: Any) -> bool:
    """Whether the output of a fitted sampler may hold new rows or copies."""
    kept = getattr(sampler, "sample_indices_", None)
    is_selection = kept is not None and np.bincount(kept).max(initial=0) <= 1
    return not (is_selection or isinstance(sampler, UnderSampler))


def _own_holdout(model: Any, params: Params) -> tuple[str, str] | None:
    """The parameter, if any, that makes a model hold out some of its rows, and the remedy."""
    if nested.cross_validates(model):
        if hasattr(model, "transform"):
            return "cv", "Put it before the sampler"
        return "cv", "Use a model with no folds of its own"
    if nested.is_trainable(model) and getattr(model, "oob_score", False):
        return "oob_score", "Pass oob_score=False"
    if (found := validation_of(model, params)) and found.splits_itself:
        return (found.off.partition("=")[0], f"Pass {found.off}")
    return None
