"""A stored index in y is left out, as it is in memory."""

import numpy as np
import pytest

from gpusmote import SMOTE, RandomUnderSampler

pd = pytest.importorskip("pandas")
dd = pytest.importorskip("dask.dataframe")


@pytest.mark.parametrize("kind", [SMOTE, RandomUnderSampler])
def test_y_comes_back_without_it(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"])
    y = pd.DataFrame({"y": np.arange(100) % 4 == 0, "__index_level_0__": rng.permutation(100)})
    _, expected = kind(random_state=0).fit_resample(X, y[["y"]])
    _, made = kind(random_state=0).fit_resample(dd.from_pandas(X, 3), dd.from_pandas(y, 3))
    assert list(made.columns) == list(made.compute().columns) == ["y"]
    assert sorted(made["y"].compute()) == sorted(expected["y"])
