"""A Dask frame gets the roles that the same table gets in memory."""

import numpy as np
import pytest

from gpusmote import MLSMOTE, SMOTE, SMOTENC
from tests.core.crossed import cases, draw
from tests.samplers.label_sets import rows_with_copies
from tests.schema.helpers import WINDOWS, Y, by_hand, cells, customers, tokenised

pytestmark = pytest.mark.needs("dask")

dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


def test_ids_are_copied_and_codes_are_categories():
    with pytest.warns(UserWarning, match="'customer_id', 'session_uuid'.*'zip'") as caught:
        made, _ = SMOTE(random_state=0).fit_resample(dd.from_pandas(customers().to_pandas(), 3), Y)
        assert made.compute().to_dict("list") == by_hand()
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:Taken as")
def test_stored_ids_and_the_default_scale_are_as_in_memory():
    import pandas as pd

    rng, n = np.random.default_rng(0), len(Y)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": 1000 * rng.normal(size=n)})
    X["merchant_id"] = np.append(np.nan, rng.integers(900, size=n - 1))
    X["risk_id"] = np.append(rng.integers(900, size=n - 1), 0.5)  # Only the last row is a fraction.
    X["zip"], X["__index_level_0__"] = rng.integers(3, size=n) * 1.0, rng.permutation(n)
    made = SMOTE(random_state=0).fit_resample(dd.from_pandas(X, 3), Y)[0].compute()
    copied = ["merchant_id", "__index_level_0__"]
    spelled_out = SMOTE(random_state=0, scale="standard", exclude=copied)
    assert made.equals(spelled_out.fit_resample(X, Y)[0])
    assert (made["risk_id"][n:] % 1).any() and not (made["merchant_id"].dropna() % 1).any()


@pytest.mark.filterwarnings("ignore:Taken as")
def test_a_code_is_voted_on():
    X, sampler = customers().to_pandas(), SMOTENC("auto", random_state=0)
    made, _ = sampler.fit_resample(dd.from_pandas(X, 3), Y)
    assert sampler.categorical_features_.tolist() == [2, 7]
    assert made.compute().to_dict("list") == sampler.fit_resample(X, Y)[0].to_dict("list")


@pytest.mark.filterwarnings("ignore:Taken as")
@pytest.mark.parametrize("ragged", [False, True])
def test_tokens_are_copied(ragged):
    tokens, sampler = tokenised(ragged).to_pandas(), SMOTE(random_state=0)
    with dask.config.set({"dataframe.convert-string": False}):
        X = dd.from_pandas(tokens.assign(x=WINDOWS[:, 0, 0]), 3)
    with pytest.raises(ValueError, match="RandomOverSampler"):
        sampler.fit_resample(X.drop(columns="x"), Y)
    made = sampler.fit_resample(X, Y)[0].compute()
    for name in tokens:
        assert all(map(np.array_equal, made[name], tokens[name][sampler.provenance_.seed]))


def test_a_mask_selects_the_channel_of_a_window():
    X, sampler = (
        da.from_array(WINDOWS, (30, 5, 3)),
        SMOTE(exclude=[False, False, True], random_state=0),
    )
    assert np.array_equal(sampler.fit_resample(X, Y)[0], sampler.fit_resample(WINDOWS, Y)[0])
    with pytest.raises(ValueError, match="boolean mask"):
        SMOTE(exclude=[2]).fit_resample(X, Y)


@pytest.mark.filterwarnings("ignore:MLSMOTE's vote")
@pytest.mark.parametrize("kind", ["paths", "paths and a flag", "repeated rows", "small integers"])
def test_a_copy_keeps_its_labels(kind):
    (X, y), sampler = rows_with_copies(kind), MLSMOTE(sampling_strategy="500%", random_state=0)
    lazy = da.from_array(X, (70, -1)) if isinstance(X, np.ndarray) else dd.from_pandas(X, 3)
    assert np.array_equal(sampler.fit_resample(lazy, y)[1], sampler.fit_resample(X, y)[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@cases(["SMOTE", "SMOTENC", "SMOTEN"])
def test_any_columns_and_distance_give_the_rows_of_one_machine(method, number):
    case = draw(method, number)._replace(container="pandas")
    with dask.config.set({"dataframe.convert-string": False}):
        X = dd.from_pandas(case.table.to_pandas(), 3)
    made = case.sampler().fit_resample(X, case.y)[0].compute()
    assert cells(made.reset_index(drop=True)) == case.resampled()[0].to_pydict()
