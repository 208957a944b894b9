"""Works out a report's figures, as plain data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.reporting.constraints import Constraints
from gpusmote.reporting.markup import plain
from gpusmote.reporting.plot_data import PlotData
from gpusmote.reporting.rows import ResampledRows, on_host
from gpusmote.reporting.trial import Trial, pick

#: A seed looks mislabelled if all of this many nearest rows are of other classes.
WITNESSES = 5
_EXAMPLES, _EXAMPLE_COLUMNS = 3, 8
_QUANTILES = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}
_LEADING_SHARE, _DOMINANT_SHARE, _DOMINANT_RATIO = 0.9, 0.75, 25


def study(trial: Trial) -> tuple[dict[str, Any], PlotData]:
    """The figures, and the rows that pictures are drawn from."""
    found = _Study(trial)
    facts = {
        "n_rows": trial.whole.n_rows,
        "n_features": trial.whole.n_features,
        "rows_used": len(trial.rows),
        "rows_unmeasurable": len(trial.rows) - len(found.pool),
        "rows_examined_per_class": trial.per_class,
        "sampled": len(trial.rows) < trial.whole.n_rows
        or int(max(trial.before.max(), trial.added.max())) > trial.per_class,
        "counts_estimated": trial.estimated,
        "classes": [found.describe(code) for code in range(len(trial.before))],
    }
    children = {code: rows[found.placed[rows]] for code, rows in found.children.items()}
    return facts, PlotData(found.resampled, found.names, found.own, children)


class _Study:
    """One search for all classes, and each class's figures from it. Rows are ``resampled``'s."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.table, self.labels = trial, trial.problem.table, trial.problem.target
        self.resampled = resampled = ResampledRows(trial)
        self.names = [plain(name) for name in self.table.names or range(self.table.n_features)]
        self.placed = placed = resampled.measurable()
        self.pool = np.flatnonzero(placed[: resampled.n_rows])
        classes = map(self.labels.rows, range(len(trial.before)))
        self.own = [pick(rows[placed[rows]], trial.per_class) for rows in classes]
        stops = resampled.n_rows + np.cumsum([len(rows) for rows in trial.children.values()])
        self.children = {
            code: np.arange(stop - len(rows), stop)
            for (code, rows), stop in zip(trial.children.items(), stops, strict=True)
        }
        asked = np.unique(np.concatenate([*self.own, resampled.seed, *self.children.values()]))
        self.asked = asked[placed[asked]] if len(self.pool) > 1 else asked[:0]
        self.around = np.empty((0, 1), np.int64)
        if len(self.asked):
            k = min(WITNESSES, len(self.pool) - 1)
            self.around = self.labels.codes[resampled.nearest(self.asked, self.pool, k)]
        if self.children and trial.plan is not None and not trial.plan.copies:
            self.constraints: Constraints | None = Constraints(trial.whole)
        else:
            self.constraints = None

    def describe(self, code: int) -> dict[str, Any]:
        trial, resampled = self.trial, self.resampled
        children = self.children.get(code, self.pool[:0])
        if self.constraints is not None:  # a lone row is repeated without being measured
            children = children[self.placed[children]]
        seeds = resampled.seed[children - resampled.n_rows]
        neighbors = resampled.neighbor[children - resampled.n_rows]
        distinct, around = self._classes_around(np.unique(seeds))
        suspects = distinct[(around != code).all(axis=1)] if trial.before[code] > 1 else seeds[:0]
        lengths = copies = None
        if len(children) and self.constraints is None:
            copies, lengths = np.ones(len(children), bool), np.zeros(len(children))
        elif len(children):
            copies = resampled.same(children, seeds) | resampled.same(children, neighbors)
            lengths = resampled.lengths(seeds, neighbors)
        return {
            "label": plain(self.labels.classes[code]),
            "before": int(trial.before[code]),
            "added": int(trial.added[code]),
            "removed": int(trial.removed[code]),
            "after": int(trial.before[code] + trial.added[code] - trial.removed[code]),
            "new_rows_examined": len(children),
            "copy_share": None if copies is None else float(copies.mean()),
            "segment_length": None
            if lengths is None
            else {name: plain(np.quantile(lengths, q)) for name, q in _QUANTILES.items()},
            "new_near_other_share": self._strayed(children, code),
            "own_near_other_share": self._strayed(self.own[code], code),
            "seeds_examined": len(distinct),
            "suspect_seeds": trial.rows[suspects].tolist(),
            "dominant_columns": self._dominant(self.own[code]),
            "broken_constraints": self._broken(children),
            "examples": self._examples(pick(children, _EXAMPLES)),
        }

    def _classes_around(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows that were searched for, and the classes of their nearest originals."""
        rows = rows[np.isin(rows, self.asked)]
        return rows, self.around[self.asked.searchsorted(rows)]

    def _strayed(self, rows: np.ndarray, code: int) -> float | None:
        rows, around = self._classes_around(rows)
        return float((around[:, 0] != code).mean()) if len(rows) else None

    def _dominant(self, rows: np.ndarray) -> dict[Any, float]:
        """The columns that hold most of the squared distance between rows, and dwarf the rest."""
        if not self.trial.measures or len(rows) < 2 or len(self.table.numeric) < 2:
            return {}
        variances = _relative_variances(on_host(self.table, self.resampled.values(rows)))
        order = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)]
        if len(order) < 2:
            return {}
        shares = variances[order] / variances.sum()
        leading = min(int(shares.cumsum().searchsorted(_LEADING_SHARE)) + 1, len(order) - 1)
        count = (shares[:leading] >= _DOMINANT_RATIO * np.median(shares[leading:])).sum()
        if shares[:count].sum() < _DOMINANT_SHARE:
            return {}
        return dict(zip(self._named(order[:count]), shares.tolist(), strict=False))

    def _broken(self, children: np.ndarray) -> list[dict[str, Any]]:
        if self.constraints is None or not len(children):
            return []
        return [
            {"constraint": rule, "columns": self._named(columns), "share": share}
            for rule, columns, share in self.constraints.broken(self.resampled.raw(children))
        ]

    def _named(self, number_columns: Any) -> list[Any]:
        return [self.names[position] for position in self.table.numeric[number_columns]]

    def _examples(self, children: np.ndarray) -> list[dict[str, Any]]:
        """Some children with their parents, in the first few columns that differ or may."""
        if not len(children):
            return []
        resampled, table, index = self.resampled, self.table, children - self.resampled.n_rows
        trios = np.stack([resampled.seed[index], children, resampled.neighbor[index]], axis=1)
        rows, seeds = trios.ravel(), trios[:, 0].repeat(3)
        varies = np.zeros(table.n_features, bool)
        varies[table.numeric] = (resampled.raw(rows) != resampled.raw(seeds)).sum(axis=0) > 0
        varies[list(table.categorical)] = True
        shown = np.sort(np.argsort(~varies, kind="stable")[:_EXAMPLE_COLUMNS]).tolist()
        return [
            {
                "seed_row": int(self.trial.rows[trio[0]]),
                "neighbor_row": int(self.trial.rows[trio[2]]),
                "step": float(resampled.step[i]),
                "columns": [self.names[j] for j in shown],
                **{
                    role: [plain(cell) for cell in resampled.cells(row, shown)]
                    for role, row in zip(("seed", "child", "neighbor"), trio, strict=True)
                },
            }
            for i, trio in zip(index, trios.tolist(), strict=True)
        ]


def _relative_variances(values: Any) -> np.ndarray:
    """The variances of the columns, up to one factor."""
    values = values * (1 / max(abs(values).max(), 1e-300))
    if sparse.issparse(values):
        return np.maximum((values * values).mean(axis=0) - values.mean(axis=0) ** 2, 0)
    return (values - values[0]).var(axis=0)
