"""Says in words what a report's figures show, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gpusmote.reporting.markup import shown
from gpusmote.reporting.study import WITNESSES

_MANY_COPIES, _MUCH_OVERLAP, _MORE_OVERLAP = 0.2, 0.25, 0.05
_LISTED = 6
_REMEDIES = {
    "unit length": 'Pass metric="cosine" to keep it.',
    "whole numbers": "Give them an integer dtype, or use SMOTENC if they are codes.",
    "one-hot group": "Use SMOTENC with those columns as categories, or an integer dtype.",
}


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _listed(items: Sequence[Any]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(map(shown, items[:_LISTED])) + more


def _columns(names: Sequence[Any]) -> str:
    return f"column{'s' * (len(names) > 1)} {_listed(names)}"


def findings(figures: dict[str, Any], scaled: bool) -> Iterator[str]:
    """What deserves a look in one class. ``scaled`` says whether the sampler has ``scale`` set."""
    if not figures["added"] and not figures["removed"]:
        return
    if dominant := figures["dominant_columns"]:
        remedy = (
            "That is in spite of scale: look for outliers there, or try the other scale."
            if scaled
            else 'Pass scale="standard" or scale="robust", unless that is meant.'
        )
        yield (
            f"{percent(sum(dominant.values()))} of the squared distance between rows comes from "
            f"{_columns(list(dominant))}, so the others hardly count in choosing neighbours. "
            + remedy
        )
    yield from _constraints(figures["broken_constraints"])
    if (figures["copy_share"] or 0) >= _MANY_COPIES:
        yield (
            f"{percent(figures['copy_share'])} of new rows merely copy a parent. "
            "Class weights do the work of copies without the rows."
        )
    new, own = figures["new_near_other_share"], figures["own_near_other_share"]
    if new is not None and own is not None and (new >= _MUCH_OVERLAP or new >= own + _MORE_OVERLAP):
        yield (
            f"{percent(new)} of new rows are nearest to a row of another class, against "
            f"{percent(own)} of the class's own rows. The classes overlap, so try a smaller "
            "k_neighbors or cleaning with SMOTEENN, and check the gain with compare()."
        )
    if suspects := figures["suspect_seeds"]:
        yield (
            f"{len(suspects):,} of {figures['seeds_examined']:,} seeds look mislabelled, since "
            f"their {WITNESSES} nearest rows are all of other classes: "
            f"row{'s' * (len(suspects) > 1)} {_listed(suspects)}. Check their labels."
        )


def _constraints(broken: list[dict[str, Any]]) -> Iterator[str]:
    groups = [rule for rule in broken if rule["constraint"] == "one-hot group"]
    for rule in broken:
        kind, share = rule["constraint"], percent(rule["share"])
        if kind == "unit length":
            fault = f"Every original row has unit length, but {share} of new rows do not."
        elif kind == "whole numbers":
            fault = (
                f"Original rows have only whole numbers in {_columns(rule['columns'])}, but "
                f"{share} of new rows have fractions there."
            )
        elif rule is max(groups, key=lambda group: group["share"]):
            fault = f"{share} of new rows break the one-hot group of {_columns(rule['columns'])}."
            if others := len(groups) - 1:
                fault += f" {others} more group{'s are' if others > 1 else ' is'} broken too."
        else:
            continue
        yield f"{fault} {_REMEDIES[kind]}"


def caveats(facts: dict[str, Any]) -> Iterator[str]:
    """What was sampled or left out."""
    if facts["rows_used"] < facts["n_rows"]:
        counts = "estimated from it" if facts["counts_estimated"] else "exact"
        yield (
            f"The sampler was tried on a random sample of {facts['rows_used']:,} of the "
            f"{facts['n_rows']:,} rows, in which segments are longer than in all of them and a "
            f"rare class may be less rare. The counts are {counts}. Raise max_rows to use more."
        )
    largest = max(max(one["before"], one["added"]) for one in facts["classes"])
    if largest > facts["rows_examined_per_class"]:
        yield (
            f"Figures come from a sample of at most {facts['rows_examined_per_class']:,} new and "
            "as many original rows of each class."
        )
    if facts["rows_unmeasurable"]:
        yield (
            "Distances and pictures leave out rows with a missing or infinite value, or with no "
            f"direction: {facts['rows_unmeasurable']:,} here."
        )
