import itertools

import numpy as np
import pytest

from gpusmote import SMOTE

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pytest.importorskip("distributed")


def data(counts=(300, 60, 20, 25), features=8, dtype=np.float64):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return (rng.normal(size=(len(y), features)) * np.geomspace(3, 90, features)).astype(dtype), y


def lazy(X, y, rows=97):
    return da.from_array(X, (rows, *X.shape[1:])), da.from_array(y, (rows, *y.shape[1:]))


def computed(X, y):
    """Dask warns if it has to compute a frame and an array together."""
    if isinstance(X, da.Array) == isinstance(y, da.Array):
        return dask.compute(X, y)
    return X.compute(), y.compute()


def assert_as_on_one_machine(X, y, lazy_X, lazy_y, make=lambda: SMOTE(random_state=1)):
    local, spread = make(), make()
    expected, found = local.fit_resample(X, y), spread.fit_resample(lazy_X, lazy_y)
    assert all(map(dask.is_dask_collection, found))
    for lazy_one, got, want in zip(found, computed(*found), expected, strict=True):
        if isinstance(want, np.ndarray):
            assert (lazy_one.shape, lazy_one.dtype) == (want.shape, want.dtype)
            np.testing.assert_array_equal(got, want, strict=True)
        elif want.ndim == 1:
            pd.testing.assert_series_equal(got, want, check_exact=True)
        else:
            pd.testing.assert_frame_equal(got, want, check_exact=True)
    for got, want in zip(spread.provenance_, local.provenance_, strict=True):
        np.testing.assert_array_equal(got, want)
    assert spread.sampling_strategy_ == local.sampling_strategy_
    assert spread.n_features_in_ == local.n_features_in_
    assert (spread.device_, spread.engine_) == (local.device_, local.engine_)
    for name in ("sample_indices_", "median_std_", "categorical_features_", "shrinkage_", "bins_"):
        np.testing.assert_equal(getattr(spread, name, None), getattr(local, name, None))
    return spread, found


def frame():
    X, y = data()
    table = pd.DataFrame(
        {
            "float": X[:, 0],
            "single": X[:, 1].astype(np.float32),
            "id": 2**60 + np.arange(len(X)),
            "nullable": pd.array(X[:, 2].astype(int), "Int64"),
            "flag": X[:, 3] > 0,
            "when": pd.to_datetime(X[:, 4].astype(int), unit="s"),
            "label": pd.array(np.array(["ok", "fraud", "lost", "bot"])[y], "string[pyarrow]"),
        }
    )
    table.loc[np.flatnonzero(y == 0)[:3], "nullable"] = None
    return table.set_axis(np.arange(len(X)) * 3)


def labelled(n=3000):
    """A table whose column `a` gives away the label, in new rows too."""
    rng = np.random.default_rng(0)
    y = (rng.random(n) < 0.1) * 1
    return pd.DataFrame({"key": rng.integers(0, 50, n), "a": 100 * y + rng.random(n), "y": y})


def mixed():
    """Numbers with gaps and ties, text with gaps, and ids. Levels go with the classes."""
    X, y = data()
    rng = np.random.default_rng(1)
    towns = np.array(["Ayr", "Bath", "Cork", "Derby", "Ely", "Frome"])
    table = pd.DataFrame(
        {
            "a": X[:, 0].round(),
            "town": towns[rng.integers(0, 3, len(y)) + y],
            "b": np.where(rng.random(len(y)) < 0.2, np.nan, X[:, 1] + 9 * y).astype(np.float32),
            "grade": rng.choice(["high", "low", "mid", None], len(y)),
            "id": [str(i) for i in range(len(y))],
            "size": rng.integers(0, 4, len(y)),
            "c": X[:, 2].round(-1) + 1,
            "label": np.array(["ok", "fraud", "lost", "bot"])[y],
        }
    )
    return table.set_axis(np.arange(len(y)) * 3)


def in_parts(table, edges):
    """A Dask frame with these edges between its partitions, and with the table's own dtypes."""
    parts = [table.iloc[start:stop] for start, stop in itertools.pairwise(edges)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=table.iloc[:0])
