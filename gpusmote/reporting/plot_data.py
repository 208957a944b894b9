"""The few rows that a report's pictures show, and their places on a plane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusmote.reporting.measure.rows import ResampledRows, dense
from gpusmote.reporting.measure.trial import pick
from gpusmote.reporting.render.markup import plain

#: Colours that colour-blind readers can tell apart, on white and on black.
COLOURS = ("#3b8fd4", "#e8801a", "#1fa67a", "#cc6aa7", "#b39b00", "#8c78e0", "#d9534f", "#8a8a8a")
_ORIGINALS, _SEGMENTS, _CANDIDATE_AXES = 700, 30, 100


class Layer(NamedTuple):
    """One class: its originals as (n, 2), and its seeds, children and neighbours as (m, 3, 2)."""

    code: int
    colour: str
    points: np.ndarray
    trios: np.ndarray


class View(NamedTuple):
    axes: tuple[str, str]
    layers: list[Layer]
    #: Whether the axes are columns of X, whose values are worth marking.
    has_units: bool


class PlotData:
    """Holds host copies of some rows of each of a few classes, those with new rows first.

    ``names`` has an entry for each measured number, and axes are places in that list. ``blamed``
    names the columns to show, unless others are asked for.
    """

    def __init__(
        self,
        resampled: ResampledRows,
        names: list[Any],
        own: list[np.ndarray],
        children: dict[int, np.ndarray],
        blamed: list[Any],
    ) -> None:
        codes = sorted(sorted(range(len(own)), key=lambda c: c not in children)[: len(COLOURS)])
        self._names, self._numeric = names, resampled.table.schema.numeric.tolist()
        self._parts: list[tuple[int, int, int]] = []
        rows = []
        for code in codes:
            some = pick(children.get(code, own[code][:0]), _SEGMENTS // len(children or [0]) + 2)
            index = some - resampled.n_rows
            trios = np.stack(
                [resampled.seed[index], some, resampled.neighbor[index]], axis=1
            ).ravel()
            points = pick(own[code], _ORIGINALS // len(codes))
            self._parts.append((code, len(points), len(trios)))
            rows += [points, trios]
        self._raw = self._components = np.empty((0, 2))
        if len(every := np.concatenate(rows)):
            self._raw = resampled.raw(every)
            self._components = _components(resampled.coordinates(every))
        self._axes = self._choose_axes(blamed, resampled.table.schema.times)

    def _choose_axes(self, blamed: list[Any], times: list[int]) -> list[int] | None:
        """Two blamed number columns, or one and the column that has the most distinct values."""
        axes = [self._names.index(name) for name in dict.fromkeys(blamed) if name in self._names]
        candidates = enumerate(self._numeric[:_CANDIDATE_AXES])
        others = [j for j, position in candidates if j not in axes and position not in times]
        if len(axes) == 1 and others and self._raw.shape[0]:
            n_distinct = [len(np.unique(column)) for column in dense(self._raw[:, others]).T]
            axes.append(others[int(np.argmax(n_distinct))])
        return axes[:2] if len(axes) > 1 else None

    def colour(self, code: int) -> str:
        shown = [part[0] for part in self._parts]
        return COLOURS[shown.index(code) if code in shown else -1]

    def view(self, columns: Sequence[Any] | None) -> View:
        """The rows on two columns, by name or position; else on the default ones or components."""
        places = self._axes
        if columns is not None:
            if isinstance(columns, str) or len(columns) != 2:
                raise ValueError(f"columns must be two column names or positions; got {columns!r}.")
            places = [self._place(column) for column in columns]
        axes, xy = ("principal component 1", "principal component 2"), self._components
        if places is not None:
            axes = self._title(places[0]), self._title(places[1])
            if len(xy):
                xy = dense(self._raw[:, places])
        layers = []
        for code, n_points, n_trios in self._parts:
            points, trios, xy = np.split(xy, [n_points, n_points + n_trios])
            # A row with a gap in either column has no place.
            points, trios = points[~np.isnan(points).any(axis=1)], trios.reshape(-1, 3, 2)
            trios = trios[~np.isnan(trios).any(axis=(1, 2))]
            layers.append(Layer(code, self.colour(code), points, trios))
        return View(axes, layers, has_units=places is not None)

    def _title(self, place: int) -> str:
        name = self._names[place]
        return name if isinstance(name, str) else f"column {name}"

    def _place(self, column: Any) -> int:
        name = plain(column)  # as the names are, which may have been tuples or dates
        if name in self._names:
            return self._names.index(name)
        if self._numeric.count(name) == 1:
            return self._numeric.index(name)
        raise ValueError(
            f"{column!r} is not a number column that the sampler measures, such as "
            f"{self._names[:20]}."
        )


def _components(values: Any) -> np.ndarray:
    """The first two principal components, from the rows' products: there are few rows."""
    if not sparse.issparse(values):
        values = values - values.mean(axis=0)
    products = dense(values @ values.T)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    weights, vectors = np.linalg.eigh(products)
    weights = np.where(weights > weights[-1] * 1e-14, weights, 0)
    found = np.zeros((len(products), 2))
    found[:, : len(weights)] = (vectors * np.sqrt(weights))[:, :-3:-1]
    return found * np.where(found.max(axis=0) >= -found.min(axis=0), 1, -1)
