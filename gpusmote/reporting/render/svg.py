"""Draws a view as inline SVG, so that the HTML form needs no plotting library."""

from __future__ import annotations

from html import escape

import numpy as np

from gpusmote.reporting.measure.rows import shares_of_range
from gpusmote.reporting.plot_data import GREY, View
from gpusmote.reporting.render.markup import shown

_LEFT, _TOP, _RIGHT, _BOTTOM = 70, 8, 470, 328
_INSET = 8


def draw(view: View, labels: list[str]) -> str:
    """The picture; empty if it has no points."""
    every = np.vstack([xy.reshape(-1, 2) for layer in view.layers for xy in layer[2:]])
    if not len(every):
        return ""
    start = np.array([_LEFT + _INSET, _BOTTOM - _INSET])
    size = np.array([_RIGHT - _INSET, _TOP + _INSET]) - start

    def place(xy: np.ndarray) -> list:
        share = np.stack([shares_of_range(xy[..., j], every[:, j]) for j in (0, 1)], axis=-1)
        return (start + share * size).round(1).tolist()

    middle_x, middle_y = (_LEFT + _RIGHT) // 2, (_TOP + _BOTTOM) // 2
    parts = [
        f'<rect x="{_LEFT}" y="{_TOP}" width="{_RIGHT - _LEFT}" height="{_BOTTOM - _TOP}" '
        'fill="none" stroke="#8888"/>',
        _text(middle_x, _BOTTOM + 20, shown(view.axes[0]), "middle"),
        '<g transform="rotate(-90)">',
        _text(-middle_y, _LEFT - 12, shown(view.axes[1]), "middle"),
        "</g>",
    ]
    if view.has_units:
        ends = every.min(axis=0), every.max(axis=0)
        (left, bottom), (right, top) = (map(shown, end.tolist()) for end in ends)
        parts += [
            _text(_LEFT, _BOTTOM + 16, left),
            _text(_RIGHT, _BOTTOM + 16, right, "end"),
            _text(_LEFT - 4, _BOTTOM - 4, bottom, "end"),
            _text(_LEFT - 4, _TOP + 12, top, "end"),
        ]
    for i, layer in reversed(list(enumerate(view.layers))):  # The commonest classes lie beneath.
        dots = "".join(_dot(x, y) for x, y in place(layer.points))
        parts.append(f'<g fill="{layer.colour}" opacity=".5">{dots}</g>')
        key = _dot(_RIGHT + 16, 20 + 20 * i, 4)
        parts.append(f'<g fill="{layer.colour}">{key}</g>')
        parts.append(_text(_RIGHT + 28, 24 + 20 * i, shown(layer.name(labels), 22)))
    for layer in view.layers:
        parts += [_trio(layer.colour, *trio) for trio in place(layer.trios)]
    if any(len(layer.trios) for layer in view.layers):
        y = 28 + 20 * len(view.layers)
        parts.append(_trio(GREY, [_RIGHT + 12, y], [_RIGHT + 26, y], [_RIGHT + 46, y]))
        parts.append(_text(_RIGHT + 54, y + 4, "new row, parents"))
    return (
        '<svg viewBox="0 0 640 356" role="img" aria-label="New rows between their parents">'
        f"{''.join(parts)}</svg>"
    )


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    safe = escape(text).replace("$", "<tspan>$</tspan>")
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{safe}</text>'


def _dot(x: float, y: float, radius: float = 2.2) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius}"/>'


def _trio(colour: str, seed: list[float], child: list[float], neighbor: list[float]) -> str:
    return (
        f'<g fill="{colour}"><path d="M{seed[0]} {seed[1]}L{neighbor[0]} {neighbor[1]}" '
        f'stroke="{colour}"/>{_dot(*seed)}{_dot(*neighbor)}'
        f'<path d="M{child[0]} {child[1]}m0-4l4 4-4 4-4-4z" stroke="currentColor"/></g>'
    )
