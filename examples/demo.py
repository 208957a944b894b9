"""Rebalances real data through the ``gpusmote resample`` command.

The data is the Wisconsin breast cancer set that scikit-learn ships. Name a folder to keep files.
"""

import csv
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from sklearn.datasets import load_breast_cancer


def save(path: Path) -> None:
    data = load_breast_cancer()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*data.feature_names, "diagnosis"])
        for row, label in zip(data.data.tolist(), data.target, strict=True):
            writer.writerow([*row, data.target_names[label]])


def show(path: Path) -> None:
    with path.open(newline="") as file:
        counts = Counter(row["diagnosis"] for row in csv.DictReader(file))
    print(f"\n{path}")
    for label, count in sorted(counts.items()):
        print(f"  {label:<10}{count:>4} {'#' * (count // 10)}", flush=True)


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    before, after = folder / "tumours.csv", folder / "balanced.csv"
    save(before)
    show(before)
    options = ["--target", "diagnosis", "--seed", "0", "--overwrite"]
    command = ["gpusmote", "resample", str(before), str(after), *options]
    print("\n$", *command, flush=True)
    status = subprocess.run([sys.executable, "-m", *command], check=False).returncode
    if not status:
        show(after)
    return status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)))
