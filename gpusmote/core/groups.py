"""Reads ``groups``, within which both parents of a new row must lie."""

from __future__ import annotations

import numpy as np

from gpusmote.containers import Table
from gpusmote.core.plan import ClassPlan
from gpusmote.core.warn import warn
from gpusmote.schema.levels import is_missing


def group_codes(groups: Table, n_rows: int) -> np.ndarray:
    """On the host, a number for each row that is equal where the groups are."""
    if groups.shape[:1] != (n_rows,) or groups.n_features != 1:
        raise ValueError(
            f"groups needs one value for each of the {n_rows:,} rows of X, but has shape "
            f"{groups.shape}."
        )
    with groups.scope(), groups.device.work_space():
        names, codes = groups.label_codes()
    if is_missing(names[-1:].tolist()[0]):
        raise ValueError(
            f"groups has no value in row {int(np.argmax(codes == len(names) - 1))}. Drop such "
            "rows, or give each a group of its own."
        )
    return codes


def neighbors_in_group(groups: np.ndarray, plan: ClassPlan, k: int) -> np.ndarray:
    """For each seed of a plan, how many of its ``k`` neighbours its group can give."""
    assert plan.pool is not None
    if plan.seeds is not plan.pool and not np.isin(plan.seeds, plan.pool).all():
        raise ValueError("With groups, every seed of a class plan must be in its pool.")
    return np.minimum(np.bincount(groups[plan.pool])[groups[plan.seeds]] - 1, k)


def warn_of_copies(plans: list[ClassPlan], n_neighbors: list[np.ndarray]) -> None:
    """Warn if most new rows will be copies, because their seeds have no neighbour."""
    copies = 0.0
    for plan, counts in zip(plans, n_neighbors, strict=True):
        used = counts if plan.seed_order is None else counts[plan.seed_order]
        copies += plan.count * float((used == 0).mean())
    if (share := copies / sum(plan.count for plan in plans)) > 0.5:
        warn(
            f"About {share:.0%} of the new rows are copies, because their seed rows are the only "
            "ones of their class in their group. Pass larger groups, or none."
        )
