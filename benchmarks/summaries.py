"""The short tables of the README and the manual, by the names of their markers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from benchmarks import tables
from benchmarks.harness import BASELINE, NUMBA, OURS, Result

Suites = dict[str, list[Result]]

_HEADLINE = [
    "Flights",
    "Shuttle",
    "Adult, one-hot",
    "Flights, one-hot",
    "Fashion-MNIST, long-tailed",
]
_LEFT_OUT = ["Phoneme", "Mammography", "Landsat", "Yeast"]  # They take a few milliseconds.
#: The suite and the start of the case behind each row of the table of ways in, and its peer.
_WAYS = {
    "pandas, Shuttle x 10": ("ways", "Shuttle x 10, pandas", BASELINE),
    "polars, Shuttle x 10": ("ways", "Shuttle x 10, polars", BASELINE),
    "Dask, Shuttle x 10": ("ways", "Shuttle x 10, Dask", BASELINE),
    "The command, CSV, 1M x 32": ("files", "csv, 1M", BASELINE),
    "The command, Parquet, 1M x 32": ("files", "parquet, 1M", BASELINE),
    "`batches`, 100k x 32": ("training", "100k x 32, batches of 256", "a weighted DataLoader"),
    "`BalancedSampler`, 10M labels": ("training", "10M labels", "WeightedRandomSampler"),
}
_MOST_LOSSES = 6


def summaries(suites: Suites, machine: dict[str, Any]) -> dict[str, str]:
    """A case that was not measured has no row."""
    smote = [result for result in suites.get("smote", []) if tables.ratio(result)]
    return {
        "machine": _machine(machine),
        "headline": tables.table(
            ["Data set", "Time", f"Against {BASELINE}", "With Numba"],
            [
                [r.case, _time(r), _ratio(r, OURS, BASELINE), _ratio(r, NUMBA, BASELINE)]
                for r in smote
                if r.case in _HEADLINE
            ],
        ),
        "smote": tables.table(
            ["Data set", "Time", BASELINE, "Fastest peer", "Fastest peer, with Numba"],
            [
                [r.case, _time(r), _ratio(r, OURS, BASELINE), _ratio(r, OURS), _ratio(r, NUMBA)]
                for r in smote
                if r.case not in _LEFT_OUT
            ],
        ),
        "samplers": tables.table(
            ["Sampler", f"Against {BASELINE}"], list(_ranges(suites.get("samplers", [])))
        ),
        "ways": tables.table(["Job", "Time", "Peer", "Ratio"], list(_ways(suites))),
        "losses": tables.table(["Case", "Time", "Faster peer", "Ratio"], list(_losses(suites))),
    }


def _machine(machine: dict[str, Any]) -> str:
    versions = machine["versions"]
    peers = [name for name in (BASELINE, "scikit-learn-intelex") if name in versions]
    return (
        f"These figures are of gpusmote {versions['gpusmote']} on {machine['cores']} "
        f"{machine['cpu']} cores, against "
        f"{' and '.join(f'{name} {versions[name]}' for name in peers)}."
    )


def _time(result: Result) -> str:
    return tables.duration(result.timings[OURS].seconds)


def _rounded(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 1 else f"{ratio:.1f}" if ratio < 10 else f"{ratio:,.0f}"


def _ratio(result: Result, ours: str, peer: str | None = None) -> str:
    ratio = tables.ratio(result, ours, peer)
    return _rounded(ratio) if ratio else ""


def _ranges(results: list[Result]) -> Iterator[list[str]]:
    """Each sampler's least and greatest ratio."""
    ratios: dict[str, list[float]] = {}
    for result in results:
        if ratio := tables.ratio(result, OURS, BASELINE):
            ratios.setdefault(result.group, []).append(ratio)
    for sampler, own in ratios.items():
        least, most = _rounded(min(own)), _rounded(max(own))
        yield [f"`{sampler}`", least if least == most else f"{least} to {most}"]


def _ways(suites: Suites) -> Iterator[list[str]]:
    for job, (suite, start, peer) in _WAYS.items():
        for result in suites.get(suite, []):
            if result.case.startswith(start) and tables.ratio(result, OURS, peer):
                yield [job, _time(result), peer, _ratio(result, OURS, peer)]


def _losses(suites: Suites) -> Iterator[list[str]]:
    """The cases in which the default install loses the most time to another library."""
    lost = []
    for suite, results in suites.items():
        for result in results:
            peer, ratio = tables.fastest_peer(result), tables.ratio(result)
            if ratio and ratio < 1 and not peer.startswith("our "):
                case = f"SMOTE, {result.case}" if suite in ("smote", "ways") else result.case
                row = [case, _time(result), peer.removeprefix("+ "), _rounded(ratio)]
                lost.append((result.timings[OURS].seconds * (1 - ratio), row))
    for _, row in sorted(lost, reverse=True)[:_MOST_LOSSES]:
        yield row
