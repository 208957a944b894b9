"""Plain SMOTE on the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, peers
from benchmarks.harness import OURS, Case, Contenders, Options, Timing


def cases(options: Options) -> Iterator[Case]:
    shapes = data.shapes(options, data.SHAPES)
    for kind, dtype, name in itertools.product(
        ("clustered", "noise"), ("float32", "float64"), shapes
    ):
        counts, features = shapes[name]
        large = ", 20k or more minority rows" * any(
            name.endswith(f", {data.short(few)}") for *_, few in data.SHAPES if few >= 20_000
        )
        make = partial(data.generate, kind, counts, features, dtype)
        yield _case(f"{name}, {kind}, {dtype}", make, kind + large)
    for dtype in ("float32", "float64"):
        yield _case(f"one-hot Adult, {dtype}", partial(data.one_hot_adult, options, dtype), "real")
    yield Case(
        "200k minority rows x 32, 99% duplicates",
        partial(_duplicates, options),
        target="duplicates / distinct at most 1",
        derive=lambda t: {"duplicates / distinct": t[OURS].seconds / t[f"{OURS} distinct"].seconds},
    )


def _case(name: str, make: Any, group: str) -> Case:
    limit = []

    def setup() -> Contenders:
        X, y = make()
        counts = np.bincount(y)
        output = len(counts) * counts.max() * (X[0].nbytes + y.itemsize)
        limit.append(1.25 * output + 2**28)
        return peers.lineup("SMOTE", X, y)

    def memory(timings: dict[str, Timing]) -> dict[str, float]:
        peak = timings[OURS].peak_bytes
        return {} if peak is None else {"share of the memory limit": peak / limit[0]}

    return Case(name, setup, group, budget=0.7, derive=memory)


def _duplicates(options: Options) -> Contenders:
    X, y = data.generate("clustered", data.two_classes(options, 600_000, 200_000), 32)
    rng, rows, repeated = np.random.default_rng(0), np.flatnonzero(y), X.copy()
    copies = rows[rng.random(len(rows)) < 0.99]
    repeated[copies] = X[rng.choice(rows[:20], len(copies))]
    return {OURS: peers.ours("SMOTE", repeated, y), f"{OURS} distinct": peers.ours("SMOTE", X, y)}
