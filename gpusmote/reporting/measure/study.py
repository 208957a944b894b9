"""Works out a report's figures, as plain data."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import RowSource, is_instance
from gpusmote.reporting.measure.columns import ColumnStudy
from gpusmote.reporting.measure.histograms import Histogram, histograms
from gpusmote.reporting.measure.rows import ResampledRows
from gpusmote.reporting.measure.signals import Signals, signals
from gpusmote.reporting.measure.trial import Trial, pick
from gpusmote.reporting.plot_data import PlotData
from gpusmote.reporting.render.markup import plain

#: A seed looks mislabelled if all of this many nearest rows are of other classes.
WITNESSES = 5
_EXAMPLES, _EXAMPLE_COLUMNS = 3, 8
_QUANTILES = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}
#: In fewer rows than this, one column may hold most of the variance by chance.
_FEWEST_FOR_VARIANCE = 10
#: This many classes get a close-up, and they share this many histograms.
CLOSE_UPS, _HISTOGRAMS = 4, 72
#: A single pixel or time step says little, so a class of images or series has only this many.
_BESIDE_SIGNALS = 6


class CloseUp(NamedTuple):
    """The columns of one class that differ most, and the rows of its examples if they are drawn."""

    histograms: list[Histogram]
    signals: Signals | None


class Study:
    """One search for all classes, and each class's figures from it. Rows are ``resampled``'s."""

    def __init__(
        self, trial: Trial, row_numbers: Callable[[np.ndarray], np.ndarray] | None
    ) -> None:
        self._row_numbers = row_numbers
        self.trial, self.table, self.target = trial, trial.problem.table, trial.problem.target
        self.resampled = resampled = ResampledRows(trial)
        self.columns, self.index = ColumnStudy(trial, resampled), _pandas_index(trial.X)
        self._are_copies = trial.plan is None or trial.plan.copies
        self.number_names = _number_names(self.table, trial.names)
        self.placed, self.complete = resampled.measurable()
        # The search fills a gap at random, which can put a row among another class. So rows with
        # gaps are left out of the figures on nearness, unless a class has too few others.
        classes = [self.target.rows(code) for code in range(len(trial.before))]
        self.is_filled = any(2 * self.complete[r].sum() < self.placed[r].sum() for r in classes)
        self.searched = self.placed if self.is_filled else self.complete
        self.pool = np.flatnonzero(self.searched[: resampled.n_rows])
        self.own = [pick(rows[self.searched[rows]], trial.per_class) for rows in classes]
        stops = resampled.n_rows + np.cumsum([len(rows) for rows in trial.children.values()])
        self.children = {
            code: np.arange(stop - len(rows), stop)
            for (code, rows), stop in zip(trial.children.items(), stops, strict=True)
        }
        self._search()

        everyone = pick(np.sort(np.concatenate(self.own)), trial.per_class)
        overall = self.columns.dominant(everyone)
        self.dominant = [
            self.columns.dominant(rows) if len(rows) >= _FEWEST_FOR_VARIANCE else overall
            for rows in self.own
        ]
        # Where one column decides who is near whom, nearness says nothing about a label.
        changed = np.flatnonzero(trial.added + trial.removed)
        self.is_dominated = any(self.dominant[code] for code in changed)

    def _search(self) -> None:
        """Find the classes around some rows of each class, some children, and their seeds."""
        resampled, asked = self.resampled, list(self.own)
        for children in self.children.values():
            some = pick(children, self.trial.per_class)
            asked += [some, resampled.seed[some - resampled.n_rows]]
        rows = np.unique(np.concatenate(asked))
        self.asked = rows[self.searched[rows]] if len(self.pool) > 1 else rows[:0]
        self.around = np.empty((0, 1), np.int64)
        if len(self.asked):
            k = min(WITNESSES, len(self.pool) - 1)
            self.around = self.target.codes[resampled.nearest(self.asked, self.pool, k)]

    def facts(self) -> dict[str, Any]:
        trial, is_sample = self.trial, len(self.trial.rows) < self.trial.whole.n_rows
        return {
            "n_rows": trial.whole.n_rows,
            "n_features": trial.whole.n_features,
            "rows_used": len(trial.rows),
            "rows_unmeasurable": len(trial.rows) - len(self.pool),
            "rows_examined_per_class": trial.per_class,
            "sampled": is_sample
            or int(max(trial.before.max(), trial.added.max())) > trial.per_class,
            "counts_estimated": is_sample and trial.cleans,
            "index_is_unique": self.index is None or bool(self.index.is_unique),
            "distance_is_dominated": self.is_dominated,
            "distance_is_filled": self.is_filled,
            "classes": [self._describe(code) for code in range(len(trial.before))],
        }

    def plot_data(self) -> PlotData:
        """The rows of the picture. Classes that grow get a colour first, and then the rarest."""
        codes = sorted(range(len(self.own)), key=self._rank)
        own = {code: self.own[code] for code in codes}
        children = {
            code: rows[self.searched[self.resampled.trios(rows)].all(axis=1)]
            for code, rows in self.children.items()
        }
        # The sampler's own distance would make an axis of a dominant column, and would draw filled
        # numbers that no row has.
        standardise = self.is_dominated or self.is_filled
        return PlotData(self.resampled, self.number_names, own, children, standardise)

    def close_ups(self) -> dict[int, CloseUp]:
        """By code, for the rarest classes that grow."""
        resampled, found = self.resampled, {}
        names = self.number_names + self._named(list(self.table.schema.categories))
        codes = [code for code in sorted(self.children, key=self._rank) if len(self._new(code))]
        for code in codes[:CLOSE_UPS]:
            new = self._new(code)
            drawn = signals(resampled, resampled.trios(pick(new, _EXAMPLES)).ravel())
            most = _BESIDE_SIGNALS if drawn else _HISTOGRAMS // len(codes[:CLOSE_UPS])
            columns = histograms(resampled, names, self.target.rows(code), new)
            found[code] = CloseUp(columns[:most], drawn)
        return found

    def _rank(self, code: int) -> tuple[bool, int]:
        return code not in self.children, self.trial.before[code]

    def _new(self, code: int) -> np.ndarray:
        """The children that are examined. A lone row is repeated without being measured."""
        children = self.children.get(code, self.pool[:0])
        return children if self._are_copies else children[self.placed[children]]

    def _describe(self, code: int) -> dict[str, Any]:
        trial, resampled = self.trial, self.resampled
        children, are_copies = self._new(code), self._are_copies
        seeds, _, neighbors = resampled.trios(children).T
        lengths = copies = None
        if len(children) and are_copies:
            copies, lengths = np.ones(len(children), bool), np.zeros(len(children))
        elif len(children):
            copies = resampled.same(children, seeds) | resampled.same(children, neighbors)
            if (is_known := self.complete[seeds] & self.complete[neighbors]).any():
                lengths = resampled.lengths(seeds[is_known], neighbors[is_known])

        distinct, around = self._classes_around(np.unique(seeds))
        suspects = trial.rows[distinct[(around != code).all(axis=1)]]
        if self.is_dominated or self.is_filled or trial.before[code] == 1:
            suspects = suspects[:0]

        own = self.target.rows(code)
        kept = own if trial.is_kept is None else own[trial.is_kept[own]]
        shifts = {"new": self.columns.shifts(own, children)}
        if len(kept) < len(own):
            shifts["kept"] = self.columns.shifts(own, kept)
        dominant = self.dominant[code] if any(step.traits.measures for step in trial.steps) else {}
        broken = self.columns.broken(code, children[:0] if are_copies else children)
        blamed = [
            self.table.schema.numeric[list(dominant)].tolist(),
            [shift.position for shift in shifts["new"]],
            *(rule.columns for rule in sorted(broken, key=lambda rule: -rule.share)),
        ]
        return {
            "label": plain(self.target.classes[code]),
            "before": int(trial.before[code]),
            "added": int(trial.added[code]),
            "removed": int(trial.removed[code]),
            "after": int(trial.before[code] + trial.added[code] - trial.removed[code]),
            "own_removed_share": 1 - len(kept) / len(own),
            "new_rows_examined": len(children),
            "copy_share": None if copies is None else float(copies.mean()),
            "segment_length": None
            if lengths is None
            else {name: plain(np.quantile(lengths, q)) for name, q in _QUANTILES.items()},
            "new_near_other_share": self._strayed(children, code),
            "own_near_other_share": self._strayed(self.own[code], code),
            "seeds_examined": len(distinct),
            "suspect_seeds": suspects.tolist(),
            "suspect_seed_labels": self._row_labels(suspects),
            "dominant_columns": {self.number_names[j]: share for j, share in dominant.items()},
            "broken_constraints": [
                {"constraint": rule, "columns": self._named(columns), "share": share}
                for rule, columns, share in broken
            ],
            "shifted_levels": [
                {
                    "rows": rows,
                    "column": trial.names[shift.position],
                    "level": plain(shift.level),
                    "before": shift.before,
                    "after": shift.after,
                }
                for rows, some in shifts.items()
                for shift in some
            ],
            "examples": self._examples(pick(children, _EXAMPLES), blamed),
        }

    def _classes_around(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows that were searched for, and the classes of their nearest originals."""
        rows = rows[np.isin(rows, self.asked)]
        return rows, self.around[self.asked.searchsorted(rows)]

    def _strayed(self, rows: np.ndarray, code: int) -> float | None:
        rows, around = self._classes_around(rows)
        return float((around[:, 0] != code).mean()) if len(rows) else None

    def _named(self, positions: list[int]) -> list[Any]:
        return [self.trial.names[position] for position in positions]

    def _row_labels(self, positions: np.ndarray) -> list[Any]:
        if self._row_numbers:
            return self._row_numbers(positions).tolist()
        labels = positions if self.index is None else self.index.take(positions)
        return [plain(label) for label in labels.tolist()]

    def _examples(self, children: np.ndarray, blamed: list[list[int]]) -> list[dict[str, Any]]:
        """Some children with their parents, in a few columns."""
        if not len(children):
            return []
        resampled, index = self.resampled, children - self.resampled.n_rows
        trios = resampled.trios(children)
        shown, examples = self._example_columns(trios, blamed), []
        for i, trio in zip(index, trios, strict=True):
            parents = self.trial.rows[trio[::2]]
            seed_label, neighbor_label = self._row_labels(parents)
            example = {
                "seed_row": int(parents[0]),
                "neighbor_row": int(parents[1]),
                "seed_label": seed_label,
                "neighbor_label": neighbor_label,
                "step": float(resampled.step[i]),
                "columns": self._named(shown),
            }
            for role, row in zip(("seed", "child", "neighbor"), trio.tolist(), strict=True):
                example[role] = [_plain_cell(cell) for cell in resampled.cells(row, shown)]
            examples.append(example)
        return examples

    def _example_columns(self, trios: np.ndarray, blamed: list[list[int]]) -> list[int]:
        """The columns that findings blame, one of each in turn, and then the first that differ."""
        resampled, table = self.resampled, self.table
        rows, seeds = trios.ravel(), trios[:, 0].repeat(3)
        varies = np.zeros(table.n_features, bool)
        varies[table.schema.numeric[resampled.differences(rows, seeds).sum(axis=0) > 0]] = True
        varies[list(table.schema.categories)] = True
        # Of the many columns that break one rule, those in which these rows differ show it.
        blamed = [sorted(some, key=lambda j: not varies[j]) for some in blamed]
        in_turn = [j for turn in itertools.zip_longest(*blamed) for j in turn if j is not None]
        others = np.argsort(~varies, kind="stable")[:_EXAMPLE_COLUMNS].tolist()
        return sorted(list(dict.fromkeys(in_turn + others))[:_EXAMPLE_COLUMNS])


def _pandas_index(X: Any) -> Any:
    """The labels of X's rows, or None if they have only their positions."""
    if is_instance(X, "cudf", "DataFrame", "Series"):
        return X.index.to_pandas()
    return X.index if is_instance(X, "pandas", "DataFrame", "Series") else None


def _number_names(table: RowSource, names: list[Any]) -> list[Any]:
    """A name for each measured number: its column's, or such as "embedding[3]" in a vector."""
    numeric, vectors = table.schema.numeric, set(table.schema.widths)
    offsets = np.arange(len(numeric)) - numeric.searchsorted(numeric)
    return [
        f"{names[position]}[{offset}]" if position in vectors else names[position]
        for position, offset in zip(numeric.tolist(), offsets.tolist(), strict=True)
    ]


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, (list, tuple)) or (isinstance(cell, np.ndarray) and cell.ndim):
        return [_plain_cell(item) for item in cell]
    return plain(cell)
