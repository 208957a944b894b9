"""Refuses a subclass that was written for imbalanced-learn's private methods."""

from __future__ import annotations

from typing import Any

#: What imbalanced-learn's samplers call on themselves, and subclasses of them override.
_PRIVATE_HOOKS = (
    "_check_X_y",
    "_fit_resample",
    "_generate_samples",
    "_in_danger_noise",
    "_make_samples",
    "_validate_estimator",
)


def refuse_private_hooks(sampler: Any) -> None:
    """Raise if the sampler has such a method, which would otherwise never run."""
    if found := [name for name in _PRIVATE_HOOKS if hasattr(sampler, name)]:
        raise TypeError(
            f"{type(sampler).__name__} overrides imbalanced-learn's private {', '.join(found)}, "
            "which gpusmote never calls. To change the input or the output, override fit_resample "
            "instead, or pass a function to FunctionSampler. To change how rows are chosen, "
            "override class_plans in an over-sampler, or rows_to_keep in an under-sampler. Or "
            "keep imbalanced-learn's class as the base."
        )
