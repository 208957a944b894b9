"""The report that users hold, in each of its forms."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from gpusmote.reporting import figures, svg
from gpusmote.reporting.findings import caveats, findings, percent
from gpusmote.reporting.markup import (
    Bars,
    Block,
    Drawing,
    Grid,
    Text,
    as_html,
    as_page,
    as_text,
    shown,
)
from gpusmote.reporting.plot_data import PlotData

_MOST_CLASSES, _MOST_WITH_EXAMPLES = 20, 4


class Report:
    """What :func:`gpusmote.report` found. It prints as text, and shows as HTML in a notebook."""

    def __init__(self, sampler: Any, facts: dict[str, Any], plot_data: PlotData) -> None:
        steps = [sampler, getattr(sampler, "smote", None)]
        scaled = any(getattr(step, "scale", None) for step in steps)
        for one in facts["classes"]:
            one["findings"] = list(findings(one, scaled))
        described = " ".join(repr(sampler).split())
        self._facts = {"sampler": described, **facts, "notes": list(caveats(facts))}
        self._plot_data = plot_data
        self._labels = [shown(str(one["label"])) for one in facts["classes"]]

    def to_dict(self) -> dict[str, Any]:
        """Every figure of every class, as data that ``json.dumps`` takes."""
        return copy.deepcopy(self._facts)

    def to_html(self, columns: Sequence[Any] | None = None) -> str:
        """A whole page that loads nothing, and follows the reader's light or dark theme.

        Parameters
        ----------
        columns : two column names or positions, or None, default=None
            The axes of the picture. None means the first two principal components of the pictured
            rows, as the sampler measures them.
        """
        return as_page("gpusmote report", list(self._blocks(columns)))

    def plot(self, columns: Sequence[Any] | None = None) -> Any:
        """A matplotlib figure of the counts, and of some new rows between their parents.

        ``columns`` is as for :meth:`to_html`.
        """
        counts = [
            (self._labels[code], one["before"], one["after"], self._plot_data.colour(code))
            for code, one in self._listed().items()
        ]
        view = self._plot_data.view(columns)
        return figures.report_figure(counts, view, self._labels, columns is not None)

    def __repr__(self) -> str:
        return as_text(list(self._blocks(None)))

    def _repr_html_(self) -> str:
        return as_html(list(self._blocks(None)))

    def _listed(self) -> dict[int, dict[str, Any]]:
        """By code, the classes that there is room for: those that change the most."""
        classes = self._facts["classes"]
        change = [-(one["added"] + one["removed"]) for one in classes]
        chosen = sorted(range(len(classes)), key=change.__getitem__)[:_MOST_CLASSES]
        return {code: classes[code] for code in sorted(chosen)}

    def _blocks(self, columns: Sequence[Any] | None) -> Iterator[Block]:
        facts, listed, labels = self._facts, self._listed(), self._labels
        size = f"{facts['n_rows']:,} rows of {facts['n_features']:,} columns"
        yield Text("heading", f"{shown(facts['sampler'], 200)} on {size}")
        yield from (Text("note", note) for note in facts["notes"])
        if len(listed) < len(labels):
            yield Text(
                "note",
                f"These are the {len(listed)} of {len(labels):,} classes that change the most. "
                "to_dict() has them all.",
            )
        yield self._counts(listed)

        yield Text("heading", "Worth a look")
        found = [f"Class {labels[c]}: {text}" for c in listed for text in listed[c]["findings"]]
        yield from (Text("finding", text) for text in found)
        if not found:
            yield Text("line", "Nothing stands out. Only compare() can say whether it helps.")

        yield Text("heading", "Rows whose nearest original row is of another class")
        yield Grid(
            ["class", "new rows", "own rows", "seeds that look mislabelled"],
            [
                [
                    labels[code],
                    percent(one["new_near_other_share"]),
                    percent(one["own_near_other_share"]),
                    f"{len(one['suspect_seeds']):,} of {one['seeds_examined']:,}"
                    if one["seeds_examined"]
                    else "-",
                ]
                for code, one in listed.items()
            ],
        )

        grown = {code: one for code, one in listed.items() if one["new_rows_examined"]}
        if grown:
            yield Text("heading", "Copies, and the lengths of segments")
            yield Grid(
                ["class", "copy a parent", "shortest", "25%", "median", "75%", "longest"],
                [
                    [
                        labels[c],
                        percent(one["copy_share"]),
                        *map(shown, one["segment_length"].values()),
                    ]
                    for c, one in grown.items()
                ],
            )
        for code in list(grown)[:_MOST_WITH_EXAMPLES]:
            yield Text("heading", f"Some new rows of class {labels[code]}, between their parents")
            yield _examples(grown[code]["examples"])
        yield Drawing(svg.draw(self._plot_data.view(columns), labels, columns is not None))

    def _counts(self, listed: dict[int, dict[str, Any]]) -> Grid:
        keys = ["before", "added", "removed", "after"]
        keys = [key for key in keys if any(one[key] for one in listed.values())]
        most = max(max(one["before"], one["after"]) for one in listed.values())
        return Grid(
            ["class", *keys, "before, after"],
            [
                [
                    self._labels[code],
                    *(f"{one[key]:,}" for key in keys),
                    Bars(one["before"] / most, one["after"] / most, self._plot_data.colour(code)),
                ]
                for code, one in listed.items()
            ],
        )


def _examples(examples: list[dict[str, Any]]) -> Grid:
    rows = []
    for one in examples:
        for role, title in (
            ("seed", f"seed, row {one['seed_row']}"),
            ("child", f"> new, step {one['step']:.2f}"),
            ("neighbor", f"neighbour, row {one['neighbor_row']}"),
        ):
            rows.append([title, *(shown(cell, 32) for cell in one[role])])
    return Grid(["", *(shown(name, 20) for name in examples[0]["columns"])], rows)
