"""The matplotlib pictures. Users' text is never read as TeX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusmote.reporting.plot_data import GREY, View
from gpusmote.reporting.render.markup import shown

#: Users' text is never read as TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def report_figure(
    classes: Sequence[tuple[str, int, int, str]], view: View, labels: list[str]
) -> Any:
    """Bars of each (label, before, after, colour), beside the view."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot() needs matplotlib: pip install matplotlib.") from error
    ink = pyplot.rcParams["text.color"]
    figure, (bars, plane) = pyplot.subplots(
        1, 2, figsize=(10, 4.2), width_ratios=[2, 3], layout="constrained"
    )
    names, before, after, colours = zip(*classes, strict=True)
    at = np.arange(len(names))
    for offset, counts, colour, when in (
        (-0.2, before, "#88888888", "before"),
        (0.2, after, colours, "after"),
    ):
        drawn = bars.barh(at + offset, counts, 0.36, color=colour)
        bars.bar_label(drawn, [f"{n:,} {when}" for n in counts], padding=3, fontsize="small")
    bars.set_yticks(at, [shown(name, 20) for name in names], **LITERAL)
    bars.set_ylim(len(names) - 0.5, -0.5)
    bars.set(title="Rows in each class", xticks=[], xlim=(0, 1.45 * max(*before, *after)))
    bars.spines[["top", "right", "bottom"]].set_visible(False)

    for layer in view.layers:
        _, colour, points, trios = layer
        style = {"label": shown(layer.name(labels), 26), "zorder": 0 if colour == GREY else 1}
        plane.scatter(*points.T, s=12, color=colour, alpha=0.45, linewidths=0, **style)
        if len(trios):
            plane.plot(*trios[:, ::2].T, color=colour, linewidth=1, marker="o", markersize=3)
            plane.scatter(*trios[:, 1].T, s=22, color=colour, marker="D", edgecolors=ink, zorder=3)
    has_new = any(len(layer.trios) for layer in view.layers)
    if has_new:
        plane.scatter([], [], s=22, color=GREY, marker="D", edgecolors=ink, label="new row")
    plane.set_title("Some new rows, between their parents" if has_new else "Original rows")
    plane.set_xlabel(shown(view.axes[0]), **LITERAL)
    plane.set_ylabel(shown(view.axes[1]), **LITERAL)
    if not view.has_units:
        plane.set(xticks=[], yticks=[])
    for text in plane.legend(fontsize="small").get_texts():
        text.set(**LITERAL)
    return figure
