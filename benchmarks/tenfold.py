"""Time and memory of each sampler, and of each way in, at a large size and at ten times that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, family, peers
from benchmarks.harness import OURS, Case, Contenders, Facts, Options, Timing

_TENFOLD = f"{OURS} tenfold"
_SMOTE_ROWS = 1_000_000, 50_000
Call = Callable[[], Any]


def cases(options: Options) -> Iterator[Case]:
    ways = [(method, "arrays", _arrays, family.LARGE[method]) for method in peers.METHODS]
    ways += [("SMOTE", name, way, _SMOTE_ROWS) for name, way in _OTHER_WAYS.items()]
    for method, name, way, size in ways:
        yield Case(
            f"{method}, {data.short(size[0])} rows, {name}",
            partial(_both_sizes, method, way, data.two_classes(options, *size)),
            derive=_growth,
        )


def _both_sizes(method: str, way: Callable[..., Call], counts: list[int]) -> Contenders:
    def contender(times: int) -> Call:
        X, y = data.generate("clustered", [times * n for n in counts], 20)
        X, params = family.suited(method, X)
        call, facts = way(method, X, y, params), Facts({"input MiB": round(X.nbytes / 2**20)})
        return lambda: (call(), facts)[1]

    return {OURS: contender(1), _TENFOLD: contender(10)}


def _growth(timings: dict[str, Timing]) -> dict[str, float]:
    return {"growth in time": timings[_TENFOLD].seconds / timings[OURS].seconds}


def _arrays(method: str, X: Any, y: Any, params: dict[str, Any]) -> Call:
    return peers.ours(method, X, y, **params)


def _converted(convert: Callable[[Any, Any], tuple[Any, Any]]) -> Callable[..., Call]:
    return lambda method, X, y, params: _arrays(method, *convert(X, y), params)


def _as_sparse(X: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    from scipy.sparse import csr_array

    return csr_array(X * (abs(X) > 2.3)), y


def _as_torch(X: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    import torch

    return torch.from_numpy(X), torch.from_numpy(y)


def _batches(method: str, X: Any, y: Any, params: dict[str, Any]) -> Call:
    return lambda: sum(1 for _ in peers.our_sampler(method, **params).batches(X, y, 1024))


def _dask(method: str, X: Any, y: Any, params: dict[str, Any]) -> Call:
    import dask.array as da

    resample = _arrays(method, da.from_array(X, (250_000, -1)), da.from_array(y, 250_000), params)
    return lambda: resample()[0].sum().compute()


_OTHER_WAYS = {
    "pandas": _converted(peers.as_pandas),
    "polars": _converted(peers.as_polars),
    "sparse": _converted(_as_sparse),
    "torch": _converted(_as_torch),
    "an epoch of batches": _batches,
    "Dask, summed": _dask,
}
