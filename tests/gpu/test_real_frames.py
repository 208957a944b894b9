"""From pandas to pandas on real data, the real CuPy and FAISS give the CPU's bits."""

import pytest

from gpusmote import SMOTE, SMOTEENN
from tests import real_data
from tests.reference import same_bits

pd = pytest.importorskip("pandas")

MOST_ROWS_WITH_NO_CARD = 800


@pytest.mark.parametrize("engine", ["auto", "faiss"])
@pytest.mark.parametrize("kind", [SMOTE, SMOTEENN])
@pytest.mark.parametrize("name", real_data.NAMES)
def test_frames(faiss_wheel, large, shared_data, full_size, name, kind, engine):
    X, y = real_data.frames(name, shared_data)
    if not full_size:  # Each class keeps up to an equal share of the rows, and the largest twice.
        share = MOST_ROWS_WITH_NO_CARD // (y.nunique() + 2)
        keep = y.groupby(y).cumcount() < share * (1 + (y == y.mode()[0]))
        X, y = X[keep], y[keep]
    settings = {"random_state": 0, "small_classes": "shrink"}
    if kind is SMOTEENN:
        settings = {"smote": SMOTE(**settings)}
    expected = kind(device="cpu", **settings).fit_resample(X, y)
    sampler = kind(device="cuda", engine=engine, **settings)
    X_made, y_made = sampler.fit_resample(X, y)

    assert sampler.device_ == "cuda:0" and engine in ("auto", sampler.engine_)
    assert len(X_made) and len(X_made) != len(X)
    pd.testing.assert_frame_equal(X_made, expected[0], check_exact=True)
    pd.testing.assert_series_equal(y_made, expected[1], check_exact=True)
    assert same_bits(*(made.select_dtypes("number").to_numpy() for made in (X_made, expected[0])))
