"""What a run did, or under ``--dry-run`` would do, as JSON and in words."""

from __future__ import annotations

import argparse
import json
from typing import Any

import numpy as np

from gpusmote.cli.jobs import Job, Task, from_labels
from gpusmote.containers import as_table
from gpusmote.core import strategy
from gpusmote.core.targets.base import Target
from gpusmote.devices import Cpu
from gpusmote.errors import rows_numbered, size_text
from gpusmote.io.notices import listed, say
from gpusmote.io.source import Source
from gpusmote.io.targets import NumberTarget

_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 20, 200


def of_job(task: Task, job: Job) -> dict[str, Any]:
    ran = {"device": task.sampler.device_, "engine": task.sampler.engine_}
    return ran | _counts(task, job.counts, job.n_written, job.n_new)


def of_dry_run(task: Task, row_bytes: float) -> dict[str, Any]:
    """It searches nothing. Counts are not ``exact`` where a search would decide them."""
    sampler, labels = task.sampler, task.target.labels
    first = sampler.make_steps()[0]
    requested, kind = first.requested_counts(labels), first.traits.sampling_type
    if parameter := first.traits.neighbors_parameter:
        with from_labels(first, task.target.y, requested) as problem:
            growing = [code for code, count in requested.items() if count]
            problem.require_rows(growing, parameter, getattr(first, parameter))

    codes, asked = list(requested), np.array(list(requested.values()), np.int64)
    if kind == strategy.OVER:
        counts = np.zeros_like(labels.counts) if task.only_new else labels.counts.copy()
        counts[codes] += asked
        n_new = int(asked.sum())
        n_rows = n_new if task.only_new else n_new + task.features.source.n_rows
        is_exact = not sampler.traits.steps and sampler.traits.target != "multilabel"
    else:
        counts = labels.counts.copy()
        if kind == strategy.UNDER:
            counts[codes] = asked
        n_rows, n_new, is_exact = int(counts.sum()), 0, sampler.copies_rows
    found = {"roles": _roles(task), "exact": is_exact, "estimated_bytes": round(row_bytes * n_rows)}
    return found | _counts(task, counts, n_rows, n_new)


def _roles(task: Task) -> dict[str, str]:
    """Each column's role, as the sampler chooses it for the first batch."""
    features, source, first = task.features, task.features.source, task.sampler.make_steps()[0]
    found = dict.fromkeys(source.schema.names, "copied")
    if not first.copies_rows:
        with rows_numbered(source.numbers):
            table = as_table(features.as_input(next(source.batches())), Cpu(), "X")
            schema = first.choose_schema(table)
        found = {name: schema.role(i).value for i, name in enumerate(found)}
    if source.roles.group is not None:
        found[source.roles.group] = "group"
    return found | dict.fromkeys(source.roles.targets, "target")


def _counts(task: Task, after: np.ndarray, n_written: int, n_new: int) -> dict[str, Any]:
    labels = task.target.labels
    names = list(map(str, labels.classes.tolist()))
    found: dict[str, Any] = {
        "counts": {
            "before": dict(zip(names, labels.counts.tolist(), strict=True)),
            "after": dict(zip(names, after.tolist(), strict=True)),
        },
        "rows": {"written": n_written, "new": n_new},
    }
    if isinstance(task.target, NumberTarget):
        found["bins"] = task.target.labels.edges.tolist()
    return found


def of_files(
    options: argparse.Namespace, whole: Source, task: Task, test: Source | None, rows: Any
) -> dict[str, Any]:
    """The outputs' names, and these counts of ``rows`` with those that say where others went."""
    found = {"output": options.output, "rows": {"read": whole.n_rows, **rows}}
    if options.drop_unlabelled:
        n_used = task.features.source.n_rows + (test.n_rows if test else 0)
        found["rows"]["unlabelled"] = whole.n_rows - n_used
    if test:
        found["test_output"], found["rows"]["test"] = options.test_output, test.n_rows
        found["test_shares"] = task.test_shares
    return found


def show(summary: dict[str, Any], target: Target, options: argparse.Namespace) -> None:
    roles = summary.get("roles", {})
    for role in dict.fromkeys(roles.values()):
        say(f"{role}: {listed([n for n in roles if roles[n] == role], _MOST_COLUMNS_SHOWN)}")
    before, after = summary["counts"].values()
    for code, label in enumerate(list(before)[:_MOST_CLASSES_SHOWN]):
        name = target.name(code) if target.noun == "range" else label
        say(f"{target.noun} {name}: {before[label]:,} -> {after[label]:,}")
    if len(before) > _MOST_CLASSES_SHOWN:
        say(f"and {len(before) - _MOST_CLASSES_SHOWN:,} more, which --json lists")

    rows, verb = summary["rows"], "would write" if options.dry_run else "wrote"
    if "test" in rows:
        say(f"{verb} {rows['test']:,} test rows to {options.test_output}")
    written = f"{verb} {rows['written']:,} rows ({rows['new']:,} new) to {options.output}"
    if options.dry_run:
        doubt = "" if summary["exact"] else f"; {options.method}'s search may change these counts"
        say(f"{written}, about {size_text(summary['estimated_bytes'])}{doubt}")
    else:
        say(f"{written} in {summary['seconds']['total']:.1f} s on {summary['device']}")
    if options.json:
        print(json.dumps(summary, indent=2))
