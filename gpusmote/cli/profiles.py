"""Counts, in one pass over a file, what the value difference metric needs of all its rows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.io.classes import Classes
from gpusmote.io.features import FileFeatures
from gpusmote.io.source import concatenated
from gpusmote.neighbors.distance.columns import Statistics, profiled, tally
from gpusmote.neighbors.distance.metric import Distance


def with_profiles(
    features: FileFeatures, classes: Classes, held: pa.Table, distance: Distance
) -> Distance:
    """The distance among the ``held`` rows, once the whole file has said how their levels differ.

    Each column's rows are counted by level and class. A batch is coded together with an example of
    each held level, which shows what code that level gets.
    """
    codes, positions = distance.statistics.codes, distance.table.schema.categories
    firsts = [np.unique(column, return_index=True)[1] for column in codes.T]
    rows, n_classes = np.unique(np.concatenate(firsts)), len(classes.first_rows)
    examples = held.take(rows)
    tallies = [np.zeros((column.max() + 1, n_classes), np.int64) for column in codes.T]
    for start, batch in features.source.scan("counting levels"):
        table = as_table(features.as_input(concatenated([examples, batch])), Cpu(), "X")
        labels = classes.codes[start : start + len(batch)]
        for position, held_codes, total in zip(positions, codes.T, tallies, strict=True):
            own, n_levels = table.codes(position)
            found = tally(own[len(rows) :], labels, n_levels, n_classes)
            # A level may have several examples, but an indexed += counts each index once.
            total[held_codes[rows]] += found[own[: len(rows)]]
    known = Statistics(distance.table, distance.metric, categories=profiled(codes, tallies))
    return Distance(distance.table, known)
