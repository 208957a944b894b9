"""The few rows that a report's pictures show, and their places on a plane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, maxabs_scale

from gpusmote.reporting.measure.rows import ResampledRows, dense
from gpusmote.reporting.measure.trial import pick
from gpusmote.reporting.render.markup import plain
from gpusmote.reporting.render.wording import column_title

#: Colours that colour-blind readers can tell apart, on white and on black.
COLOURS = ("#3b8fd4", "#e8801a", "#1fa67a", "#cc6aa7", "#b39b00", "#8c78e0", "#d9534f")
#: The colour of the classes for which there is no other, and the code of a layer of several.
GREY, _OTHERS = "#8a8a8a", -1
_ORIGINALS, _SEGMENTS = 700, 30


class Layer(NamedTuple):
    """One class: its originals as (n, 2), and its seeds, children and neighbours as (m, 3, 2)."""

    code: int
    colour: str
    points: np.ndarray
    trios: np.ndarray

    def name(self, labels: list[str]) -> str:
        return "other classes" if self.code == _OTHERS else f"class {labels[self.code]}"


class View(NamedTuple):
    axes: tuple[str, str]
    layers: list[Layer]
    #: Whether the axes are columns of X, whose values are worth marking.
    has_units: bool


class PlotData:
    """Holds host copies of some rows of each class. The last of many classes share one layer.

    ``names`` has an entry for each measured number, and axes are places in that list. ``own`` has
    original rows by code, in the order in which classes get a colour.
    """

    def __init__(
        self,
        resampled: ResampledRows,
        names: list[Any],
        own: dict[int, np.ndarray],
        children: dict[int, np.ndarray],
        standardise: bool,
    ) -> None:
        """With ``standardise``, the components weigh all number columns alike."""
        codes, rest = list(own)[: len(COLOURS)], list(own)[len(COLOURS) :]
        layers = {code: own[code] for code in sorted(codes)}
        if rest:
            layers[_OTHERS if len(rest) > 1 else rest[0]] = np.concatenate([own[c] for c in rest])
        self._names, self._numeric = names, resampled.table.schema.numeric.tolist()
        self._parts: list[tuple[int, int, int]] = []
        rows, n_grown = [], len(children.keys() & layers) or 1
        for code, originals in layers.items():
            trios = resampled.trios(pick(children.get(code, originals[:0]), _SEGMENTS // n_grown))
            points = pick(originals, _ORIGINALS // len(layers))
            self._parts.append((code, len(points), trios.size))
            rows += [points, trios.ravel()]
        self._raw = self._components = np.empty((0, 2))
        if len(every := np.concatenate(rows)):
            self._raw = resampled.raw(every)
            values = _standardised(self._raw) if standardise else resampled.coordinates(every)
            self._components = _components(values)

    def colour(self, code: int) -> str:
        codes = [part[0] for part in self._parts]
        return dict(zip(codes, COLOURS, strict=False)).get(code, GREY)

    def view(self, columns: Sequence[Any] | None) -> View:
        """The rows on two columns, by name or position, or else on their principal components."""
        axes, xy = ("principal component 1", "principal component 2"), self._components
        if columns is not None:
            if isinstance(columns, str) or len(columns) != 2:
                raise ValueError(f"columns must be two column names or positions; got {columns!r}.")
            first, second = places = [self._place(column) for column in columns]
            axes = column_title(self._names[first]), column_title(self._names[second])
            if len(xy):
                xy = dense(self._raw[:, places])
        layers = []
        for code, n_points, n_trios in self._parts:
            points, trios, xy = np.split(xy, [n_points, n_points + n_trios])
            # A row with a gap in either column has no place.
            points, trios = points[~np.isnan(points).any(axis=1)], trios.reshape(-1, 3, 2)
            trios = trios[~np.isnan(trios).any(axis=(1, 2))]
            layers.append(Layer(code, self.colour(code), points, trios))
        return View(axes, layers, has_units=columns is not None)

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


def _standardised(values: Any) -> Any:
    """Each column in units of its spread. A gap lies at the mean, or at 0 in sparse rows."""
    if sparse.issparse(values):
        values = values.copy()
        values.data = np.nan_to_num(values.data)
        return StandardScaler(with_mean=False).fit_transform(values / (abs(values).max() or 1))
    values = values[:, ~np.isnan(values).all(axis=0)]
    if not values.size:
        return values
    return np.nan_to_num(StandardScaler().fit_transform(maxabs_scale(values)))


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
