"""SMOTE on each public data set."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks import peers, real_data
from benchmarks.harness import Case, Options


def cases(options: Options) -> Iterator[Case]:
    for name in real_data.SETS:
        group = "up to 12 columns" if name in real_data.NARROW else "wider"
        yield Case(name, partial(peers.on_real_data, options, name, "SMOTE"), group)
