"""The report that users hold, in each of its forms."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpusmote.reporting.measure.signals import Signals
from gpusmote.reporting.measure.study import CLOSE_UPS, CloseUp
from gpusmote.reporting.plot_data import PlotData
from gpusmote.reporting.render import figures, svg, tiles
from gpusmote.reporting.render.advice import Advice
from gpusmote.reporting.render.findings import caveats, classes_named
from gpusmote.reporting.render.markup import (
    Alert,
    Bars,
    Drawing,
    Element,
    Grid,
    Text,
    as_html,
    as_page,
    as_text,
    shown,
)
from gpusmote.reporting.render.wording import percent, row_named

_MOST_CLASSES, _MOST_LEVELS = 20, 15
_MISLEADING = {
    "distance_is_dominated": "A few columns decide the distance here",
    "distance_is_filled": "Most rows of a class have gaps, which the search fills at random",
}


class Report:
    """What :func:`gpusmote.report` found. It prints as text, and shows as HTML in a notebook.

    Notes
    -----
    Rows are named by their index labels, or else by position from 0. Tables list the 20 classes
    that change the most, and :meth:`to_dict` has them all. The HTML form adds these pictures:

    Two axes
        Two number columns, or the first two principal components under the sampler's distance. If a
        dominant column or gaps spoil that distance, the number columns are standardised instead.
        Seven classes have a colour: those that grow, and then the rarest. The rest are grey.
    Histograms
        Real and new rows of the four rarest classes that grow, from up to 5,000 of each. Columns
        are ordered by total variation distance, which is the percentage shown. The outer bars also
        hold the furthest 0.5% of values. Point at a category column to read its levels.
    Thumbnails or lines
        For rows that are images or series, or a frame's first column of vectors. Flat rows of 16 to
        10,000 numbers are drawn as square images or as series if adjacent numbers are alike. If
        that guess is wrong, give X its shape, such as ``(n, 28, 28)`` or ``(n, steps, 1)``.
    """

    #: A report that an earlier release pickled has none.
    _close_ups: Mapping[int, CloseUp] = {}

    def __init__(
        self,
        sampler: Any,
        facts: dict[str, Any],
        findings: list[dict[str, Any]],
        plot_data: PlotData,
        close_ups: Mapping[int, CloseUp],
        advice: Advice,
    ) -> None:
        for one in facts["classes"]:
            own = [finding for finding in findings if one["label"] in finding["classes"]]
            one["findings"] = [f"{finding['evidence']} {finding['advice']}" for finding in own]
        described = " ".join(repr(sampler).split())
        notes = list(caveats(facts, advice))
        self._facts = {"sampler": described, "findings": findings, **facts, "notes": notes}
        self._plot_data, self._close_ups = plot_data, close_ups
        # The advice itself is not kept, since it holds the data.
        self._for_more, self._for_no_findings = advice.for_more_figures, advice.for_no_findings
        self._labels = [shown(str(one["label"])) for one in facts["classes"]]

    def to_dict(self) -> dict[str, Any]:
        """The findings and every figure of every class, as data that ``json.dumps`` takes.

        Returns
        -------
        dict
            Each entry of ``"findings"`` has a ``kind``, ``classes``, ``columns``, ``evidence`` and
            ``advice``. ``"distance_is_dominated"`` and ``"distance_is_filled"`` say whether a few
            columns, or gaps, make the figures on nearest rows unsound. Each entry of ``"classes"``
            has the keys below, with None for a figure that does not apply.

        Notes
        -----
        ``label``, ``before``, ``added``, ``removed``, ``after``
            The class and its row counts.
        ``own_removed_share``
            The share of its original rows that are removed.
        ``new_rows_examined``, ``seeds_examined``
            How many rows the figures below rest on.
        ``copy_share``
            The share of new rows that equal a parent in every measured column.
        ``segment_length``
            The extremes and quartiles of the distance from seed row to neighbour, where neither has
            a missing number.
        ``new_near_other_share``, ``own_near_other_share``
            The shares of new and of original rows whose nearest original row is of another class.
            The second is usually higher, since a new row has its parents nearby. Rows with a
            missing number are left out, unless most rows of some class have one.
        ``suspect_seeds``, ``suspect_seed_labels``
            The positions and the index labels of isolated seed rows.
        ``dominant_columns``, ``broken_constraints``, ``shifted_levels``
            The columns and shares behind those findings.
        ``examples``
            Three new rows with their parents, in up to eight columns. Columns that findings blame
            are chosen first.
        ``findings``
            The text of the findings that concern this class.
        """
        return copy.deepcopy(self._facts)

    def to_html(self, columns: Sequence[Any] | None = None) -> str:
        """A whole page that loads nothing, and follows the reader's light or dark theme.

        Names and labels are escaped. The page holds some rows of your data.

        Parameters
        ----------
        columns : two column names or positions, or None, default=None
            The axes of the picture. None means the first two principal components of its rows.
        """
        return as_page("gpusmote report", list(self._elements(columns)))

    def plot(self, columns: Sequence[Any] | None = None) -> Any:
        """A matplotlib figure of the counts, and of some new rows between their parents.

        ``columns`` is as for :meth:`to_html`. It needs the ``plot`` extra.
        """
        counts = [
            (self._labels[code], one["before"], one["after"], self._plot_data.colour(code))
            for code, one in self._listed().items()
        ]
        view = self._plot_data.view(columns)
        return figures.report_figure(counts, view, self._labels)

    def __repr__(self) -> str:
        return as_text(list(self._elements(None, draws=False)))

    def _repr_html_(self) -> str:
        return as_html(list(self._elements(None)))

    def _listed(self) -> dict[int, dict[str, Any]]:
        """By code, the classes that there is room for: those that change the most."""
        classes = self._facts["classes"]
        change = [-(one["added"] + one["removed"]) for one in classes]
        chosen = sorted(range(len(classes)), key=change.__getitem__)[:_MOST_CLASSES]
        return {code: classes[code] for code in sorted(chosen)}

    def _elements(self, columns: Sequence[Any] | None, draws: bool = True) -> Iterator[Element]:
        facts, listed, labels = self._facts, self._listed(), self._labels
        unit = "column" if facts["n_features"] == 1 else "columns"
        size = f"{facts['n_rows']:,} rows of {facts['n_features']:,} {unit}"
        yield Text("heading", f"{shown(facts['sampler'], 200)} on {size}")
        yield from (Text("note", note) for note in facts["notes"])
        if len(listed) < len(labels):
            yield Text(
                "note",
                f"These are the {len(listed)} of {len(labels):,} classes that change the most. "
                f"{self._for_more}",
            )
        yield self._counts(listed)

        yield Text("heading", "Worth a look")
        for finding in facts["findings"]:
            title = f"{finding['kind'].capitalize()} ({classes_named(finding['classes'])})"
            yield Alert(title, finding["evidence"], finding["advice"])
        if not facts["findings"]:
            yield Text("line", f"Nothing stands out. {self._for_no_findings}")

        if picture := svg.draw(self._plot_data.view(columns), labels):
            yield Drawing("Some rows, on two axes", "", picture)
        grown = [code for code, one in listed.items() if one["examples"]]
        for code in self._close_ups or grown[:CLOSE_UPS]:
            histograms, signals = self._close_ups.get(code, CloseUp([], None))
            yield from self._examples(code, signals if draws else None)
            if histograms:
                yield Drawing(
                    f"Real and new rows of class {labels[code]}, in the columns that differ most",
                    "Real rows are grey, and new rows are outlined. The percentage says how much "
                    "they differ: 0% if their bars match, and 100% if they share none.",
                    tiles.draw_histograms(histograms, self._plot_data.colour(code)),
                )
        yield from self._shifted_levels(listed)
        yield from self._nearest_rows(listed)

    def _examples(self, code: int, signals: Signals | None) -> Iterator[Element]:
        """Some new rows between their parents, as a table unless there are signals to draw."""
        examples = self._facts["classes"][code]["examples"]
        heading = f"Some new rows of class {self._labels[code]}, between their parents"
        captions = list(map(self._captions, examples))
        if signals is not None:
            n_shown, n_channels = signals.values.shape[-1], signals.n_channels
            note = f"This shows {n_shown} of {n_channels} channels." if n_shown < n_channels else ""
            drawn = tiles.draw_signals(signals, captions, self._plot_data.colour(code))
            yield Drawing(heading, note, drawn)
            return
        rows = [
            [title, *(shown(cell, 32) for cell in one[role])]
            for one, (seed, new, neighbor) in zip(examples, captions, strict=True)
            for role, title in (("seed", seed), ("child", f"> {new}"), ("neighbor", neighbor))
        ]
        names = [shown(str(name)) for name in examples[0]["columns"]]
        n_columns = self._facts["n_features"]
        corner = "column" if len(names) == n_columns else f"{len(names)} of {n_columns:,} columns"
        yield Text("heading", heading)
        yield Grid([corner, *names], rows, in_threes=True)

    def _captions(self, example: dict[str, Any]) -> tuple[str, str, str]:
        is_unique = self._facts["index_is_unique"]
        seed = row_named(example["seed_label"], example["seed_row"], is_unique)
        neighbor = row_named(example["neighbor_label"], example["neighbor_row"], is_unique)
        return f"seed, row {seed}", f"new, step {example['step']:.2f}", f"neighbour, row {neighbor}"

    def _shifted_levels(self, listed: dict[int, dict[str, Any]]) -> Iterator[Element]:
        present = {shift["rows"] for one in listed.values() for shift in one["shifted_levels"]}
        kinds = [kind for kind in ("new", "kept") if kind in present]
        rows = [
            [
                self._labels[code],
                shown(str(shift["column"])),
                shown(shift["level"]),
                percent(shift["before"]),
                *(percent(shift["after"]) if shift["rows"] == kind else "" for kind in kinds),
            ]
            for code, one in listed.items()
            for shift in one["shifted_levels"]
        ]
        if rows:
            yield Text("heading", "Levels whose share of a class shifts")
            header = ["class", "column", "level", "original rows", *(f"{k} rows" for k in kinds)]
            yield Grid(header, rows[:_MOST_LEVELS], n_names=3)
        if len(rows) > _MOST_LEVELS:
            yield Text("note", f"{len(rows) - _MOST_LEVELS:,} more are left out. {self._for_more}")

    def _nearest_rows(self, listed: dict[int, dict[str, Any]]) -> Iterator[Element]:
        yield Text("heading", "Rows whose nearest original row is of another class")
        columns = {"class": [self._labels[code] for code in listed]}
        classes = listed.values()
        columns["original rows"] = [percent(one["own_near_other_share"]) for one in classes]
        if any(one["new_rows_examined"] for one in classes):
            columns["new rows"] = [percent(one["new_near_other_share"]) for one in classes]
        if any(one["suspect_seeds"] for one in classes):
            columns["isolated seeds"] = [
                f"{len(one['suspect_seeds']):,} of {one['seeds_examined']:,}"
                if one["seeds_examined"]
                else "-"
                for one in classes
            ]
        yield Grid(list(columns), list(zip(*columns.values(), strict=True)))
        for key, cause in _MISLEADING.items():
            if self._facts.get(key):
                yield Text(
                    "note",
                    f"{cause}, so these shares do not show whether the classes overlap, or whether "
                    "any one row has the wrong class.",
                )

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
