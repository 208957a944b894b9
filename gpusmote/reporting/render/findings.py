"""Says in words what a report's figures show. Each finding is made once, for all its classes."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpusmote.reporting.measure.study import WITNESSES
from gpusmote.reporting.render.advice import Advice
from gpusmote.reporting.render.markup import shown
from gpusmote.reporting.render.wording import (
    columns_named,
    listed,
    percent,
    percent_range,
    quoted,
    row_named,
)

_MANY_COPIES, _MUCH_OVERLAP, _MORE_OVERLAP, _HEAVY_CLEANING = 0.2, 0.25, 0.05, 0.5
#: Up to this many seeds, or this share of them, can be put down to wrong labels.
_FEW_SUSPECTS, _RARE_SUSPECTS = 10, 0.1
_LEVELS_IN_TEXT, _CLASSES_IN_TEXT = 3, 30

#: The figures of one class.
Figures = dict[str, Any]
#: A finding, as ``Report.to_dict`` gives it.
Finding = dict[str, Any]


def _finding(
    kind: str, classes: list[Figures], columns: list[Any], evidence: str, advice: str
) -> Finding:
    labels = [one["label"] for one in classes]
    subject = {"kind": kind, "classes": labels, "columns": columns}
    return subject | {"evidence": evidence, "advice": advice}


def find(facts: dict[str, Any], advice: Advice) -> list[Finding]:
    """What deserves a look, the most serious first."""
    classes = [one for one in facts["classes"] if one["added"] or one["removed"]]
    nearness_misleads = facts["distance_is_dominated"] or facts["distance_is_filled"]
    return [
        *_heavily_cleaned(classes, advice),
        *_shifted(classes, "new", advice),
        *_one_hot(classes, advice),
        *_dominant(classes, advice),
        *_shifted(classes, "kept", advice),
        *_unit_length(classes, advice),
        *_fractions(classes, advice),
        *_isolated(classes, facts["index_is_unique"]),
        *([] if nearness_misleads else _overlap(classes, advice)),
        *_copies(classes),
    ]


def classes_named(labels: Sequence[Any]) -> str:
    word = "class" if len(labels) == 1 else "classes"
    return f"{word} {listed([shown(str(label)) for label in labels], _CLASSES_IN_TEXT)}"


def _commonest_first(columns: Iterable[Any]) -> list[Any]:
    return [name for name, _ in collections.Counter(columns).most_common()]


def _heavily_cleaned(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    concerned = [one for one in classes if one["own_removed_share"] > _HEAVY_CLEANING]
    if concerned and advice.cleans:
        shares = percent_range(one["own_removed_share"] for one in concerned)
        which = "the class" if len(concerned) == 1 else "each class"
        evidence = f"Cleaning removes {shares} of the original rows of {which}."
        remedy = advice.for_heavy_cleaning(
            [one["label"] for one in classes if one not in concerned]
        )
        yield _finding("heavy cleaning", concerned, [], evidence, remedy)


def _shifted(classes: list[Figures], rows: str, advice: Advice) -> Iterator[Finding]:
    """``rows`` is "new" or "kept"."""
    shifts = [(one, s) for one in classes for s in one["shifted_levels"] if s["rows"] == rows]
    if not shifts:
        return
    concerned = [one for one in classes if any(s["rows"] == rows for s in one["shifted_levels"])]
    cases = []
    for one, shift in shifts[:_LEVELS_IN_TEXT]:
        where = f" of {classes_named([one['label']])}" if len(concerned) > 1 else ""
        cases.append(
            f"{quoted(shift['level'])} in {columns_named([shift['column']])}{where}, from "
            f"{percent(shift['before'])} to {percent(shift['after'])}"
        )
    if len(shifts) > len(cases):
        cases.append(f"and {len(shifts) - len(cases):,} more")
    which = "the new rows" if rows == "new" else "the rows that stay"
    evidence = f"Some levels are more or less common in {which} than before: {'; '.join(cases)}."
    columns = list(dict.fromkeys(shift["column"] for _, shift in shifts))
    remedy = advice.for_new_levels() if rows == "new" else advice.for_kept_levels()
    yield _finding("shifted levels", concerned, columns, evidence, remedy)


def _dominant(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    if dominated := [one for one in classes if one["dominant_columns"]]:
        columns = _commonest_first(name for one in dominated for name in one["dominant_columns"])
        shares = percent_range(sum(one["dominant_columns"].values()) for one in dominated)
        evidence = (
            f"{shares} of the variance comes from {columns_named(columns)}, so the other numbers "
            "hardly count in choosing neighbours."
        )
        yield _finding(
            "dominant column", dominated, columns, evidence, advice.for_dominance(columns)
        )


def _breaking(classes: list[Figures], kind: str) -> tuple[list[Figures], list[dict[str, Any]]]:
    """The classes whose new rows break a kind of rule, and those rules."""
    rules = [[r for r in one["broken_constraints"] if r["constraint"] == kind] for one in classes]
    concerned = [one for one, some in zip(classes, rules, strict=True) if some]
    return concerned, [rule for some in rules for rule in some]


def _one_hot(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    concerned, rules = _breaking(classes, "one-hot group")
    if not rules:
        return
    rules.sort(key=lambda rule: -rule["share"])
    worst = rules[0]["columns"]
    shares = percent_range(rule["share"] for rule in rules if rule["columns"] == worst)
    evidence = f"{shares} of new rows break the one-hot group of {columns_named(worst)}."
    if others := len({tuple(rule["columns"]) for rule in rules}) - 1:
        evidence += f" {others} more {'groups are' if others > 1 else 'group is'} broken too."
    columns = list(dict.fromkeys(name for rule in rules for name in rule["columns"]))
    yield _finding(
        "broken one-hot group", concerned, columns, evidence, advice.for_one_hot(columns)
    )


def _unit_length(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    concerned, rules = _breaking(classes, "unit length")
    if rules:
        shares = percent_range(rule["share"] for rule in rules)
        columns = _commonest_first(name for rule in rules for name in rule["columns"])
        what = f"vector in {columns_named(columns)}" if columns else "row"
        evidence = f"Every original {what} has unit length, but {shares} of the new ones do not."
        remedy = advice.for_unit_length(is_whole_row=not columns)
        yield _finding("lost unit length", concerned, columns, evidence, remedy)


def _fractions(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    concerned, rules = _breaking(classes, "whole numbers")
    if rules:
        columns = _commonest_first(name for rule in rules for name in rule["columns"])
        evidence = (
            f"Original rows have only whole numbers in {columns_named(columns)}, but "
            f"{percent_range(rule['share'] for rule in rules)} of new rows have fractions there."
        )
        yield _finding("fractions", concerned, columns, evidence, advice.for_fractions())


def _isolated(classes: list[Figures], index_is_unique: bool) -> Iterator[Finding]:
    concerned = [one for one in classes if one["suspect_seeds"]]
    if not concerned:
        return
    rows = [
        row_named(label, position, index_is_unique)
        for one in concerned
        for label, position in zip(one["suspect_seed_labels"], one["suspect_seeds"], strict=True)
    ]
    examined = sum(one["seeds_examined"] for one in concerned)
    count = f"{len(rows):,} of {examined:,} seed rows"
    named = f"row {rows[0]}" if len(rows) == 1 else f"rows {listed(rows)}"
    evidence = f"For {count}, the {WITNESSES} nearest rows are all of other classes: {named}."
    if len(rows) > max(_FEW_SUSPECTS, _RARE_SUSPECTS * examined):
        remedy = "With so many, the classes probably overlap, but check the labels of a few."
    else:
        remedy = "Such a row may be mislabelled, so check its class."
    yield _finding("isolated seeds", concerned, [], evidence, remedy)


def _overlap(classes: list[Figures], advice: Advice) -> Iterator[Finding]:
    def overlaps(one: Figures) -> bool:
        new, own = one["new_near_other_share"], one["own_near_other_share"]
        if new is None or own is None:
            return False
        return new >= _MUCH_OVERLAP or new >= own + _MORE_OVERLAP

    if concerned := [one for one in classes if overlaps(one)]:
        new = percent_range(one["new_near_other_share"] for one in concerned)
        own = percent_range(one["own_near_other_share"] for one in concerned)
        evidence = (
            f"{new} of new rows are nearest to a row of another class, "
            f"against {own} of the original rows."
        )
        yield _finding("overlap", concerned, [], evidence, advice.for_overlap())


def _copies(classes: list[Figures]) -> Iterator[Finding]:
    if concerned := [one for one in classes if (one["copy_share"] or 0) >= _MANY_COPIES]:
        shares = percent_range(one["copy_share"] for one in concerned)
        evidence = f"{shares} of new rows merely copy a parent."
        remedy = "Class weights have the same effect as copies, with no extra rows."
        yield _finding("copies", concerned, [], evidence, remedy)


def caveats(facts: dict[str, Any], advice: Advice) -> Iterator[str]:
    """What was sampled or left out."""
    if facts["rows_used"] < facts["n_rows"]:
        counts = "estimated from the sample" if facts["counts_estimated"] else "exact"
        yield (
            f"The sampler was tried on a random sample of {facts['rows_used']:,} of the "
            f"{facts['n_rows']:,} rows. In a sample, neighbours lie further apart, and a rare "
            f"class may be less rare. The counts are {counts}. {advice.for_more_rows}"
        ).rstrip()
    largest = max(max(one["before"], one["added"]) for one in facts["classes"])
    if largest > (most := facts["rows_examined_per_class"]):
        yield (
            "Figures other than counts come from a sample. In each class, nearest rows were looked "
            f"up for at most {most:,} original rows and {most:,} new ones."
        )
    if facts["rows_unmeasurable"] == facts["rows_used"]:
        yield "No row can be measured, so there are no figures on nearest rows."
    elif n := facts["rows_unmeasurable"]:
        rows = "1 row has" if n == 1 else f"{n:,} rows have"
        zeros = ", or only zeros, which have no cosine" if advice.is_cosine else ""
        yield (
            f"{rows} a missing or infinite number{zeros}. The picture and the figures on nearest "
            "rows leave such rows out."
        )
