"""The command holds only some rows, and still reads the table as the library does."""

import numpy as np
import pytest

import gpusmote as g
from gpusmote.samplers.base import Sampler
from tests.neighbors.dated import as_pandas, dated
from tests.samplers.categories import encoded, typed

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


@pytest.fixture
def held(monkeypatch, small_batches):
    """The number of rows in each X that a sampler is given, and of columns."""
    shapes, real = [], Sampler.prepare

    def prepare(sampler, X, y, **others):
        shapes.append(X.shape)
        return real(sampler, X, y, **others)

    monkeypatch.setattr(Sampler, "prepare", prepare)
    return shapes


def mixed(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 2)) * [1, 100], columns=["a", "b"])
    frame.loc[rng.random(n) < 0.1, "b"] = np.nan
    return frame, rng


@pytest.mark.parametrize("method", ["RandomOverSampler", "RandomUnderSampler"])
def test_random_samplers_hold_little(resample, held, method):
    frame, rng = mixed()
    frame["label"] = y = rng.choice(3, 400, p=[0.8, 0.1, 0.1])
    frame.to_parquet("in.parquet")
    resample("in.parquet", "out.parquet", "--method", method)
    assert held == [((y > 0).sum() + 1, 3) if "Over" in method else (400, 1)]
    wanted = getattr(g, method)(random_state=0).fit_resample(frame, y)[0]
    assert pd.read_parquet("out.parquet").equals(wanted.reset_index(drop=True))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_smoten_weighs_levels_by_the_whole_file(resample, held, suffix):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {f"c{n}": rng.choice([*"abcdefghijkl"[:n], None], 400) for n in (3, 6, 12)}
    )
    y = rng.choice(3, 400, p=[0.7, 0.2, 0.1])
    getattr(frame.assign(label=y), f"to_{suffix}")(f"in.{suffix}", index=False)
    resample(f"in.{suffix}", "out.parquet", "--method=smoten", "--provenance")
    assert held == [((y > 0).sum() + 1, 4)]
    sampler, found = g.SMOTEN(random_state=0), pd.read_parquet("out.parquet")
    wanted = sampler.fit_resample(frame, y)[0]
    assert np.array_equal(found["gpusmote_neighbor"], sampler.provenance_.neighbor)
    assert np.array_equal(found[wanted.columns].fillna(""), wanted.fillna(""))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["SMOTER", "MLSMOTE"])
def test_other_targets_hold_only_their_rare_rows(resample, held, method):
    frame, rng = mixed()
    y = pd.DataFrame((rng.random((400, 3)) < [0.7, 0.06, 0.08]).astype(int), columns=[*"pqr"])
    if method == "SMOTER":
        y = pd.DataFrame({"p": rng.lognormal(size=400)})
    frame.join(y).to_parquet("in.parquet")
    resample("in.parquet", "out.parquet", "--method", method, "--target", ",".join(y))
    assert len(held) == 1 and held[0][0] < 120
    sampler = getattr(g, method)(scale="standard", missing="keep", random_state=0)
    X, y = sampler.fit_resample(frame, y)
    assert len(X) > 400 and pd.read_parquet("out.parquet").equals(X.join(y))
