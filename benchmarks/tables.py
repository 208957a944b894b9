"""Results as Markdown. A ratio is the peer's time over ours, so above 1 we are faster."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.harness import BASELINE, OURS, Result, Timing

_WORST = 15
_HEADER = ["Case", OURS, "Peak MiB", BASELINE, "Ratio", "Fastest peer", "Ratio", "Notes"]


class Row(NamedTuple):
    cells: list[str]
    to_baseline: float | None
    to_fastest: float | None


def rows(result: Result) -> Iterator[Row]:
    """A row for each contender of ours."""
    peers = {n: t for n, t in result.timings.items() if not n.startswith(OURS)}
    ours = {n: t for n, t in result.timings.items() if n.startswith(OURS)}
    ran = {name: timing.seconds for name, timing in peers.items() if timing.seconds}
    fastest = min(ran, key=ran.__getitem__, default="")
    shared = [f"{n} {_time(t)}" for n, t in peers.items() if n not in (BASELINE, fastest)]
    shared += _facts(result.facts) + [f"target: {result.target}"] * bool(result.target)
    for name, timing in (ours or {OURS: Timing(problem=result.problem)}).items():
        ratios = [
            ran[peer] / timing.seconds if peer in ran and timing.seconds else None
            for peer in (BASELINE, fastest)
        ]
        peaks = [t.peak_bytes for t in (timing, peers.get(BASELINE, Timing()))]
        cells = [
            result.case + (f" ({name.removeprefix(OURS).strip()})" if name != OURS else ""),
            _time(timing),
            " / ".join("-" if peak is None else f"{peak / 2**20:,.0f}" for peak in peaks),
            _time(peers.get(BASELINE, Timing())),
            _ratio(ratios[0]),
            f"{fastest} {_time(peers[fastest])}" if fastest else "-",
            _ratio(ratios[1]),
            "; ".join(_facts(timing.facts) + shared),
        ]
        yield Row(cells, *ratios)
        shared = []


def markdown(suite: str, results: list[Result]) -> str:
    """A suite's table, its geometric means and, if it is long, its worst rows."""
    every = [row for result in results for row in rows(result)]
    parts = [f"## {suite}", _table(_HEADER, [row.cells for row in every])]
    parts.append(f"Peak MiB is {OURS} / {BASELINE}. A time marked * is of one call, not warmed up.")
    groups = {
        group: [row for result in results if result.group == group for row in rows(result)]
        for group in dict.fromkeys(result.group for result in results if result.group)
    }
    means = [[name, *_summary(some)] for name, some in {**groups, "all": every}.items()]
    header = ["Geometric mean", f"Against {BASELINE}", "Least", "Against the fastest peer", "Least"]
    parts.append(_table(header, means))
    if len(every) > 3 * _WORST:
        worst = sorted((row for row in every if row.to_fastest), key=lambda row: row.to_fastest)
        parts += ["The worst ratios:", _table(_HEADER, [row.cells for row in worst[:_WORST]])]
    return "\n\n".join(parts) + "\n"


def _summary(some: list[Row]) -> Iterator[str]:
    for column in ([row.to_baseline for row in some], [row.to_fastest for row in some]):
        ratios = [ratio for ratio in column if ratio]
        yield _ratio(statistics.geometric_mean(ratios) if ratios else None)
        yield _ratio(min(ratios, default=None))


def _table(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
        for line in [header, ["---"] * len(header), *lines]
    )


def _time(timing: Timing) -> str:
    if timing.seconds is None:
        return timing.problem or "-"
    text = f"{timing.seconds:.3g} s" if timing.seconds >= 1 else f"{timing.seconds * 1e3:.3g} ms"
    return text + "*" * timing.cold


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:,.0f}x"


def _facts(facts: dict[str, Any]) -> list[str]:
    return [f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in facts.items()]
