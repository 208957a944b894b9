"""Results as Markdown. A ratio is the peer's time over ours, so above 1 we are faster."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.harness import BASELINE, OURS, Result, Timing

_HEADER = ["Case", OURS, "Peak MiB", BASELINE, "Ratio", "Fastest peer", "Ratio", "Notes"]


class Row(NamedTuple):
    cells: list[str]
    to_baseline: float | None
    to_fastest: float | None


def fastest_peer(result: Result) -> str:
    """Its name, or "" if no peer ran."""
    ran = {n: t.seconds for n, t in result.timings.items() if t.seconds and not n.startswith(OURS)}
    return min(ran, key=ran.__getitem__, default="")


def ratio(result: Result, ours: str = OURS, peer: str | None = None) -> float | None:
    """A peer's time, by default the fastest one's, over ours. It is None unless both ran."""
    names = ours, peer or fastest_peer(result)
    our_time, their_time = (result.timings.get(name, Timing()).seconds for name in names)
    return their_time / our_time if our_time and their_time else None


def rows(result: Result) -> Iterator[Row]:
    """A row for each contender of ours."""
    peers = {n: t for n, t in result.timings.items() if not n.startswith(OURS)}
    ours = {n: t for n, t in result.timings.items() if n.startswith(OURS)}
    fastest = fastest_peer(result)
    shared = [f"{n} {_time(t)}" for n, t in peers.items() if n not in (BASELINE, fastest)]
    shared += _facts(result.facts) + [f"target: {result.target}"] * bool(result.target)
    for name, timing in (ours or {OURS: Timing(problem=result.problem)}).items():
        ratios = ratio(result, name, BASELINE), ratio(result, name)
        peaks = [t.peak_bytes for t in (timing, peers.get(BASELINE, Timing()))]
        cells = [
            result.case + (f" ({name.removeprefix(OURS).strip()})" if name != OURS else ""),
            _time(timing),
            " / ".join("-" if peak is None else f"{peak / 2**20:,.0f}" for peak in peaks),
            _time(peers.get(BASELINE, Timing())),
            _times(ratios[0]),
            f"{fastest} {_time(peers[fastest])}" if fastest else "-",
            _times(ratios[1]),
            "; ".join(_facts(timing.facts) + shared),
        ]
        yield Row(cells, *ratios)
        shared = []


def markdown(suite: str, results: list[Result]) -> str:
    """A suite's table, its geometric means and, if it is long, its worst rows."""
    every = [row for result in results for row in rows(result)]
    parts = [f"## {suite}", table(_HEADER, [row.cells for row in every])]
    parts.append(f"Peak MiB is {OURS} / {BASELINE}. A time marked * is of one call, not warmed up.")
    groups = {
        group: [row for result in results if result.group == group for row in rows(result)]
        for group in dict.fromkeys(result.group for result in results if result.group)
    }
    means = [[name, *_summary(some)] for name, some in {**groups, "all": every}.items()]
    header = ["Geometric mean", f"Against {BASELINE}", "Least", "Against the fastest peer", "Least"]
    parts.append(table(header, means))
    return "\n\n".join(parts) + "\n"


def _summary(some: list[Row]) -> Iterator[str]:
    for column in ([row.to_baseline for row in some], [row.to_fastest for row in some]):
        ratios = [value for value in column if value]
        yield _times(statistics.geometric_mean(ratios) if ratios else None)
        yield _times(min(ratios, default=None))


def table(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
        for line in [header, ["---"] * len(header), *lines]
    )


def _time(timing: Timing) -> str:
    if timing.seconds is None:
        return timing.problem or "-"
    return duration(timing.seconds) + "*" * timing.cold


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def _times(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x" if value < 10 else f"{value:,.0f}x"


def _facts(facts: dict[str, Any]) -> list[str]:
    return [f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in facts.items()]
