"""Draws speed-ups, as one bar for each case and comparison."""

from __future__ import annotations

from pathlib import Path

from benchmarks.harness import BASELINE, NUMBA, OURS, Result
from benchmarks.tables import ratio

#: Each series has a contender of ours, its peer or None for the fastest one, and a colour.
_SERIES = {
    f"against {BASELINE}": (OURS, BASELINE, "#2a6fb0"),
    "against the fastest peer": (OURS, None, "#e08a1e"),
    "with Numba, against the fastest peer": (NUMBA, None, "#3a9a5c"),
}
_BAR = 0.27


def draw(results: list[Result], title: str, output: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8.5, 1.5 + 0.5 * len(results)), layout="constrained")
    axes = figure.subplots()
    for side, (label, (ours, peer, colour)) in enumerate(_SERIES.items(), -1):
        ratios = {place: ratio(result, ours, peer) for place, result in enumerate(results)}
        bars = {place + _BAR * side: value for place, value in ratios.items() if value}
        lengths = [value - 1 for value in bars.values()]
        drawn = axes.barh(list(bars), lengths, _BAR, left=1, color=colour, label=label)
        axes.bar_label(drawn, [f"{value:.1f}x" for value in bars.values()], padding=3, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.margins(x=0.08, y=0.02)
    axes.set_yticks(range(len(results)), [result.case for result in results], fontsize=9)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("the peer's time over gpusmote's (longer is better)")
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=len(_SERIES), frameon=False)
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=110)
