"""Draws the speed-ups in a JSON result, as one bar a case and peer."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

from benchmarks.harness import BASELINE, OURS


def speedups(results: list[dict[str, Any]], pattern: re.Pattern[str]) -> dict[str, list[float]]:
    """For each matching case, our first contender against the baseline and the fastest peer."""
    found = {}
    for result in results:
        ran = {name: t["seconds"] for name, t in result["timings"].items() if t["seconds"]}
        ours = [seconds for name, seconds in ran.items() if name.startswith(OURS)]
        peers = [seconds for name, seconds in ran.items() if not name.startswith(OURS)]
        if ours and peers and pattern.search(result["case"]):
            found[result["case"]] = [
                ran.get(BASELINE, float("nan")) / ours[0],
                min(peers) / ours[0],
            ]
    return found


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks chart", description=__doc__)
    parser.add_argument("result", type=Path, help="a file written with --json")
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/images/speed.png"))
    parser.add_argument("--suite", help="default: the first in the file")
    parser.add_argument("-k", "--cases", type=re.compile, default="^(?!.*float64)", metavar="REGEX")
    args = parser.parse_args(argv)
    record = json.loads(args.result.read_text())
    suite = args.suite or next(iter(record["suites"]))
    bars = speedups(record["suites"].get(suite, []), args.cases)
    if not bars:
        parser.error(f"{args.result} has no matching case of {suite!r} in which a peer ran")

    from matplotlib.figure import Figure

    figure = Figure((8.5, 1.5 + 0.38 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for side, (peer, colour) in enumerate([(BASELINE, "#2a6fb0"), ("the fastest peer", "#e08a1e")]):
        ratios = [pair[side] for pair in bars.values()]
        places = [place + 0.4 * side - 0.2 for place in range(len(bars))]
        lengths = [ratio - 1 for ratio in ratios]
        drawn = axes.barh(places, lengths, 0.38, left=1, color=colour, label=f"against {peer}")
        axes.bar_label(drawn, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.margins(x=0.08, y=0.02)
    axes.set_yticks(range(len(bars)), list(bars), fontsize=9)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("the peer's time over gpusmote's (longer is better)")
    machine = record["machine"]
    hardware = machine["gpu"] if suite == "gpu" else f"{machine['cpu']}, {machine['cores']} cores"
    figure.suptitle(f"Speed-up on {hardware}" + " (toy sizes: not a measurement)" * record["quick"])
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.output, dpi=110)
    return 0
