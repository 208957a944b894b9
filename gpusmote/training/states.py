"""What a ``state_dict`` of batches holds, and whether it was saved for the rows at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusmote.core.strategy import is_auto
from gpusmote.core.warn import warn
from gpusmote.training import seeds
from gpusmote.training.resampled import Resampled

#: Raise it when a state's entries change their meaning, or the order of rows that they lead to.
FORMAT = 1
#: The edition of the samplers' rules. Raise it when a release plans other rows for the same call.
#: States of releases up to 0.3.0 name none, which counts as edition 0.
RULES = 2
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


def resume_position(state: Mapping[str, Any], data: Resampled) -> int:
    """The position in ``data`` at which to resume. Raises if ``state`` was saved for other rows.

    An older edition of the rules may have planned other rows for the same input, so such a state
    gets only a warning.
    """
    if state["plan"] == digest(data, state["random_state"]):
        return state["position"]
    if state.get("rules", 0) not in range(RULES):
        raise ValueError(
            "The state was saved for other rows: X, y or the sampler's parameters differ."
        )
    warn(
        "The state was saved by an earlier gpusmote, and its new rows differ from today's. The "
        "samplers' rules have changed since then, so training resumes at the saved position. Make "
        "sure that X, y and the sampler's parameters are the same as they were."
    )
    return min(state["position"], len(data))  # Today's rules may make a shorter epoch.
