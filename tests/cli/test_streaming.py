"""The command holds only some rows, and still reads the table as the library does."""

import numpy as np
import pytest

import gpusmote as g
from tests.neighbors.test_scales import as_pandas, dated
from tests.samplers.test_votes import encoded, typed

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("scale", [None, "standard"])
def test_times_beside_numbers_in_more_rows_than_are_sampled(resample, scale):
    X, times, y = dated((70_000, 200))
    X[y == 0] *= 5
    frame = as_pandas(X, times.astype("M8[us]"))
    frame.assign(label=y).to_parquet("in.parquet")
    resample("in.parquet", "out.parquet", f"--scale={scale or 'none'}", "--strategy=200%")
    sampler = g.SMOTE(scale=scale, sampling_strategy="200%", random_state=0)
    assert pd.read_parquet("out.parquet").iloc[:, :-1].equals(sampler.fit_resample(frame, y)[0])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_one_hot_groups(resample, suffix):
    X, _, y = encoded()
    frame = typed(X, int).add_prefix("c")
    getattr(frame.assign(label=y), f"to_{suffix}")(f"in.{suffix}", index=False)
    names = frame.columns[2:].tolist()
    resample(f"in.{suffix}", f"out.{suffix}", "--categorical", ",".join(names), "--method=smotenc")
    found = getattr(pd, f"read_{suffix}")(f"out.{suffix}")[names]
    right = g.SMOTENC(names, scale="standard", random_state=0).fit_resample(frame, y)[0][names]
    assert np.array_equal(found, right)


@pytest.mark.parametrize("values", [300, 10**9])
def test_a_regression_target_is_refused(command, values):
    rng = np.random.default_rng(0)
    pd.DataFrame({"a": rng.random(600), "price": rng.integers(0, values, 600)}).to_csv(
        "in.csv", index=False
    )
    outcome = command("resample", "in.csv", "out.csv", "--target=price")
    assert outcome.status and "looks continuous" in outcome.err and len(outcome.err) < 600
