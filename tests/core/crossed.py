"""Seeded cases that cross samplers, containers and options."""

import inspect
import os
from typing import Any, NamedTuple

import numpy as np
import pytest

import gpusmote as g
from tests.samplers.helpers import SAMPLERS
from tests.schema.helpers import CONTAINERS

pa = pytest.importorskip("pyarrow")
METHODS = {name: make for name, make in SAMPLERS.items() if name not in ("SMOTENC", "Shrinkage")}
METHODS |= {"SMOTENC": lambda **p: g.SMOTENC("auto", random_state=0, **p)}
#: Every method gets this many cases for each property. Raise it to search further.
ROUNDS = int(os.environ.get("GPUSMOTE_TEST_ROUNDS", "2"))
TOWNS = np.array(["Ayr", "Ely", "Rye", "Usk"])


class Case(NamedTuple):
    method: str
    settings: dict[str, Any]
    container: str
    table: Any
    y: np.ndarray

    def sampler(self, **more):
        return METHODS[self.method](**self.settings | more)

    def resampled(self, table=None, **more):
        """The output as an Arrow table, and its parents."""
        sampler = self.sampler(**more)
        X = CONTAINERS[self.container](self.table if table is None else table)
        made = pa.table(sampler.fit_resample(X, self.y)[0])
        names = [name for name in made.column_names if not name.startswith("__index")]
        return made.select(names), sampler.provenance_

    def replaced(self, **columns):
        return pa.table(
            dict(zip(self.table.column_names, self.table.columns, strict=True)) | columns
        )


def draw(method, number, needs=(), counts=(90, 30), gaps=0.1):
    """A case that has the columns that it ``needs``. No column but x and z depends on the class."""
    rng = np.random.default_rng([list(METHODS).index(method), number])
    y = rng.permutation(np.repeat([0, 1], counts))
    n, accepted = len(y), inspect.signature(type(METHODS[method]())).parameters
    choices = {
        "scale": [None, "standard", "robust"],
        "metric": ["euclidean", "cosine"],
        "missing": ["keep"] if "gaps" in needs else ["raise", "keep"],
    }
    settings = {name: options[rng.integers(len(options))] for name, options in choices.items()}
    settings = {name: value for name, value in settings.items() if name in accepted}
    if method in ("Centroids", "Medoids"):
        # A cluster of two rows is as near to one as to the other, so rounding would choose.
        settings["sampling_strategy"] = {0: counts[0] // 15}
    # Multiples of 2^-20 can be shifted with no rounding.
    x, z = np.rint((rng.normal(size=(2, n)) + y) * 2**20) / 2**20
    is_gap = (rng.random(n) < gaps) & (settings.get("missing") == "keep" or "gaps" in needs)
    optional = {
        "count": rng.integers(0, 9, n),
        "flag": rng.random(n) < 0.3,
        "when": (1_700_000_000 + rng.integers(0, 10**7, n)).astype("M8[s]").astype("M8[ms]"),
        "town": rng.choice(TOWNS, n, p=[0.4, 0.3, 0.2, 0.1]),
        "zip": rng.choice([10115, 20095, 80331], n),
        "user_id": rng.permutation(n),
        "vector": rng.normal(size=(n, 3)).tolist(),
    }
    needs = {*needs, "town"} if method == "SMOTENC" else needs
    if method == "SMOTEN":
        del optional["vector"]
    columns = {
        name: cells for name, cells in optional.items() if rng.random() < 0.5 or name in needs
    }
    if settings.get("metric") == "cosine" and "angle" in needs:
        columns["vector"] = optional["vector"]
    table = pa.table({"x": x, "z": pa.array(z, mask=is_gap)} | columns)
    return Case(method, settings, rng.choice(list(CONTAINERS)), table, y)


def cases(methods=METHODS):
    every = [(method, number) for method in methods for number in range(ROUNDS)]
    return pytest.mark.parametrize(("method", "number"), every)
