"""Columns that hold no quantity: flags under noise, and tables of nothing but text."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import gpusmote as g
from tests.samplers.helpers import SAMPLERS, blobs

pd = pytest.importorskip("pandas")


def dummies(dtype):
    X, y = blobs()
    towns = np.random.default_rng(0).choice(list("abc"), len(y))
    frame = pd.DataFrame({"size": X[:, 0], "count": (9 * X[:, 1]).astype(int), "town": towns})
    return pd.get_dummies(frame, dtype=dtype), y


@pytest.mark.parametrize("container", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("dtype", [bool, "uint8", "int64", "boolean"])
def test_noise_leaves_flags_as_the_seed_rows(dtype, container):
    (frame, y), sampler = dummies(dtype), g.RandomOverSampler(shrinkage=1, random_state=0)
    library = pytest.importorskip(container)
    columns = {name: frame[name].to_numpy() for name in frame}
    convert = library.table if container == "pyarrow" else library.DataFrame
    out, _ = sampler.fit_resample(convert(frame), y)
    seed, new = sampler.provenance_.seed, sampler.provenance_.synthetic
    for name, values in columns.items():
        is_same = (np.asarray(out[name]) == values[seed])[new]
        assert is_same.all() if name.startswith("town") else is_same.mean() < 0.5


def test_noise_leaves_the_flags_of_an_array_in_every_batch():
    frame, y = dummies(int)
    X = frame.to_numpy().astype(np.int32)
    batches = g.RandomOverSampler(shrinkage=3, random_state=0).batches(X, y, 50)
    for _ in range(2):
        seed, out = batches.provenance().seed, np.concatenate([rows for rows, _ in batches])
        assert_array_equal(out[:, 2:], X[seed, 2:])
        assert (out[:, 1] != X[seed, 1]).any()


def test_a_gpu_leaves_the_same_flags(cupy):
    frame, y = dummies(int)
    X, sampler = frame.to_numpy().astype(np.int32), g.RandomOverSampler(shrinkage=3, random_state=0)
    out, _ = sampler.fit_resample(cupy.asarray(X), y)
    assert_array_equal(out.get(), sampler.fit_resample(X, y)[0])


def reviews():
    rng, y = np.random.default_rng(0), blobs()[1]
    words = rng.choice(["good", "bad", "slow", "kind", "late", "cheap"], (len(y), 3))
    return pd.Series([" ".join(row) for row in words], name="review"), y


@pytest.mark.filterwarnings("ignore:.*(found no|would remove)")
@pytest.mark.parametrize("name", ["SMOTE", "Borderline1", "ADASYN", "SVMSMOTE", "SMOTEENN"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_copies_of_text_are_not_passed_off_as_new_rows(name, dtype):
    text, y = reviews()
    with pytest.warns(UserWarning, match="each new row is a copy.*SMOTEN.*TfidfVectorizer"):
        SAMPLERS[name]().fit_resample(text.astype(dtype).to_frame(), y)


def test_the_advice_for_a_series_of_text_works():
    text, y = reviews()
    with pytest.raises(ValueError, match=r"TfidfVectorizer.*X.to_frame\(\) to SMOTEN"):
        g.SMOTE().fit_resample(text, y)
    with warnings.catch_warnings(action="error"):
        for sampler, X in [
            (g.SMOTE(), TfidfVectorizer().fit_transform(text)),
            (g.SMOTEN(), text.to_frame()),
            (g.RandomOverSampler(), text.to_frame()),
        ]:
            assert np.bincount(sampler.fit_resample(X, y)[1]).tolist() == [70] * 3
