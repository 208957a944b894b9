"""A card's file as Markdown, for the docs."""

from benchmarks import tables
from benchmarks.harness import Result, Timing

NO_CARD = "No real card ran this. It shows nothing about a GPU."


def markdown(record):
    machine, card = record["machine"], record["card"] or {"name": "No GPU"}
    versions = ", ".join(f"{name} {number}" for name, number in machine.get("versions", {}).items())
    parts = [
        f"# {card['name']}, {record['date']}",
        f"Commit {record['commit'] or 'unknown'}, sources {record['sources']}. The host had "
        f"{machine.get('cores')} cores of {machine.get('cpu')}, and {versions}.",
    ]
    if not record["real_card"]:
        parts.append(f"**{NO_CARD}**")
    elif record["quick"]:
        parts.append("**This run had tiny sizes, so its timings are left out.**")
    lines = [_line(name, outcome) for name, outcome in record["stages"].items()]
    parts.append("\n".join(["| Stage | Outcome | Notes |", "|---|---|---|", *lines]))
    if record["real_card"] and not record["quick"]:
        for name, outcome in record["stages"].items():
            if cases := outcome.get("results", {}).get("suites", {}).get("gpu"):
                parts.append(tables.markdown(name, list(map(_result, cases))))
    return "\n\n".join(parts) + "\n"


def _line(name, outcome):
    results, notes = outcome.get("results", {}), outcome.get("reason", "")
    if "selected" in results:
        notes = (
            f"Of {results['selected']} tests, {results['passed']} passed, "
            f"{len(results['failures'])} failed and {results['skipped']} were skipped."
        )
        if results["running"]:
            notes += f" It ended in `{results['running']}`."
    return f"| {name} | {outcome['status']} | {notes} |"


def _result(case):
    timings = {name: Timing(**fields) for name, fields in case["timings"].items()}
    return Result(**case | {"timings": timings})
