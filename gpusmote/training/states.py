"""What a ``state_dict`` of batches holds, and whether it was saved for the rows at hand."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.core.strategy import is_auto
from gpusmote.neighbors.distance import magnitudes, statistics
from gpusmote.training import seeds
from gpusmote.training.resampled import Resampled

#: Raise it when a state's entries change their meaning, or the order of rows that they lead to.
FORMAT = 1
#: The edition of the samplers' rules. States of releases up to 0.3.0 name none.
RULES = 1
#: By the kind of target, what sampling_strategy="auto" meant up to 0.3.0.
_OLD_DEFAULT_AMOUNTS = {"regression": "not majority", "multilabel": "100%"}
_REQUIRED = ("epoch", "position", "shuffle", "random_state", "plan")


def digest(data: Resampled, seed: str) -> str:
    """A hash of the plan, the shape of X, the labels and the order of each epoch."""
    kept = [] if data.subsets is None else data.subsets.digest_parts()
    return data.plan.digest(data.shape, data.codes, np.uint64(seeds.order_key(seed)), *kept)


def check_format(state: Any) -> None:
    """Raise unless ``state`` is a whole state that this version can read."""
    if not isinstance(state, Mapping) or "format" not in state:
        raise ValueError("This is not the state_dict() of gpusmote's batches: it has no 'format'.")
    if state["format"] != FORMAT:
        raise ValueError(
            f"The state has format {state['format']!r}, but this version of gpusmote reads format "
            f"{FORMAT}. Load it with the version that saved it."
        )
    if missing := [name for name in _REQUIRED if name not in state]:
        raise ValueError(f"The state is incomplete: it lacks {', '.join(missing)}.")


def saved_amount(state: Mapping[str, Any], sampler: Any) -> str | None:
    """The ``sampling_strategy`` of a run that began under an older meaning of the default.

    Such a run keeps the length of its epochs, and its later states say so.
    """
    if "rules" in state:
        return state.get("amount")
    # With automatic ranges, the old rows cannot be made again.
    if is_auto(getattr(sampler, "bins", None)) or not is_auto(sampler.sampling_strategy):
        return None
    return _OLD_DEFAULT_AMOUNTS.get(sampler.traits.target)


def check_rows(state: Mapping[str, Any], sampler: Any, data: Resampled) -> None:
    """Raise if ``state`` was saved for other rows, and warn if its age leaves that open."""
    if state["plan"] == digest(data, state["random_state"]):
        return
    if "rules" in state or not _rules_have_changed(sampler, data.tables()[0]):
        raise ValueError(
            "The state was saved for other rows: X, y or the sampler's parameters differ."
        )
    warnings.warn(
        "The state was saved by an earlier gpusmote, and its new rows differ from today's. Since "
        "0.2.0 the rules have changed for this kind of data, so training resumes at the saved "
        "position. Make sure that X, y and the sampler's parameters are the same as they were.",
        stacklevel=3,
    )


def _rules_have_changed(sampler: Any, table: Table) -> bool:
    """Whether an earlier release may have planned other new rows for this sampler and X.

    Their number, their classes and the order of an epoch are the same in any case, except for
    SMOTER's automatic ranges.
    """
    if table.schema.by_name:  # Up to 0.3.0, no name gave a column its role.
        return True
    if not sampler.traits.measures:
        return False
    if sampler.metric == "cosine" and table.schema.vectors:
        return True
    if is_auto(getattr(sampler, "bins", None)):
        return True
    if hasattr(sampler, "svm_estimator") and sampler.scale:
        return True
    if sampler.traits.votes or hasattr(sampler, "kmeans_estimator") or table.schema.times:
        return True
    sample = statistics.scale_sample(table.n_rows, table.schema.n_numbers)
    has_sampled_scale = bool(sampler.scale) and len(sample) < table.n_rows
    return has_sampled_scale or _has_gaps_or_enormous_values(table)


def _has_gaps_or_enormous_values(table: Table) -> bool:
    with table.scope():
        for part in table.device.slices(table.n_rows, table.schema.width):
            values = table.gather(np.arange(part.start, part.stop))
            cells = values.data if table.sparse else values
            if not (abs(cells.astype(np.float64)) <= magnitudes.HUGE / 2).all():
                return True
    return False
