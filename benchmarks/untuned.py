"""Every sampler through every way in, on inputs that nobody tuned for."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data, family, peers
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Options, run_process

_SCRIPT = """
import sys, pandas, imblearn
source, output, home, method, *k = sys.argv[1:]
sampler = getattr(getattr(imblearn, home), method)(**{"k_neighbors": int(n) for n in k})
X = pandas.read_parquet(source)
X, y = sampler.fit_resample(X, X.pop("label"))
X.assign(label=y).to_parquet(output)
"""


def _odd(
    options: Options,
    counts: Any = (2_700, 300),
    features: int = 16,
    X: Callable[[np.ndarray], np.ndarray] = np.asarray,
    y: Callable[[np.ndarray], np.ndarray] = np.asarray,
    **params: Any,
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Ordinary data but for one thing. ``X`` and ``y`` transform it; ``params`` are a sampler's."""
    least = max(12, 2 * params.get("k", 0))
    counts = [options.rows(n, least * (1 + (i == 0))) for i, n in enumerate(counts)]
    rows, labels = data.generate("clustered", counts[: options.rows(len(counts))], features, "f8")
    return X(rows), y(labels), params


def _repeated(X: np.ndarray) -> np.ndarray:
    return X[np.random.default_rng(0).integers(0, len(X) // 50 + 2, len(X))]


def _heavy(X: np.ndarray) -> np.ndarray:
    return X / np.random.default_rng(0).normal(size=X.shape)


_INPUTS: dict[str, dict[str, Any]] = {
    "200 rows": {"counts": (170, 30)},
    "one feature": {"features": 1},
    "5,000 features": {"counts": (270, 30), "features": 5_000},
    "k = 1": {"k": 1},
    "k = 100": {"k": 100},
    "1,000 classes": {"counts": (12, *[7] * 999), "features": 4},
    "string labels": {"y": np.array(["genuine", "fraudulent"]).take},
    "Fortran order": {"X": np.asfortranarray},
    "integers": {"X": lambda X: (X * 10).astype(np.int32)},
    "heavy duplicates": {"X": _repeated},
    "heavy tails": {"X": _heavy},
    "60:40": {"counts": (1_800, 1_200)},
    "10,000:1": {"counts": (80_000, 8), "features": 3},
}
#: Where one call would take imbalanced-learn minutes: it fits an estimator once a class.
_LEFT_OUT = {("1,000 classes", "SVMSMOTE"), ("1,000 classes", "KMeansSMOTE")}
#: The same for sparse data, which has no tree, so that a search of all rows is quadratic.
_ALL_ROWS = {"TomekLinks", "EditedNearestNeighbours", "SMOTEENN", "SMOTETomek"}


def cases(options: Options) -> Iterator[Case]:
    """Sparse input skips the category methods. The command line takes the others in turn."""
    numeric = [method for method in peers.METHODS if method not in ("SMOTENC", "SMOTEN")]
    for turn, (name, oddity) in enumerate(_INPUTS.items()):
        make = partial(_odd, options, **oddity)
        ways = [(_arrays, method) for method in peers.METHODS]
        ways += [(_frames, method) for method in peers.METHODS]
        ways += [(_sparse, m) for m in numeric if name != "10,000:1" or m not in _ALL_ROWS]
        ways += [
            (_dask, "SMOTE"),
            (_command, "SMOTE" if "k" in oddity else numeric[turn % len(numeric)]),
        ]
        if name == "60:40":  # whose turns fall on the inputs that set k
            ways += [(_command, "SVMSMOTE"), (_command, "KMeansSMOTE")]
        for way, method in ways:
            if (name, method) not in _LEFT_OUT:
                group = way.__name__.lstrip("_")
                budget = 5 if way is _command else 0.5 if method == "SVMSMOTE" else 0.1
                setup = partial(way, method, make)
                yield Case(f"{name}, {method}, {group}", setup, group, budget=budget)


def _suited(method: str, make: Any) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    X, y, params = make()
    X, more = family.suited(method, X)
    return X, y, params | more


def _arrays(method: str, make: Any) -> Contenders:
    X, y, params = _suited(method, make)

    def tensors() -> Callable[[], Any]:
        import torch

        labels = y if y.dtype.kind == "U" else torch.from_numpy(y)
        return peers.ours(method, torch.from_numpy(X), labels, **params)

    field = peers.lineup(method, X, y, ["+ intelex"], **params)
    field[f"{OURS} torch"] = peers.prepared(tensors)
    if peers.METHODS[method] == "over_sampling":
        sampler = peers.our_sampler(method, **params)
        field[f"{OURS} one epoch of batches"] = lambda: sum(1 for _ in sampler.batches(X, y, 1024))
    return field


def _frames(method: str, make: Any) -> Contenders:
    X, y, params = _suited(method, make)
    return peers.frame_lineup(method, X, y, **params)


def _sparse(method: str, make: Any) -> Contenders:
    from scipy.sparse import csr_matrix

    X, y, params = _suited(method, make)
    kept = abs(X) >= np.quantile(abs(X), 0.7)
    return peers.lineup(method, csr_matrix(X * kept), y, plugins=(), **params)


def _dask(method: str, make: Any) -> Contenders:
    import dask
    import dask.array as da

    import gpusmote.dask.resample  # noqa: F401  (no contender's imports are timed)

    X, y, params = make()
    lazy = da.from_array(X, (len(X) // 4 + 1, -1)), da.from_array(y, len(X) // 4 + 1)
    dask.compute(*lazy)  # Dask's first call imports distributed
    ours, theirs = peers.ours(method, *lazy, **params), peers.their_sampler(method, **params)
    return {
        OURS: lambda: dask.compute(*ours()),
        BASELINE: lambda: theirs.fit_resample(*dask.compute(*lazy)),
    }


def _command(method: str, make: Any) -> Iterator[Contenders]:
    X, y, params = make()
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.parquet"), Path(folder, "out.parquet")
        peers.as_pandas(X, y)[0].assign(label=y).to_parquet(source)
        ours = [sys.executable, "-m", "gpusmote", "resample", source, output, "--target", "label"]
        ours += ["--method", method, "--device", "cpu", "--scale", "none", "--overwrite"]
        ours += [f"--{name}={value}" for name, value in params.items()]
        theirs = [sys.executable, "-c", _SCRIPT, source, output, peers.METHODS[method], method]
        theirs += params.values()
        yield {OURS: partial(run_process, ours), BASELINE: partial(run_process, theirs)}
